{{- $rules := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $admits := ne .Values.mode "observe" }}
{{- $issues := and $admits (not .Values.certManager.enabled) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tutti.metadata" (list . "tutti") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tutti.clusterMetadata" (list . "tutti") | nindent 2 }}
rules:
  {{- concat (ternary $rules.cluster $rules.observingCluster $admits) (ternary $rules.issuingCluster list $issues) | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tutti.clusterMetadata" (list . "tutti") | nindent 2 }}
{{ include "tutti.grant" (list . "ClusterRole" "tutti" "tutti") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tutti.metadata" (list . "tutti") | nindent 2 }}
rules:
  {{- concat (ternary $rules.namespace $rules.observingNamespace $admits) (ternary $rules.issuingNamespace list $issues) | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tutti.metadata" (list . "tutti") | nindent 2 }}
{{ include "tutti.grant" (list . "Role" "tutti" "tutti") }}
