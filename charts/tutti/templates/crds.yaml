{{- /* Not in crds/, from where Helm would never upgrade them. */}}
{{- if .Values.crds.install }}
{{- range $_, $text := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := toString $text | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ include "tutti.generated" (list $ $crd) }}
{{- end }}
{{- end }}
