{{- if and (.Values.provisioning).enabled (ne .Values.mode "observe") }}
{{- $rules := .Files.Get "files/rules.yaml" | fromYaml }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tutti.clusterMetadata" (list . "tutti-provisioning") | nindent 2 }}
rules:
  {{- $rules.provisioningCluster | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tutti.clusterMetadata" (list . "tutti-provisioning") | nindent 2 }}
{{ include "tutti.grant" (list . "ClusterRole" "tutti-provisioning" "tutti") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tutti.metadata" (list . "tutti-provisioning") | nindent 2 }}
rules:
  {{- $rules.provisioningNamespace | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tutti.metadata" (list . "tutti-provisioning") | nindent 2 }}
{{ include "tutti.grant" (list . "Role" "tutti-provisioning" "tutti") }}
{{ include "tutti.generated" (list . (.Files.Get "files/placeholder-class.yaml" | fromYaml)) }}
{{- end }}
