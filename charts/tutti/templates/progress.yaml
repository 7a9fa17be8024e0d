{{- if ne .Values.mode "observe" }}
# RBAC cannot say "only its own pod", so the role is wide and the policies below narrow it.
# The verb report-progress means nothing to Kubernetes: it marks those to whom the policies apply.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  # A namespace's administrators may bind only a role whose rights they hold themselves.
  {{- include "tutti.clusterMetadata" (list $ "tutti-progress" (dict "rbac.authorization.k8s.io/aggregate-to-admin" "true")) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch, report-progress]
---
# This one sees every pod, because the role may be bound anywhere, so it fails open. Keep it free of
# anything whose cost or success depends on what the writer sends.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "tutti.clusterMetadata" (list $ "tutti-progress-own-pod") | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    # Whoever may update pods has that right from elsewhere, and keeps it. Kubernetes' own controllers
    # are exempt, so that binding the role to every ServiceAccount by mistake cannot stop them.
    - name: has-only-the-progress-role
      expression: >-
        !(request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
          && !request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].hasValue())
        && authorizer.requestResource.check('report-progress').allowed()
        && !authorizer.requestResource.check('update').allowed()
  validations:
    - expression: >-
        request.namespace != 'kube-system'
        && request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([])
        == [dyn(oldObject.metadata).uid]
      message: the role tutti-progress lets a pod outside kube-system change only itself, with the token that is mounted in it
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "tutti.clusterMetadata" (list $ "tutti-progress-own-pod") | nindent 2 }}
spec:
  policyName: tutti-progress-own-pod
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "tutti.clusterMetadata" (list $ "tutti-progress") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    - name: changes-itself-with-only-the-progress-role
      expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([])
        == [dyn(oldObject.metadata).uid]
        && authorizer.requestResource.check('report-progress').allowed()
        && !authorizer.requestResource.check('update').allowed()
  variables:
    - name: times
      expression: "['tutti.dev/checkpointed-at', 'tutti.dev/checkpoint-failed-at']"
    - name: heartbeats
      expression: "['tutti.dev/heartbeat-at', 'tutti.dev/next-heartbeat-within']"
    - name: own
      expression: "['tutti.dev/progress'] + variables.times + variables.heartbeats"
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        object.spec == oldObject.spec
        && object.metadata.?labels == oldObject.metadata.?labels
        && dyn(object.metadata).?finalizers == dyn(oldObject.metadata).?finalizers
        && dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences
        && object.metadata.?generateName == oldObject.metadata.?generateName
        && variables.before.all(key, key in variables.own || key in variables.after)
        && variables.after.all(key, key in variables.own
          || (key in variables.before && variables.before[key] == variables.after[key]))
      message: the role tutti-progress allows changes only to the annotations of a pod's progress, checkpoints and heartbeats
      reason: Forbidden
    - expression: >-
        variables.after[?'tutti.dev/progress'] == variables.before[?'tutti.dev/progress']
        || variables.after[?'tutti.dev/progress'].orValue('computing') in ['rendezvous', 'computing']
      message: tutti.dev/progress must be rendezvous or computing
    - expression: >-
        variables.times.all(key, variables.after[?key] == variables.before[?key]
          || !(key in variables.after)
          || variables.after[key].matches(
          '^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2})$'))
      message: tutti.dev/checkpointed-at and tutti.dev/checkpoint-failed-at must be times such as 2026-01-31T12:00:00Z
    - expression: >-
        variables.heartbeats.all(key, variables.after[?key] == variables.before[?key]
          || size(variables.after[?key].orValue('')) <= 64)
      message: tutti.dev/heartbeat-at and tutti.dev/next-heartbeat-within may have 64 characters at most
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "tutti.clusterMetadata" (list $ "tutti-progress") | nindent 2 }}
spec:
  policyName: tutti-progress
  validationActions: [Deny]
{{- range .Values.progress.namespaces | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tutti.clusterMetadata" (list $ "tutti-progress") | nindent 2 }}
  namespace: {{ quote . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tutti-progress
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: {{ printf "system:serviceaccounts:%s" . | quote }}
{{- end }}
{{- end }}
