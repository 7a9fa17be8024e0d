apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tutti.clusterMetadata" (list . "tutti-view" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) | nindent 2 }}
rules:
  - apiGroups: [tutti.dev]
    resources: [podgroups, queues, reservations]
    verbs: [get, list, watch]
  # These are cluster-scoped, so only a ClusterRoleBinding gives this.
  - apiGroups: [tutti.dev]
    resources: [historybatches, nodehealths, prioritygrants]
    verbs: [get, list]
  - apiGroups: [tutti.dev]
    resources: [historyqueries]
    verbs: [create, watch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tutti.clusterMetadata" (list . "tutti-edit" (dict "rbac.authorization.k8s.io/aggregate-to-edit" "true")) | nindent 2 }}
rules:
  - apiGroups: [tutti.dev]
    resources: [podgroups]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [tutti.dev]
    resources: [queues]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tutti.clusterMetadata" (list . "tutti-approve") | nindent 2 }}
rules:
  - apiGroups: [tutti.dev]
    resources: [podgroups]
    verbs: [get, list, patch]
  - apiGroups: [tutti.dev]
    resources: [queues]
    verbs: [get, approve]
  - apiGroups: [tutti.dev]
    resources: [prioritygrants]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tutti.clusterMetadata" (list . "tutti-explain") | nindent 2 }}
rules:
  {{- (.Files.Get "files/rules.yaml" | fromYaml).explain | toYaml | nindent 2 }}
