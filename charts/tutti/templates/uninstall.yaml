{{- $admits := ne .Values.mode "observe" }}
{{- $event := ternary "pre-delete" "pre-upgrade" $admits }}
{{- /* `helm template` prints hooks, and whoever applied them would uninstall Tutti. It looks nothing up. */}}
{{- if and (lookup "v1" "Namespace" "" "kube-system") (or $admits (lookup "apps/v1" "Deployment" .Release.Namespace "tutti")) }}
# These exist only while the chart is being uninstalled or switched to observing, so the operator never has
# their rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tutti.metadata" (list . "tutti-uninstall") | nindent 2 }}
  {{- include "tutti.hook" $event | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tutti.clusterMetadata" (list . "tutti-uninstall") | nindent 2 }}
  {{- include "tutti.hook" $event | nindent 2 }}
rules:
  {{- $rules := .Files.Get "files/rules.yaml" | fromYaml }}
  {{- concat $rules.cluster $rules.uninstall | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tutti.clusterMetadata" (list . "tutti-uninstall") | nindent 2 }}
  {{- include "tutti.hook" $event | nindent 2 }}
{{ include "tutti.grant" (list . "ClusterRole" "tutti-uninstall" "tutti-uninstall") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tutti.metadata" (list . "tutti-uninstall") | nindent 2 }}
  {{- include "tutti.hook" $event | nindent 2 }}
{{ include "tutti.grant" (list . "Role" "tutti" "tutti-uninstall") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tutti.metadata" (list . "tutti-uninstall") | nindent 2 }}
  {{- include "tutti.hook" $event | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  {{- include "tutti.hookJob" (list . "tutti-uninstall" (list "uninstall" "--yes" "--helm-hook" "--namespace" .Release.Namespace)) | nindent 2 }}
{{- end }}
