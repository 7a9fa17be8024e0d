{{- /* They have no caBundle here, so an upgrade keeps the one that the operator or cert-manager wrote. */}}
{{- range (.Files.Get "files/webhooks.yaml" | fromYaml).items }}
{{- range .webhooks }}
{{- $_ := set .clientConfig.service "namespace" $.Release.Namespace }}
{{- end }}
{{- if $.Values.certManager.enabled }}
{{- $_ := set .metadata "annotations" (dict "cert-manager.io/inject-ca-from" (printf "%s/tutti" $.Release.Namespace)) }}
{{- end }}
{{ include "tutti.generated" (list $ .) }}
{{- end }}
