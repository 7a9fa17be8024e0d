{{- if ne .Values.mode "observe" }}
{{- /* They have no caBundle here, so an upgrade keeps the one that the operator or cert-manager wrote. */}}
{{- range (.Files.Get "files/webhooks.yaml" | fromYaml).items }}
{{- $installed := dict }}
{{- range (lookup .apiVersion .kind "" .metadata.name).webhooks }}
{{- $_ := set $installed .name .namespaceSelector }}
{{- end }}
{{- range .webhooks }}
{{- $_ := set .clientConfig.service "namespace" $.Release.Namespace }}
{{- include "tutti.keepAksSelector" (list . (get $installed .name | default dict)) }}
{{- end }}
{{- /* Otherwise AKS edits each namespaceSelector, which is drift to GitOps tools. */}}
{{- $_ := set .metadata "annotations" (dict "admissions.enforcer/disabled" "true") }}
{{- if $.Values.certManager.enabled }}
{{- $_ := set .metadata.annotations "cert-manager.io/inject-ca-from" (printf "%s/tutti" $.Release.Namespace) }}
{{- end }}
{{ include "tutti.generated" (list $ .) }}
{{- end }}
{{- end }}
