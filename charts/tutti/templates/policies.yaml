{{- if .Values.admissionPolicies.enabled }}
{{- range (.Files.Get "files/policies.yaml" | fromYaml).items }}
{{ include "tutti.generated" (list $ .) }}
{{- end }}
{{- end }}
