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
      - apps
      apiVersions:
      - v1
      resources:
      - deployments
      - statefulsets
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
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
    - apiGroups:
      - batch.volcano.sh
      apiVersions:
      - v1alpha1
      resources:
      - jobs
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - v1alpha2
      resources:
      - jobsets
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      resources:
      - jaxjobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v2beta1
      resources:
      - mpijobs
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - v1
      resources:
      - leaderworkersets
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      resources:
      - rayclusters
      - rayjobs
      - rayservices
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - v1alpha1
      resources:
      - trainjobs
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
        (!('audit.tutti.dev/submitted-by' in object.?metadata.?annotations.orValue({})) || object.?metadata.?annotations.orValue({})[?'audit.tutti.dev/submitted-by']
        == oldObject.?metadata.?annotations.orValue({})[?'audit.tutti.dev/submitted-by']) && object.?metadata.?labels.orValue({})[?'tutti.dev/workload-id']
        == oldObject.?metadata.?labels.orValue({})[?'tutti.dev/workload-id']))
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
      - apps
      apiVersions:
      - v1
      resources:
      - deployments
      - statefulsets
      operations:
      - CREATE
      scope: Namespaced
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
    - apiGroups:
      - batch.volcano.sh
      apiVersions:
      - v1alpha1
      resources:
      - jobs
      operations:
      - CREATE
      scope: Namespaced
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - v1alpha2
      resources:
      - jobsets
      operations:
      - CREATE
      scope: Namespaced
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      resources:
      - jaxjobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
      operations:
      - CREATE
      scope: Namespaced
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v2beta1
      resources:
      - mpijobs
      operations:
      - CREATE
      scope: Namespaced
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - v1
      resources:
      - leaderworkersets
      operations:
      - CREATE
      scope: Namespaced
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      resources:
      - rayclusters
      - rayjobs
      - rayservices
      operations:
      - CREATE
      scope: Namespaced
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - CREATE
      scope: Namespaced
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - v1alpha1
      resources:
      - trainjobs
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
        in object.?spec.?driver.?template.?metadata.?annotations.orValue({}) || ''tutti.dev/min-member'' in object.?spec.?executor.?template.?metadata.?annotations.orValue({})
        || ''tutti.dev/min-member'' in object.?spec.?headGroupSpec.?template.?metadata.?annotations.orValue({})
        || object.?spec.?jaxReplicaSpecs.orValue({}).exists(key, ''tutti.dev/min-member'' in object.?spec.?jaxReplicaSpecs.value()[key].?template.?metadata.?annotations.orValue({}))
        || ''tutti.dev/min-member'' in object.?spec.?jobTemplate.?spec.?template.?metadata.?annotations.orValue({})
        || ''tutti.dev/min-member'' in object.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?annotations.orValue({})
        || ''tutti.dev/min-member'' in object.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?annotations.orValue({})
        || object.?spec.?mpiReplicaSpecs.orValue({}).exists(key, ''tutti.dev/min-member'' in object.?spec.?mpiReplicaSpecs.value()[key].?template.?metadata.?annotations.orValue({}))
        || object.?spec.?paddleReplicaSpecs.orValue({}).exists(key, ''tutti.dev/min-member'' in object.?spec.?paddleReplicaSpecs.value()[key].?template.?metadata.?annotations.orValue({}))
        || object.?spec.?pytorchReplicaSpecs.orValue({}).exists(key, ''tutti.dev/min-member'' in object.?spec.?pytorchReplicaSpecs.value()[key].?template.?metadata.?annotations.orValue({}))
        || ''tutti.dev/min-member'' in object.?spec.?rayClusterConfig.?headGroupSpec.?template.?metadata.?annotations.orValue({})
        || object.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([]).exists(item, ''tutti.dev/min-member'' in
        item.?template.?metadata.?annotations.orValue({})) || ''tutti.dev/min-member'' in object.?spec.?rayClusterSpec.?headGroupSpec.?template.?metadata.?annotations.orValue({})
        || object.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([]).exists(item, ''tutti.dev/min-member'' in item.?template.?metadata.?annotations.orValue({}))
        || object.?spec.?replicatedJobs.orValue([]).exists(item, ''tutti.dev/min-member'' in item.?template.?metadata.?annotations.orValue({})
        || ''tutti.dev/min-member'' in item.?template.?spec.?template.?metadata.?annotations.orValue({})) || ''tutti.dev/min-member''
        in object.?spec.?submitterPodTemplate.?metadata.?annotations.orValue({}) || object.?spec.?tasks.orValue([]).exists(item,
        ''tutti.dev/min-member'' in item.?template.?metadata.?annotations.orValue({})) || ''tutti.dev/min-member''
        in object.?spec.?template.?metadata.?annotations.orValue({}) || object.?spec.?tfReplicaSpecs.orValue({}).exists(key,
        ''tutti.dev/min-member'' in object.?spec.?tfReplicaSpecs.value()[key].?template.?metadata.?annotations.orValue({}))
        || object.?spec.?workerGroupSpecs.orValue([]).exists(item, ''tutti.dev/min-member'' in item.?template.?metadata.?annotations.orValue({}))
        || object.?spec.?xgbReplicaSpecs.orValue({}).exists(key, ''tutti.dev/min-member'' in object.?spec.?xgbReplicaSpecs.value()[key].?template.?metadata.?annotations.orValue({}))
        || ((object.?spec.?activeDeadlineSeconds.hasValue() || object.?spec.?jobTemplate.?spec.?activeDeadlineSeconds.hasValue()
        || object.?spec.?replicatedJobs.orValue([]).exists(item, item.?template.?spec.?activeDeadlineSeconds.hasValue())
        || object.?spec.?runPolicy.?activeDeadlineSeconds.hasValue()) && (''tutti.dev/pod-group'' in object.?spec.?driver.?template.?metadata.?labels.orValue({})
        || ''tutti.dev/pod-group'' in object.?spec.?executor.?template.?metadata.?labels.orValue({}) || ''tutti.dev/pod-group''
        in object.?spec.?headGroupSpec.?template.?metadata.?labels.orValue({}) || object.?spec.?jaxReplicaSpecs.orValue({}).exists(key,
        ''tutti.dev/pod-group'' in object.?spec.?jaxReplicaSpecs.value()[key].?template.?metadata.?labels.orValue({}))
        || ''tutti.dev/pod-group'' in object.?spec.?jobTemplate.?spec.?template.?metadata.?labels.orValue({}) ||
        ''tutti.dev/pod-group'' in object.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels.orValue({})
        || ''tutti.dev/pod-group'' in object.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels.orValue({})
        || object.?spec.?mpiReplicaSpecs.orValue({}).exists(key, ''tutti.dev/pod-group'' in object.?spec.?mpiReplicaSpecs.value()[key].?template.?metadata.?labels.orValue({}))
        || object.?spec.?paddleReplicaSpecs.orValue({}).exists(key, ''tutti.dev/pod-group'' in object.?spec.?paddleReplicaSpecs.value()[key].?template.?metadata.?labels.orValue({}))
        || object.?spec.?pytorchReplicaSpecs.orValue({}).exists(key, ''tutti.dev/pod-group'' in object.?spec.?pytorchReplicaSpecs.value()[key].?template.?metadata.?labels.orValue({}))
        || ''tutti.dev/pod-group'' in object.?spec.?rayClusterConfig.?headGroupSpec.?template.?metadata.?labels.orValue({})
        || object.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([]).exists(item, ''tutti.dev/pod-group'' in
        item.?template.?metadata.?labels.orValue({})) || ''tutti.dev/pod-group'' in object.?spec.?rayClusterSpec.?headGroupSpec.?template.?metadata.?labels.orValue({})
        || object.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([]).exists(item, ''tutti.dev/pod-group'' in item.?template.?metadata.?labels.orValue({}))
        || object.?spec.?replicatedJobs.orValue([]).exists(item, ''tutti.dev/pod-group'' in item.?template.?metadata.?labels.orValue({})
        || ''tutti.dev/pod-group'' in item.?template.?spec.?template.?metadata.?labels.orValue({})) || ''tutti.dev/pod-group''
        in object.?spec.?submitterPodTemplate.?metadata.?labels.orValue({}) || object.?spec.?tasks.orValue([]).exists(item,
        ''tutti.dev/pod-group'' in item.?template.?metadata.?labels.orValue({})) || ''tutti.dev/pod-group'' in object.?spec.?template.?metadata.?labels.orValue({})
        || object.?spec.?tfReplicaSpecs.orValue({}).exists(key, ''tutti.dev/pod-group'' in object.?spec.?tfReplicaSpecs.value()[key].?template.?metadata.?labels.orValue({}))
        || object.?spec.?workerGroupSpecs.orValue([]).exists(item, ''tutti.dev/pod-group'' in item.?template.?metadata.?labels.orValue({}))
        || object.?spec.?xgbReplicaSpecs.orValue({}).exists(key, ''tutti.dev/pod-group'' in object.?spec.?xgbReplicaSpecs.value()[key].?template.?metadata.?labels.orValue({}))))'
  - name: rollback.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /rollback
    rules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      resources:
      - deployments
      operations:
      - UPDATE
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
    - name: rolls-mark-back
      expression: object.?metadata.?annotations.orValue({})[?'tutti.dev/stopped'] != oldObject.?metadata.?annotations.orValue({})[?'tutti.dev/stopped']
        && object.spec.template != oldObject.spec.template
  - name: self-healing.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /self-healing
    rules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      resources:
      - deployments
      - statefulsets
      operations:
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - batch
      apiVersions:
      - v1
      resources:
      - jobs
      operations:
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - batch.volcano.sh
      apiVersions:
      - v1alpha1
      resources:
      - jobs
      operations:
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - v1alpha2
      resources:
      - jobsets
      operations:
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      resources:
      - jaxjobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
      operations:
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v2beta1
      resources:
      - mpijobs
      operations:
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - v1
      resources:
      - leaderworkersets
      operations:
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      resources:
      - rayclusters
      - rayjobs
      operations:
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - UPDATE
      scope: Namespaced
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - v1alpha1
      resources:
      - trainjobs
      operations:
      - UPDATE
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
    - name: changes-stopped
      expression: '''tutti.dev/stopped'' in oldObject.?metadata.?annotations.orValue({}) && object.?spec != oldObject.?spec'
    - name: not-opted-in
      expression: '!(object.?metadata.?annotations.orValue({}).exists(k, k.startsWith(''tutti.dev/'') && k != ''tutti.dev/stopped'')
        || (oldObject != null && oldObject.?metadata.?annotations.orValue({}).exists(k, k.startsWith(''tutti.dev/'')
        && k != ''tutti.dev/stopped'')) || (request.kind.kind == ''CronJob'' && object.?spec.?jobTemplate.?metadata.?annotations.orValue({}).exists(k,
        k.startsWith(''tutti.dev/'') && k != ''tutti.dev/stopped'')))'
  - name: delegates.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /delegates
    rules:
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - v1alpha2
      resources:
      - jobsets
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
    failurePolicy: Ignore
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
    matchConditions:
    - name: is-delegate
      expression: object.metadata.?ownerReferences.orValue([]).exists(o, o.kind in ['TrainJob']) && (oldObject ==
        null || object.?spec != oldObject.?spec)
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
      expression: '''scheduling.x-k8s.io/pod-group'' in object.metadata.?labels.orValue({}) || ''pod-group-name''
        in object.metadata.?annotations.orValue({}) || object.spec.?schedulerName.orValue('''') == ''kai-scheduler''
        || has(object.spec.schedulingGroup) || has(object.spec.workloadRef) || ''scheduling.k8s.io/group-name''
        in object.metadata.?annotations.orValue({}) || ''scheduling.volcano.sh/group-name'' in object.metadata.?annotations.orValue({})'
  - name: gpu-pods.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /gpu-pods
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
      matchLabels:
        tutti.dev/gate-gpu-pods: 'true'
    failurePolicy: Fail
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
    matchConditions:
    - name: may-ask-for-gpu
      expression: object.spec.?resourceClaims.orValue([]).size() > 0 || (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
        c.?resources.?limits.orValue({}).exists(r, r.matches('^(.+/(gpu([.]shared)?|mig-.+)|gpu[.]intel[.]com/(i915|xe))$')
        || r.startsWith('deviceclass.resource.kubernetes.io/')))
    - name: names-no-node
      expression: object.spec.?nodeName.orValue('') == ''
    - name: not-of-daemon-set
      expression: '!object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == ''DaemonSet'')'
    - name: in-no-foreign-group
      expression: '!(''scheduling.x-k8s.io/pod-group'' in object.metadata.?labels.orValue({}) || ''pod-group-name''
        in object.metadata.?annotations.orValue({}) || object.spec.?schedulerName.orValue('''') == ''kai-scheduler''
        || has(object.spec.schedulingGroup) || has(object.spec.workloadRef) || ''scheduling.k8s.io/group-name''
        in object.metadata.?annotations.orValue({}) || ''scheduling.volcano.sh/group-name'' in object.metadata.?annotations.orValue({}))'
    objectSelector:
      matchExpressions:
      - key: tutti.dev/pod-group
        operator: DoesNotExist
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
  - name: priority-grants.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /priority-grants
    rules:
    - apiGroups:
      - tutti.dev
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - prioritygrants
    matchConditions:
    - name: grantor-is-written
      expression: oldObject == null || object.metadata.?annotations[?'tutti.dev/granted-by'] != oldObject.metadata.?annotations[?'tutti.dev/granted-by']
    failurePolicy: Fail
    timeoutSeconds: 10
  - name: submitter.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /submitter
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
    objectSelector:
      matchExpressions:
      - key: tutti.dev/workload-id
        operator: DoesNotExist
    matchConditions:
    - name: is-created
      expression: oldObject == null
    failurePolicy: Ignore
    timeoutSeconds: 2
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
  - name: fence.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: NoneOnDryRun
    clientConfig:
      service:
        name: tutti
        path: /fence
    rules:
    - apiGroups:
      - resource.k8s.io
      apiVersions:
      - v1
      scope: Namespaced
      operations:
      - UPDATE
      resources:
      - resourceclaims/status
    - apiGroups:
      - resource.k8s.io
      apiVersions:
      - v1
      scope: Namespaced
      operations:
      - CREATE
      resources:
      - resourceclaims
    matchConditions:
    - name: new-allocation
      expression: '(request.operation == ''CREATE'' ? request.dryRun && request.name.startsWith(''tutti-fence-probe-'')
        : has(object.status) && has(object.status.allocation) && !(has(oldObject.status) && has(oldObject.status.allocation)))
        && !(has(request.options.fieldManager) && request.options.fieldManager.startsWith(''tutti-leader-''))'
    failurePolicy: Ignore
    timeoutSeconds: 3
  - name: fence-own.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: NoneOnDryRun
    clientConfig:
      service:
        name: tutti
        path: /fence-own
    rules:
    - apiGroups:
      - resource.k8s.io
      apiVersions:
      - v1
      scope: Namespaced
      operations:
      - UPDATE
      resources:
      - resourceclaims/status
    - apiGroups:
      - resource.k8s.io
      apiVersions:
      - v1
      scope: Namespaced
      operations:
      - CREATE
      resources:
      - resourceclaims
    matchConditions:
    - name: new-allocation
      expression: '(request.operation == ''CREATE'' ? request.dryRun && request.name.startsWith(''tutti-fence-probe-'')
        : has(object.status) && has(object.status.allocation) && !(has(oldObject.status) && has(oldObject.status.allocation)))
        && (has(request.options.fieldManager) && request.options.fieldManager.startsWith(''tutti-leader-''))'
    failurePolicy: Fail
    timeoutSeconds: 3
  - name: evictions.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: NoneOnDryRun
    clientConfig:
      service:
        name: tutti
        path: /evictions
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - pods/eviction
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
    timeoutSeconds: 3
  - name: podgroups.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /podgroups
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
    objectSelector:
      matchExpressions:
      - key: tutti.dev/workload-id
        operator: DoesNotExist
    matchConditions:
    - name: spec-is-written
      expression: oldObject == null || object.?spec != oldObject.?spec
    failurePolicy: Ignore
    timeoutSeconds: 2
  - name: queues.tutti.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    clientConfig:
      service:
        name: tutti
        path: /queues
    rules:
    - apiGroups:
      - tutti.dev
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - queues
    matchConditions:
    - name: spec-is-written
      expression: oldObject == null || object.?spec != oldObject.?spec
    failurePolicy: Ignore
    timeoutSeconds: 2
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
