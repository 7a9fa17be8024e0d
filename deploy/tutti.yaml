# Generated from charts/tutti by `make generate`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: tutti-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tutti
  namespace: tutti-system
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tutti
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - create
  - delete
  - list
  - patch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
  - list
- apiGroups:
  - ''
  resources:
  - limitranges
  - namespaces
  - nodes
  - persistentvolumeclaims
  - persistentvolumes
  - resourcequotas
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ''
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - tutti
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - get
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - get
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs/status
  verbs:
  - patch
- apiGroups:
  - bus.volcano.sh
  resources:
  - commands
  verbs:
  - create
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - kubeflow.org
  resources:
  - jaxjobs
  - mpijobs
  - paddlejobs
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ray.io
  resources:
  - rayclusters
  - rayjobs
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  - devicetaintrules
  - resourceclaimtemplates
  - resourceslices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims/binding
  verbs:
  - patch
  - update
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims/status
  verbs:
  - get
  - patch
  - update
- apiGroups:
  - scheduling.k8s.io
  resources:
  - podgroups
  - workloads
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.run.ai
  resources:
  - podgroups
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - scheduling.run.ai
  resources:
  - queues
  verbs:
  - list
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups/status
  verbs:
  - patch
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - queues
  verbs:
  - list
- apiGroups:
  - scheduling.x-k8s.io
  resources:
  - podgroups
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - csidrivers
  - csinodes
  - csistoragecapacities
  - storageclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - clustertrainingruntimes
  - trainingruntimes
  verbs:
  - get
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - tutti.dev
  resources:
  - historybatches
  verbs:
  - create
  - delete
  - get
  - list
- apiGroups:
  - tutti.dev
  resources:
  - historyqueries
  verbs:
  - delete
  - list
  - watch
- apiGroups:
  - tutti.dev
  resources:
  - historyqueries/status
  - prioritygrants/status
  - reservations/status
  verbs:
  - patch
- apiGroups:
  - tutti.dev
  resources:
  - nodehealths
  - podgroups
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - tutti.dev
  resources:
  - podgroups/status
  - queues/status
  verbs:
  - patch
  - update
- apiGroups:
  - tutti.dev
  resources:
  - prioritygrants
  - queues
  - reservations
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - tutti
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tutti-approve
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
rules:
- apiGroups:
  - tutti.dev
  resources:
  - podgroups
  verbs:
  - get
  - list
  - patch
- apiGroups:
  - tutti.dev
  resources:
  - queues
  verbs:
  - get
  - approve
- apiGroups:
  - tutti.dev
  resources:
  - prioritygrants
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tutti-edit
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
rules:
- apiGroups:
  - tutti.dev
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - tutti.dev
  resources:
  - queues
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tutti-explain
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
rules:
- apiGroups:
  - ''
  resources:
  - limitranges
  - namespaces
  - nodes
  - persistentvolumeclaims
  - persistentvolumes
  - pods
  - resourcequotas
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - kubeflow.org
  resources:
  - jaxjobs
  - mpijobs
  - paddlejobs
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ray.io
  resources:
  - rayclusters
  - rayjobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  - devicetaintrules
  - resourceclaims
  - resourceclaimtemplates
  - resourceslices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - podgroups
  - priorityclasses
  - workloads
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.run.ai
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.x-k8s.io
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - csidrivers
  - csinodes
  - csistoragecapacities
  - storageclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - tutti.dev
  resources:
  - nodehealths
  - podgroups
  - prioritygrants
  - queues
  - reservations
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tutti-progress
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
rules:
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - patch
  - report-progress
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tutti-view
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
- apiGroups:
  - tutti.dev
  resources:
  - podgroups
  - queues
  - reservations
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - tutti.dev
  resources:
  - historybatches
  - nodehealths
  - prioritygrants
  verbs:
  - get
  - list
- apiGroups:
  - tutti.dev
  resources:
  - historyqueries
  verbs:
  - create
  - watch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tutti
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tutti
subjects:
- kind: ServiceAccount
  name: tutti
  namespace: tutti-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tutti
  namespace: tutti-system
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
rules:
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - tutti
  resources:
  - leases
  verbs:
  - get
  - create
  - update
- apiGroups:
  - ''
  resourceNames:
  - tutti-webhook-tls
  resources:
  - secrets
  verbs:
  - get
- apiGroups:
  - ''
  resourceNames:
  - tutti-webhook-tls
  resources:
  - secrets
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tutti
  namespace: tutti-system
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tutti
subjects:
- kind: ServiceAccount
  name: tutti
  namespace: tutti-system
---
apiVersion: v1
kind: Secret
metadata:
  name: tutti-webhook-tls
  namespace: tutti-system
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tutti
  namespace: tutti-system
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  minReadySeconds: 3
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: tutti
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/name: tutti
    spec:
      serviceAccountName: tutti
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys:
        - pod-template-hash
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: tutti
            app.kubernetes.io/component: operator
      containers:
      - name: tutti
        image: tutti:0.1.0
        imagePullPolicy: IfNotPresent
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 250m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        args:
        - run
        - --address=$(POD_IP)
        - --log-level=info
        - --history-retention=400d
        - --restarts-per-minute=10
        - --backstop-seconds=6
        - --webhook-port=9443
        - --node-conditions=nvsentinel,eks,node-problem-detector
        - --node-labels=autopilot
        - --node-maintenance=gke,autopilot,tutti
        - --max-avoided-percent=25
        env:
        - name: POD_IP
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        ports:
        - name: webhooks
          containerPort: 9443
        - name: metrics
          containerPort: 8080
        startupProbe:
          httpGet:
            port: metrics
            path: /healthz
          periodSeconds: 1
          failureThreshold: 120
        livenessProbe:
          httpGet:
            port: metrics
            path: /healthz
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet:
            port: metrics
            path: /readyz?exclude=webhooks
          periodSeconds: 2
          timeoutSeconds: 3
        volumeMounts:
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: tmp
        emptyDir:
          medium: Memory
          sizeLimit: 8Mi
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: tutti
  namespace: tutti-system
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: tutti
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
  annotations:
    admissions.enforcer/disabled: 'true'
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /workloads
  failurePolicy: Fail
  matchConditions:
  - expression: object.?metadata.?annotations.orValue({}).exists(k, k.startsWith('tutti.dev/') && k != 'tutti.dev/stopped')
      || (oldObject != null && oldObject.?metadata.?annotations.orValue({}).exists(k, k.startsWith('tutti.dev/')
      && k != 'tutti.dev/stopped')) || (request.kind.kind == 'CronJob' && object.?spec.?jobTemplate.?metadata.?annotations.orValue({}).exists(k,
      k.startsWith('tutti.dev/') && k != 'tutti.dev/stopped'))
    name: opted-in
  - expression: oldObject == null || (!has(object.metadata.deletionTimestamp) && !(object.?spec == oldObject.?spec
      && object.?metadata.?annotations.orValue({}).all(k, !k.startsWith('tutti.dev/') || (k in oldObject.?metadata.?annotations.orValue({})
      && oldObject.?metadata.?annotations.orValue({})[k] == object.?metadata.?annotations.orValue({})[k])) && oldObject.?metadata.?annotations.orValue({}).all(k,
      !k.startsWith('tutti.dev/') || (k in object.?metadata.?annotations.orValue({}) && object.?metadata.?annotations.orValue({})[k]
      == oldObject.?metadata.?annotations.orValue({})[k])) && (!('audit.tutti.dev/submitted-by' in object.?metadata.?annotations.orValue({}))
      || object.?metadata.?annotations.orValue({})[?'audit.tutti.dev/submitted-by'] == oldObject.?metadata.?annotations.orValue({})[?'audit.tutti.dev/submitted-by'])
      && object.?metadata.?labels.orValue({})[?'tutti.dev/workload-id'] == oldObject.?metadata.?labels.orValue({})[?'tutti.dev/workload-id']))
    name: matters
  name: workloads.tutti.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
    - statefulsets
    scope: Namespaced
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - cronjobs
    - jobs
    scope: Namespaced
  - apiGroups:
    - batch.volcano.sh
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobs
    scope: Namespaced
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobsets
    scope: Namespaced
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jaxjobs
    - paddlejobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    scope: Namespaced
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - mpijobs
    scope: Namespaced
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - leaderworkersets
    scope: Namespaced
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
    - rayjobs
    - rayservices
    scope: Namespaced
  - apiGroups:
    - sparkoperator.k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - sparkapplications
    scope: Namespaced
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - trainjobs
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /misplaced
  failurePolicy: Ignore
  matchConditions:
  - expression: '!(object.?metadata.?annotations.orValue({}).exists(k, k.startsWith(''tutti.dev/'') && k != ''tutti.dev/stopped'')
      || (oldObject != null && oldObject.?metadata.?annotations.orValue({}).exists(k, k.startsWith(''tutti.dev/'')
      && k != ''tutti.dev/stopped'')) || (request.kind.kind == ''CronJob'' && object.?spec.?jobTemplate.?metadata.?annotations.orValue({}).exists(k,
      k.startsWith(''tutti.dev/'') && k != ''tutti.dev/stopped'')))'
    name: not-opted-in
  - expression: '''tutti.dev/min-member'' in object.?metadata.?labels.orValue({}) || ''tutti.dev/min-member'' in
      object.?spec.?driver.?template.?metadata.?annotations.orValue({}) || ''tutti.dev/min-member'' in object.?spec.?executor.?template.?metadata.?annotations.orValue({})
      || ''tutti.dev/min-member'' in object.?spec.?headGroupSpec.?template.?metadata.?annotations.orValue({}) ||
      object.?spec.?jaxReplicaSpecs.orValue({}).exists(key, ''tutti.dev/min-member'' in object.?spec.?jaxReplicaSpecs.value()[key].?template.?metadata.?annotations.orValue({}))
      || ''tutti.dev/min-member'' in object.?spec.?jobTemplate.?spec.?template.?metadata.?annotations.orValue({})
      || ''tutti.dev/min-member'' in object.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?annotations.orValue({})
      || ''tutti.dev/min-member'' in object.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?annotations.orValue({})
      || object.?spec.?mpiReplicaSpecs.orValue({}).exists(key, ''tutti.dev/min-member'' in object.?spec.?mpiReplicaSpecs.value()[key].?template.?metadata.?annotations.orValue({}))
      || object.?spec.?paddleReplicaSpecs.orValue({}).exists(key, ''tutti.dev/min-member'' in object.?spec.?paddleReplicaSpecs.value()[key].?template.?metadata.?annotations.orValue({}))
      || object.?spec.?pytorchReplicaSpecs.orValue({}).exists(key, ''tutti.dev/min-member'' in object.?spec.?pytorchReplicaSpecs.value()[key].?template.?metadata.?annotations.orValue({}))
      || ''tutti.dev/min-member'' in object.?spec.?rayClusterConfig.?headGroupSpec.?template.?metadata.?annotations.orValue({})
      || object.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([]).exists(item, ''tutti.dev/min-member'' in item.?template.?metadata.?annotations.orValue({}))
      || ''tutti.dev/min-member'' in object.?spec.?rayClusterSpec.?headGroupSpec.?template.?metadata.?annotations.orValue({})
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
      || ''tutti.dev/pod-group'' in object.?spec.?jobTemplate.?spec.?template.?metadata.?labels.orValue({}) || ''tutti.dev/pod-group''
      in object.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels.orValue({}) || ''tutti.dev/pod-group''
      in object.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels.orValue({}) || object.?spec.?mpiReplicaSpecs.orValue({}).exists(key,
      ''tutti.dev/pod-group'' in object.?spec.?mpiReplicaSpecs.value()[key].?template.?metadata.?labels.orValue({}))
      || object.?spec.?paddleReplicaSpecs.orValue({}).exists(key, ''tutti.dev/pod-group'' in object.?spec.?paddleReplicaSpecs.value()[key].?template.?metadata.?labels.orValue({}))
      || object.?spec.?pytorchReplicaSpecs.orValue({}).exists(key, ''tutti.dev/pod-group'' in object.?spec.?pytorchReplicaSpecs.value()[key].?template.?metadata.?labels.orValue({}))
      || ''tutti.dev/pod-group'' in object.?spec.?rayClusterConfig.?headGroupSpec.?template.?metadata.?labels.orValue({})
      || object.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([]).exists(item, ''tutti.dev/pod-group'' in item.?template.?metadata.?labels.orValue({}))
      || ''tutti.dev/pod-group'' in object.?spec.?rayClusterSpec.?headGroupSpec.?template.?metadata.?labels.orValue({})
      || object.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([]).exists(item, ''tutti.dev/pod-group'' in item.?template.?metadata.?labels.orValue({}))
      || object.?spec.?replicatedJobs.orValue([]).exists(item, ''tutti.dev/pod-group'' in item.?template.?metadata.?labels.orValue({})
      || ''tutti.dev/pod-group'' in item.?template.?spec.?template.?metadata.?labels.orValue({})) || ''tutti.dev/pod-group''
      in object.?spec.?submitterPodTemplate.?metadata.?labels.orValue({}) || object.?spec.?tasks.orValue([]).exists(item,
      ''tutti.dev/pod-group'' in item.?template.?metadata.?labels.orValue({})) || ''tutti.dev/pod-group'' in object.?spec.?template.?metadata.?labels.orValue({})
      || object.?spec.?tfReplicaSpecs.orValue({}).exists(key, ''tutti.dev/pod-group'' in object.?spec.?tfReplicaSpecs.value()[key].?template.?metadata.?labels.orValue({}))
      || object.?spec.?workerGroupSpecs.orValue([]).exists(item, ''tutti.dev/pod-group'' in item.?template.?metadata.?labels.orValue({}))
      || object.?spec.?xgbReplicaSpecs.orValue({}).exists(key, ''tutti.dev/pod-group'' in object.?spec.?xgbReplicaSpecs.value()[key].?template.?metadata.?labels.orValue({}))))'
    name: misplaced
  name: misplaced.tutti.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - deployments
    - statefulsets
    scope: Namespaced
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - cronjobs
    - jobs
    scope: Namespaced
  - apiGroups:
    - batch.volcano.sh
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    resources:
    - jobs
    scope: Namespaced
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    resources:
    - jobsets
    scope: Namespaced
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - jaxjobs
    - paddlejobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    scope: Namespaced
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - CREATE
    resources:
    - mpijobs
    scope: Namespaced
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - leaderworkersets
    scope: Namespaced
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - rayclusters
    - rayjobs
    - rayservices
    scope: Namespaced
  - apiGroups:
    - sparkoperator.k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - sparkapplications
    scope: Namespaced
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    resources:
    - trainjobs
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 2
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /rollback
  failurePolicy: Ignore
  matchConditions:
  - expression: '!(object.?metadata.?annotations.orValue({}).exists(k, k.startsWith(''tutti.dev/'') && k != ''tutti.dev/stopped'')
      || (oldObject != null && oldObject.?metadata.?annotations.orValue({}).exists(k, k.startsWith(''tutti.dev/'')
      && k != ''tutti.dev/stopped'')) || (request.kind.kind == ''CronJob'' && object.?spec.?jobTemplate.?metadata.?annotations.orValue({}).exists(k,
      k.startsWith(''tutti.dev/'') && k != ''tutti.dev/stopped'')))'
    name: not-opted-in
  - expression: object.?metadata.?annotations.orValue({})[?'tutti.dev/stopped'] != oldObject.?metadata.?annotations.orValue({})[?'tutti.dev/stopped']
      && object.spec.template != oldObject.spec.template
    name: rolls-mark-back
  name: rollback.tutti.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - deployments
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 2
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /self-healing
  failurePolicy: Ignore
  matchConditions:
  - expression: '''tutti.dev/stopped'' in oldObject.?metadata.?annotations.orValue({}) && object.?spec != oldObject.?spec'
    name: changes-stopped
  - expression: '!(object.?metadata.?annotations.orValue({}).exists(k, k.startsWith(''tutti.dev/'') && k != ''tutti.dev/stopped'')
      || (oldObject != null && oldObject.?metadata.?annotations.orValue({}).exists(k, k.startsWith(''tutti.dev/'')
      && k != ''tutti.dev/stopped'')) || (request.kind.kind == ''CronJob'' && object.?spec.?jobTemplate.?metadata.?annotations.orValue({}).exists(k,
      k.startsWith(''tutti.dev/'') && k != ''tutti.dev/stopped'')))'
    name: not-opted-in
  name: self-healing.tutti.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - deployments
    - statefulsets
    scope: Namespaced
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - jobs
    scope: Namespaced
  - apiGroups:
    - batch.volcano.sh
    apiVersions:
    - v1alpha1
    operations:
    - UPDATE
    resources:
    - jobs
    scope: Namespaced
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - UPDATE
    resources:
    - jobsets
    scope: Namespaced
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - jaxjobs
    - paddlejobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    scope: Namespaced
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - UPDATE
    resources:
    - mpijobs
    scope: Namespaced
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - leaderworkersets
    scope: Namespaced
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - rayclusters
    - rayjobs
    scope: Namespaced
  - apiGroups:
    - sparkoperator.k8s.io
    apiVersions:
    - v1beta2
    operations:
    - UPDATE
    resources:
    - sparkapplications
    scope: Namespaced
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - UPDATE
    resources:
    - trainjobs
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 2
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /delegates
  failurePolicy: Ignore
  matchConditions:
  - expression: object.metadata.?ownerReferences.orValue([]).exists(o, o.kind in ['TrainJob']) && (oldObject ==
      null || object.?spec != oldObject.?spec)
    name: is-delegate
  name: delegates.tutti.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobsets
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /pods
  failurePolicy: Fail
  name: pods.tutti.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  objectSelector:
    matchExpressions:
    - key: tutti.dev/pod-group
      operator: Exists
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /adoption
  failurePolicy: Fail
  matchConditions:
  - expression: oldObject == null || (!('tutti.dev/pod-group' in oldObject.?metadata.?labels.orValue({})) && object.spec.?schedulingGates.orValue([]).exists(g,
      g.name == 'tutti.dev/gang') && object.?metadata.?annotations.orValue({}) != oldObject.?metadata.?annotations.orValue({}))
    name: new-or-ungrouped
  - expression: '''scheduling.x-k8s.io/pod-group'' in object.metadata.?labels.orValue({}) || ''pod-group-name''
      in object.metadata.?annotations.orValue({}) || object.spec.?schedulerName.orValue('''') == ''kai-scheduler''
      || has(object.spec.schedulingGroup) || has(object.spec.workloadRef) || ''scheduling.k8s.io/group-name'' in
      object.metadata.?annotations.orValue({}) || ''scheduling.volcano.sh/group-name'' in object.metadata.?annotations.orValue({})'
    name: in-foreign-group
  name: adoption.tutti.dev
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
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /gpu-pods
  failurePolicy: Fail
  matchConditions:
  - expression: object.spec.?resourceClaims.orValue([]).size() > 0 || (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
      c.?resources.?limits.orValue({}).exists(r, r.matches('^(.+/(gpu([.]shared)?|mig-.+)|gpu[.]intel[.]com/(i915|xe))$')
      || r.startsWith('deviceclass.resource.kubernetes.io/')))
    name: may-ask-for-gpu
  - expression: object.spec.?nodeName.orValue('') == ''
    name: names-no-node
  - expression: '!object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == ''DaemonSet'')'
    name: not-of-daemon-set
  - expression: '!(''scheduling.x-k8s.io/pod-group'' in object.metadata.?labels.orValue({}) || ''pod-group-name''
      in object.metadata.?annotations.orValue({}) || object.spec.?schedulerName.orValue('''') == ''kai-scheduler''
      || has(object.spec.schedulingGroup) || has(object.spec.workloadRef) || ''scheduling.k8s.io/group-name'' in
      object.metadata.?annotations.orValue({}) || ''scheduling.volcano.sh/group-name'' in object.metadata.?annotations.orValue({}))'
    name: in-no-foreign-group
  name: gpu-pods.tutti.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
    matchLabels:
      tutti.dev/gate-gpu-pods: 'true'
  objectSelector:
    matchExpressions:
    - key: tutti.dev/pod-group
      operator: DoesNotExist
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /approval
  failurePolicy: Fail
  matchConditions:
  - expression: '[''tutti.dev/approve'', ''tutti.dev/approved-by''].exists(key, object.metadata.?annotations[?key].hasValue()
      && (oldObject == null || object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))'
    name: approval-is-written
  name: approval.tutti.dev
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
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /priority-grants
  failurePolicy: Fail
  matchConditions:
  - expression: oldObject == null || object.metadata.?annotations[?'tutti.dev/granted-by'] != oldObject.metadata.?annotations[?'tutti.dev/granted-by']
    name: grantor-is-written
  name: priority-grants.tutti.dev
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
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /submitter
  failurePolicy: Ignore
  matchConditions:
  - expression: oldObject == null
    name: is-created
  name: submitter.tutti.dev
  objectSelector:
    matchExpressions:
    - key: tutti.dev/workload-id
      operator: DoesNotExist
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
  sideEffects: None
  timeoutSeconds: 2
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /check-mutating
  failurePolicy: Fail
  matchConditions:
  - expression: request.dryRun
    name: dry-run
  name: check-mutating.tutti.dev
  objectSelector:
    matchExpressions:
    - key: tutti.dev/webhook-check
      operator: Exists
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - configmaps
  sideEffects: None
  timeoutSeconds: 3
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tutti
  namespace: tutti-system
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tutti
      app.kubernetes.io/component: operator
---
apiVersion: v1
kind: Service
metadata:
  name: tutti
  namespace: tutti-system
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/component: operator
  ports:
  - name: webhooks
    port: 443
    targetPort: webhooks
  - name: metrics
    port: 8080
    targetPort: metrics
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tutti-claims
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: '!(oldObject != null && object.metadata.?annotations == oldObject.metadata.?annotations || ([''tutti.dev/placement'',
      ''tutti.dev/pod-group'', ''tutti.dev/undone'', ''tutti.dev/placeholder-for''].all(key, (object.metadata.?annotations.orValue({}))[?key]
      == (oldObject == null ? {} : oldObject.metadata.?annotations.orValue({}))[?key])) || authorizer.group(''tutti.dev'').resource(''podgroups'').subresource(''status'').check(''update'').allowed())'
    name: is-refused
  matchConstraints:
    resourceRules:
    - apiGroups:
      - resource.k8s.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - resourceclaims
  validations:
  - expression: '[''tutti.dev/placement'', ''tutti.dev/pod-group'', ''tutti.dev/undone'', ''tutti.dev/placeholder-for''].all(key,
      variables.annotations[?key] == variables.oldAnnotations[?key]) || variables.trusted'
    message: 'only Tutti writes these annotations here: tutti.dev/placement, tutti.dev/pod-group, tutti.dev/undone,
      tutti.dev/placeholder-for'
    reason: Forbidden
  variables:
  - expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    name: trusted
  - expression: object.metadata.?labels.orValue({})
    name: labels
  - expression: object.metadata.?annotations.orValue({})
    name: annotations
  - expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    name: oldLabels
  - expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    name: oldAnnotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tutti-podgroup-status
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - tutti.dev
      apiVersions:
      - v1alpha1
      operations:
      - UPDATE
      resources:
      - podgroups/status
  validations:
  - expression: false || variables.trusted
    message: only Tutti writes a PodGroup's status
    reason: Forbidden
  variables:
  - expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    name: trusted
  - expression: object.metadata.?labels.orValue({})
    name: labels
  - expression: object.metadata.?annotations.orValue({})
    name: annotations
  - expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    name: oldLabels
  - expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    name: oldAnnotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tutti-podgroups
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - tutti.dev
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - podgroups
  validations:
  - expression: '[''tutti.dev/workload-id''].all(key, variables.labels[?key] == variables.oldLabels[?key]) || variables.trusted'
    message: only Tutti writes the label tutti.dev/workload-id on a PodGroup
    reason: Forbidden
  - expression: '!(''audit.tutti.dev/submitted-by'' in variables.annotations) || [''audit.tutti.dev/submitted-by''].all(key,
      variables.annotations[?key] == variables.oldAnnotations[?key]) || (oldObject == null && variables.annotations[''audit.tutti.dev/submitted-by'']
      == request.userInfo.username) || variables.trusted'
    message: audit.tutti.dev/submitted-by is the user who creates a PodGroup, and cannot be changed
    reason: Forbidden
  - expression: '!variables.steers || authorizer.group('''').resource(''pods'').namespace(request.namespace).check(''delete'').allowed()
      || variables.trusted'
    message: a PodGroup can make Tutti stop a job, so creating, changing, cancelling or retrying one takes the right
      to delete pods in its namespace
    reason: Forbidden
  - expression: '!variables.steers || variables.owners.all(owner, !((owner.apiVersion.split(''/'')[0] + ''/'' +
      owner.kind) in variables.plurals) || authorizer.group(owner.apiVersion.split(''/'')[0]).resource(variables.plurals[(owner.apiVersion.split(''/'')[0]
      + ''/'' + owner.kind)]).namespace(request.namespace).name(owner.name).check(''patch'').allowed()) || variables.trusted'
    message: a PodGroup can make Tutti stop a job, so creating, changing, cancelling or retrying one takes the right
      to patch the workload it is for
    reason: Forbidden
  variables:
  - expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    name: trusted
  - expression: object.metadata.?labels.orValue({})
    name: labels
  - expression: object.metadata.?annotations.orValue({})
    name: annotations
  - expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    name: oldLabels
  - expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    name: oldAnnotations
  - expression: oldObject == null || object.spec != oldObject.spec || !['tutti.dev/cancel', 'tutti.dev/retry'].all(key,
      variables.annotations[?key] == variables.oldAnnotations[?key]) || object.metadata.?ownerReferences.orValue([])
      != oldObject.metadata.?ownerReferences.orValue([])
    name: steers
  - expression: 'object.metadata.?ownerReferences.orValue([]) + (oldObject == null ? [] : oldObject.metadata.?ownerReferences.orValue([]))'
    name: owners
  - expression: '{''apps/Deployment'': ''deployments'', ''kubeflow.org/JAXJob'': ''jaxjobs'', ''batch/Job'': ''jobs'',
      ''jobset.x-k8s.io/JobSet'': ''jobsets'', ''leaderworkerset.x-k8s.io/LeaderWorkerSet'': ''leaderworkersets'',
      ''kubeflow.org/MPIJob'': ''mpijobs'', ''kubeflow.org/PaddleJob'': ''paddlejobs'', ''kubeflow.org/PyTorchJob'':
      ''pytorchjobs'', ''ray.io/RayCluster'': ''rayclusters'', ''ray.io/RayJob'': ''rayjobs'', ''sparkoperator.k8s.io/SparkApplication'':
      ''sparkapplications'', ''apps/StatefulSet'': ''statefulsets'', ''kubeflow.org/TFJob'': ''tfjobs'', ''trainer.kubeflow.org/TrainJob'':
      ''trainjobs'', ''batch.volcano.sh/Job'': ''jobs'', ''kubeflow.org/XGBoostJob'': ''xgboostjobs''}'
    name: plurals
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tutti-pods
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: '!(oldObject != null && object.metadata.?annotations == oldObject.metadata.?annotations && object.metadata.?labels
      == oldObject.metadata.?labels && object.spec.?schedulingGates == oldObject.spec.?schedulingGates || (object.spec.?schedulingGates.orValue([]).exists(gate,
      gate.name == ''tutti.dev/gang'') || !oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name ==
      ''tutti.dev/gang'')) && ([''tutti.dev/pod-group'', ''tutti.dev/workload-id''].all(key, (object.metadata.?labels.orValue({}))[?key]
      == (oldObject == null ? {} : oldObject.metadata.?labels.orValue({}))[?key]) || (oldObject.spec.?schedulingGates.orValue([]).exists(gate,
      gate.name == ''tutti.dev/gang'') && !(''tutti.dev/pod-group'' in (oldObject == null ? {} : oldObject.metadata.?labels.orValue({})))
      && ![''tutti.dev/placement'', ''tutti.dev/node'', ''tutti.dev/evict-at''].exists(key, key in (object.metadata.?annotations.orValue({})))))
      && ([''tutti.dev/placement'', ''tutti.dev/node'', ''tutti.dev/evict-at'', ''tutti.dev/spread-constraints'',
      ''tutti.dev/heartbeat-seconds''].all(key, (object.metadata.?annotations.orValue({}))[?key] == (oldObject ==
      null ? {} : oldObject.metadata.?annotations.orValue({}))[?key])) && ([''tutti.dev/gang-of-one''].all(key,
      (object.metadata.?labels.orValue({}))[?key] == (oldObject == null ? {} : oldObject.metadata.?labels.orValue({}))[?key])
      && (!(''tutti.dev/gang-of-one'' in (object.metadata.?labels.orValue({}))) || [''audit.tutti.dev/submitted-by''].all(key,
      (object.metadata.?annotations.orValue({}))[?key] == (oldObject == null ? {} : oldObject.metadata.?annotations.orValue({}))[?key])))
      || authorizer.group(''tutti.dev'').resource(''podgroups'').subresource(''status'').check(''update'').allowed())'
    name: is-refused
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pods
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pods/status
  validations:
  - expression: object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'tutti.dev/gang') || !oldObject.spec.?schedulingGates.orValue([]).exists(gate,
      gate.name == 'tutti.dev/gang') || variables.trusted
    message: only Tutti lifts the scheduling gate tutti.dev/gang, once the whole gang fits; `tutti explain` says
      why it waits
    reason: Forbidden
  - expression: '[''tutti.dev/pod-group'', ''tutti.dev/workload-id''].all(key, variables.labels[?key] == variables.oldLabels[?key])
      || (oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == ''tutti.dev/gang'') && !(''tutti.dev/pod-group''
      in variables.oldLabels) && ![''tutti.dev/placement'', ''tutti.dev/node'', ''tutti.dev/evict-at''].exists(key,
      key in variables.annotations)) || variables.trusted'
    message: 'a pod cannot join or leave a gang: the labels tutti.dev/pod-group and tutti.dev/workload-id are fixed
      when it is created'
    reason: Forbidden
  - expression: '[''tutti.dev/placement'', ''tutti.dev/node'', ''tutti.dev/evict-at'', ''tutti.dev/spread-constraints'',
      ''tutti.dev/heartbeat-seconds''].all(key, variables.annotations[?key] == variables.oldAnnotations[?key]) ||
      variables.trusted'
    message: 'only Tutti writes these annotations here: tutti.dev/placement, tutti.dev/node, tutti.dev/evict-at,
      tutti.dev/spread-constraints, tutti.dev/heartbeat-seconds'
    reason: Forbidden
  - expression: '[''tutti.dev/gang-of-one''].all(key, variables.labels[?key] == variables.oldLabels[?key]) && (!(''tutti.dev/gang-of-one''
      in variables.labels) || [''audit.tutti.dev/submitted-by''].all(key, variables.annotations[?key] == variables.oldAnnotations[?key]))
      || variables.trusted'
    message: the label tutti.dev/gang-of-one, and the annotation audit.tutti.dev/submitted-by beside it, are fixed
      when the pod is created
    reason: Forbidden
  variables:
  - expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    name: trusted
  - expression: object.metadata.?labels.orValue({})
    name: labels
  - expression: object.metadata.?annotations.orValue({})
    name: annotations
  - expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    name: oldLabels
  - expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    name: oldAnnotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tutti-prioritygrant-status
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - tutti.dev
      apiVersions:
      - v1alpha1
      operations:
      - UPDATE
      resources:
      - prioritygrants/status
  validations:
  - expression: false || variables.trusted
    message: only Tutti writes a PriorityGrant's status
    reason: Forbidden
  variables:
  - expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    name: trusted
  - expression: object.metadata.?labels.orValue({})
    name: labels
  - expression: object.metadata.?annotations.orValue({})
    name: annotations
  - expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    name: oldLabels
  - expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    name: oldAnnotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tutti-prioritygrants
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - tutti.dev
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - prioritygrants
  validations:
  - expression: 'request.operation == ''UPDATE'' || [''approve'', ''update''].exists(verb, authorizer.group(''tutti.dev'').resource(''queues'').name((object
      == null ? oldObject : object).spec.queue).check(verb).allowed()) || variables.trusted'
    message: creating or deleting a PriorityGrant takes the verb approve or update on its Queue
    reason: Forbidden
  - expression: 'object == null || (oldObject == null ? variables.annotations[?''tutti.dev/granted-by''].orValue('''')
      == request.userInfo.username : [''tutti.dev/granted-by''].all(key, variables.annotations[?key] == variables.oldAnnotations[?key]))
      || variables.trusted'
    message: tutti.dev/granted-by is the user who creates a PriorityGrant, and cannot be changed
    reason: Forbidden
  variables:
  - expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    name: trusted
  - expression: object.metadata.?labels.orValue({})
    name: labels
  - expression: object.metadata.?annotations.orValue({})
    name: annotations
  - expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    name: oldLabels
  - expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    name: oldAnnotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tutti-progress
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pods
  matchConditions:
  - name: changes-itself-with-only-the-progress-role
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([]) == [dyn(oldObject.metadata).uid]
      && authorizer.requestResource.check('report-progress').allowed() && !authorizer.requestResource.check('update').allowed()
  variables:
  - name: times
    expression: '[''tutti.dev/checkpointed-at'', ''tutti.dev/checkpoint-failed-at'']'
  - name: heartbeats
    expression: '[''tutti.dev/heartbeat-at'', ''tutti.dev/next-heartbeat-within'']'
  - name: own
    expression: '[''tutti.dev/progress''] + variables.times + variables.heartbeats'
  - name: before
    expression: oldObject.metadata.?annotations.orValue({})
  - name: after
    expression: object.metadata.?annotations.orValue({})
  validations:
  - expression: "object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels && dyn(object.metadata).?finalizers\
      \ == dyn(oldObject.metadata).?finalizers && dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences\
      \ && object.metadata.?generateName == oldObject.metadata.?generateName && variables.before.all(key, key in\
      \ variables.own || key in variables.after) && variables.after.all(key, key in variables.own\n  || (key in\
      \ variables.before && variables.before[key] == variables.after[key]))"
    message: the role tutti-progress allows changes only to the annotations of a pod's progress, checkpoints and
      heartbeats
    reason: Forbidden
  - expression: variables.after[?'tutti.dev/progress'] == variables.before[?'tutti.dev/progress'] || variables.after[?'tutti.dev/progress'].orValue('computing')
      in ['rendezvous', 'computing']
    message: tutti.dev/progress must be rendezvous or computing
  - expression: "variables.times.all(key, variables.after[?key] == variables.before[?key]\n  || !(key in variables.after)\n\
      \  || variables.after[key].matches(\n  '^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2})$'))"
    message: tutti.dev/checkpointed-at and tutti.dev/checkpoint-failed-at must be times such as 2026-01-31T12:00:00Z
  - expression: "variables.heartbeats.all(key, variables.after[?key] == variables.before[?key]\n  || size(variables.after[?key].orValue(''))\
      \ <= 64)"
    message: tutti.dev/heartbeat-at and tutti.dev/next-heartbeat-within may have 64 characters at most
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tutti-progress-own-pod
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pods
  matchConditions:
  - name: has-only-the-progress-role
    expression: "!(request.userInfo.username.startsWith('system:serviceaccount:kube-system:')\n  && !request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].hasValue())\n\
      && authorizer.requestResource.check('report-progress').allowed() && !authorizer.requestResource.check('update').allowed()"
  validations:
  - expression: request.namespace != 'kube-system' && request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([])
      == [dyn(oldObject.metadata).uid]
    message: the role tutti-progress lets a pod outside kube-system change only itself, with the token that is mounted
      in it
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tutti-workloads
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - deployments
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - jaxjobs
    - apiGroups:
      - batch
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - jobs
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - v1alpha2
      operations:
      - UPDATE
      resources:
      - jobsets
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - leaderworkersets
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v2beta1
      operations:
      - UPDATE
      resources:
      - mpijobs
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - paddlejobs
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pytorchjobs
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - rayclusters
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - rayjobs
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      operations:
      - UPDATE
      resources:
      - sparkapplications
    - apiGroups:
      - apps
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - statefulsets
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - tfjobs
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - v1alpha1
      operations:
      - UPDATE
      resources:
      - trainjobs
    - apiGroups:
      - batch.volcano.sh
      apiVersions:
      - v1alpha1
      operations:
      - UPDATE
      resources:
      - jobs
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - xgboostjobs
  validations:
  - expression: '[''tutti.dev/stopped''].all(key, variables.annotations[?key] == variables.oldAnnotations[?key])
      || (!(''tutti.dev/stopped'' in variables.annotations) && object.spec != oldObject.spec) || (oldObject.metadata.?ownerReferences.orValue([]).exists(owner,
      owner.?controller.orValue(false) && (owner.apiVersion.split(''/'')[0] + ''/'' + owner.kind) in variables.slugs)
      && !variables.oldLabels[?''tutti.dev/workload-id''].orValue('''').startsWith(variables.slugs[request.kind.group
      + ''/'' + request.kind.kind])) || variables.trusted'
    message: 'only Tutti writes these annotations here: tutti.dev/stopped'
    reason: Forbidden
  - expression: '[''tutti.dev/outcome''].all(key, variables.annotations[?key] == variables.oldAnnotations[?key])
      || (oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && (owner.apiVersion.split(''/'')[0]
      + ''/'' + owner.kind) in variables.slugs) && !variables.oldLabels[?''tutti.dev/workload-id''].orValue('''').startsWith(variables.slugs[request.kind.group
      + ''/'' + request.kind.kind])) || variables.trusted'
    message: 'only Tutti writes these annotations here: tutti.dev/outcome'
    reason: Forbidden
  variables:
  - expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    name: trusted
  - expression: object.metadata.?labels.orValue({})
    name: labels
  - expression: object.metadata.?annotations.orValue({})
    name: annotations
  - expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    name: oldLabels
  - expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    name: oldAnnotations
  - expression: '{''apps/Deployment'': ''deployment-'', ''kubeflow.org/JAXJob'': ''jaxjob-'', ''batch/Job'': ''job-'',
      ''jobset.x-k8s.io/JobSet'': ''jobset-'', ''leaderworkerset.x-k8s.io/LeaderWorkerSet'': ''lws-'', ''kubeflow.org/MPIJob'':
      ''mpijob-'', ''kubeflow.org/PaddleJob'': ''paddlejob-'', ''kubeflow.org/PyTorchJob'': ''pytorchjob-'', ''ray.io/RayCluster'':
      ''raycluster-'', ''ray.io/RayJob'': ''rayjob-'', ''sparkoperator.k8s.io/SparkApplication'': ''spark-'', ''apps/StatefulSet'':
      ''statefulset-'', ''kubeflow.org/TFJob'': ''tfjob-'', ''trainer.kubeflow.org/TrainJob'': ''trainjob-'', ''batch.volcano.sh/Job'':
      ''vcjob-'', ''kubeflow.org/XGBoostJob'': ''xgboostjob-''}'
    name: slugs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tutti-adopted-pods
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
      - key: tutti.dev/adopt
        operator: Exists
    objectSelector:
      matchExpressions:
      - key: tutti.dev/pod-group
        operator: DoesNotExist
  policyName: tutti-pods
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tutti-claims
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
  policyName: tutti-claims
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tutti-podgroup-status
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
  policyName: tutti-podgroup-status
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tutti-podgroups
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
  policyName: tutti-podgroups
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tutti-pods
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    objectSelector:
      matchExpressions:
      - key: tutti.dev/pod-group
        operator: Exists
  policyName: tutti-pods
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tutti-prioritygrant-status
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
  policyName: tutti-prioritygrant-status
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tutti-prioritygrants
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
  policyName: tutti-prioritygrants
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tutti-progress
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: tutti-progress
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tutti-progress-own-pod
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: tutti-progress-own-pod
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tutti-workloads
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
  policyName: tutti-workloads
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: tutti
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
  annotations:
    admissions.enforcer/disabled: 'true'
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /fence
  failurePolicy: Ignore
  matchConditions:
  - expression: '(request.operation == ''CREATE'' ? request.dryRun && request.name.startsWith(''tutti-fence-probe-'')
      : has(object.status) && has(object.status.allocation) && !(has(oldObject.status) && has(oldObject.status.allocation)))
      && !(has(request.options.fieldManager) && request.options.fieldManager.startsWith(''tutti-leader-''))'
    name: new-allocation
  name: fence.tutti.dev
  rules:
  - apiGroups:
    - resource.k8s.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - resourceclaims/status
    scope: Namespaced
  - apiGroups:
    - resource.k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - resourceclaims
    scope: Namespaced
  sideEffects: NoneOnDryRun
  timeoutSeconds: 3
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /fence-own
  failurePolicy: Fail
  matchConditions:
  - expression: '(request.operation == ''CREATE'' ? request.dryRun && request.name.startsWith(''tutti-fence-probe-'')
      : has(object.status) && has(object.status.allocation) && !(has(oldObject.status) && has(oldObject.status.allocation)))
      && (has(request.options.fieldManager) && request.options.fieldManager.startsWith(''tutti-leader-''))'
    name: new-allocation
  name: fence-own.tutti.dev
  rules:
  - apiGroups:
    - resource.k8s.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - resourceclaims/status
    scope: Namespaced
  - apiGroups:
    - resource.k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - resourceclaims
    scope: Namespaced
  sideEffects: NoneOnDryRun
  timeoutSeconds: 3
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /evictions
  failurePolicy: Ignore
  name: evictions.tutti.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods/eviction
    scope: Namespaced
  sideEffects: NoneOnDryRun
  timeoutSeconds: 3
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /podgroups
  failurePolicy: Ignore
  matchConditions:
  - expression: oldObject == null || object.?spec != oldObject.?spec
    name: spec-is-written
  name: podgroups.tutti.dev
  objectSelector:
    matchExpressions:
    - key: tutti.dev/workload-id
      operator: DoesNotExist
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
  sideEffects: None
  timeoutSeconds: 2
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /queues
  failurePolicy: Ignore
  matchConditions:
  - expression: oldObject == null || object.?spec != oldObject.?spec
    name: spec-is-written
  name: queues.tutti.dev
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
  sideEffects: None
  timeoutSeconds: 2
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: tutti
      namespace: tutti-system
      path: /check-validating
  failurePolicy: Fail
  matchConditions:
  - expression: request.dryRun
    name: dry-run
  name: check-validating.tutti.dev
  objectSelector:
    matchExpressions:
    - key: tutti.dev/webhook-check
      operator: Exists
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - configmaps
  sideEffects: None
  timeoutSeconds: 3
