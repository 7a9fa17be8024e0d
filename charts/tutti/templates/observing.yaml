{{- if eq .Values.mode "observe" }}
# The observer fills it in. It is part of the chart so that it goes with it.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "tutti.metadata" (list . "tutti-observer") | nindent 2 }}
---
# A rollback runs the hooks of this revision, which has no right to release what waits for a later one that
# admits. So it is refused while Tutti admits.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tutti.metadata" (list . "tutti-check-rollback") | nindent 2 }}
  {{- include "tutti.hook" "pre-rollback" | nindent 2 }}
spec:
  {{- include "tutti.hookJob" (list . "tutti" (list "await-webhooks" "--absent")) | nindent 2 }}
{{- end }}
