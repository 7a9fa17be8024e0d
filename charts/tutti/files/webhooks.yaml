# Generated from the hooks in operator/tutti/runtime by `make generate`. Do not edit.
items:
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata:
    name: tutti
  webhooks:
  - name: workloads.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /workloads
    rules:
    - apiGroups:
      - batch
      apiVersions:
      - v1
      resources:
      - cronjobs
      - jobs
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    failurePolicy: Fail
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
    matchConditions:
    - name: opted-in
      expression: object.?metadata.?annotations.orValue({}).exists(k, k.startsWith('tutti.dev/') && k != 'tutti.dev/stopped')
        || (oldObject != null && oldObject.?metadata.?annotations.orValue({}).exists(k, k.startsWith('tutti.dev/')
        && k != 'tutti.dev/stopped')) || (request.kind.kind == 'CronJob' && object.?spec.?jobTemplate.?metadata.?annotations.orValue({}).exists(k,
        k.startsWith('tutti.dev/') && k != 'tutti.dev/stopped'))
    - name: matters
      expression: oldObject == null || (!has(object.metadata.deletionTimestamp) && !(object.?spec == oldObject.?spec
        && object.?metadata.?annotations.orValue({}).all(k, !k.startsWith('tutti.dev/') || (k in oldObject.?metadata.?annotations.orValue({})
        && oldObject.?metadata.?annotations.orValue({})[k] == object.?metadata.?annotations.orValue({})[k])) &&
        oldObject.?metadata.?annotations.orValue({}).all(k, !k.startsWith('tutti.dev/') || (k in object.?metadata.?annotations.orValue({})
        && object.?metadata.?annotations.orValue({})[k] == oldObject.?metadata.?annotations.orValue({})[k])) &&
        object.?metadata.?labels.orValue({})[?'tutti.dev/workload-id'] == oldObject.?metadata.?labels.orValue({})[?'tutti.dev/workload-id']))
  - name: misplaced.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /misplaced
    rules:
    - apiGroups:
      - batch
      apiVersions:
      - v1
      resources:
      - cronjobs
      - jobs
      operations:
      - CREATE
      scope: Namespaced
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    failurePolicy: Ignore
    timeoutSeconds: 2
    reinvocationPolicy: IfNeeded
    matchConditions:
    - name: not-opted-in
      expression: '!(object.?metadata.?annotations.orValue({}).exists(k, k.startsWith(''tutti.dev/'') && k != ''tutti.dev/stopped'')
        || (oldObject != null && oldObject.?metadata.?annotations.orValue({}).exists(k, k.startsWith(''tutti.dev/'')
        && k != ''tutti.dev/stopped'')) || (request.kind.kind == ''CronJob'' && object.?spec.?jobTemplate.?metadata.?annotations.orValue({}).exists(k,
        k.startsWith(''tutti.dev/'') && k != ''tutti.dev/stopped'')))'
    - name: misplaced
      expression: '''tutti.dev/min-member'' in object.?metadata.?labels.orValue({}) || ''tutti.dev/min-member''
        in object.?spec.?jobTemplate.?metadata.?annotations.orValue({}) || ''tutti.dev/min-member'' in object.?spec.?jobTemplate.?metadata.?labels.orValue({})
        || ''tutti.dev/min-member'' in object.?spec.?jobTemplate.?spec.?template.?metadata.?annotations.orValue({})
        || ''tutti.dev/min-member'' in object.?spec.?jobTemplate.?spec.?template.?metadata.?labels.orValue({}) ||
        ''tutti.dev/min-member'' in object.?spec.?template.?metadata.?annotations.orValue({}) || ''tutti.dev/min-member''
        in object.?spec.?template.?metadata.?labels.orValue({})'
  - name: pods.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /pods
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - CREATE
      scope: Namespaced
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    failurePolicy: Fail
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
    objectSelector:
      matchExpressions:
      - key: tutti.dev/pod-group
        operator: Exists
  - name: adoption.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /adoption
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
      - key: tutti.dev/adopt
        operator: In
        values:
        - 'true'
        - replace
    failurePolicy: Fail
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
    matchConditions:
    - name: new-or-ungrouped
      expression: oldObject == null || (!('tutti.dev/pod-group' in oldObject.?metadata.?labels.orValue({})) && object.spec.?schedulingGates.orValue([]).exists(g,
        g.name == 'tutti.dev/gang') && object.?metadata.?annotations.orValue({}) != oldObject.?metadata.?annotations.orValue({}))
    - name: in-foreign-group
      expression: 'false'
  - name: approval.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /approval
    rules:
    - apiGroups:
      - tutti.dev
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - podgroups
    matchConditions:
    - name: approval-is-written
      expression: '[''tutti.dev/approve'', ''tutti.dev/approved-by''].exists(key, object.metadata.?annotations[?key].hasValue()
        && (oldObject == null || object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))'
    failurePolicy: Fail
    timeoutSeconds: 10
  - name: check-mutating.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /check-mutating
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - configmaps
    objectSelector:
      matchExpressions:
      - key: tutti.dev/webhook-check
        operator: Exists
    matchConditions:
    - name: dry-run
      expression: request.dryRun
    failurePolicy: Fail
    timeoutSeconds: 3
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata:
    name: tutti
  webhooks:
  - name: check-validating.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /check-validating
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - configmaps
    objectSelector:
      matchExpressions:
      - key: tutti.dev/webhook-check
        operator: Exists
    matchConditions:
    - name: dry-run
      expression: request.dryRun
    failurePolicy: Fail
    timeoutSeconds: 3
