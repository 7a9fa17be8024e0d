{{- if ne .Values.mode "observe" }}
# A pod is ready a moment before the Service leads to it, and a firewall may keep the API server out
# altogether. So Helm returns only once the API server has really called the webhooks.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tutti.metadata" (list . "tutti-await-webhooks") | nindent 2 }}
  {{- include "tutti.hook" "post-install,post-upgrade,post-rollback" | nindent 2 }}
spec:
  {{- include "tutti.hookJob" (list . "tutti" (list "await-webhooks")) | nindent 2 }}
{{- end }}
