{{- if and .Values.admissionPolicies.enabled (ne .Values.mode "observe") }}
{{- range (.Files.Get "files/policies.yaml" | fromYaml).items }}
{{ include "tutti.generated" (list $ .) }}
{{- end }}
{{- end }}
