{{- if .Values.networkPolicy.enabled }}
{{- $admits := ne .Values.mode "observe" }}
{{- if and $admits (not .Values.networkPolicy.webhooksFrom) }}
{{- fail "networkPolicy.webhooksFrom must cover the API servers, or they could not call the webhooks" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tutti.metadata" (list . "tutti") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tutti.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if $admits }}
    - ports:
        - port: webhooks
      from:
        # A standby passes the fence's requests on to the leader.
        - podSelector:
            matchLabels:
              {{- include "tutti.selector" . | nindent 14 }}
        {{- toYaml .Values.networkPolicy.webhooksFrom | nindent 8 }}
    {{- end }}
    - ports:
        - port: metrics
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
