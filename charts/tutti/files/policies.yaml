# Generated from tools/policies.py by `make generate`. Do not edit.
items:
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: tutti-pods
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - ''
        apiVersions:
        - v1
        resources:
        - pods
        operations:
        - UPDATE
      - apiGroups:
        - ''
        apiVersions:
        - v1
        resources:
        - pods/status
        operations:
        - UPDATE
    variables:
    - name: trusted
      expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldLabels
      expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    - name: oldAnnotations
      expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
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
      message: 'a pod cannot join or leave a gang: the labels tutti.dev/pod-group and tutti.dev/workload-id are
        fixed when it is created'
      reason: Forbidden
    - expression: '[''tutti.dev/placement'', ''tutti.dev/node'', ''tutti.dev/evict-at'', ''tutti.dev/spread-constraints'',
        ''tutti.dev/heartbeat-seconds''].all(key, variables.annotations[?key] == variables.oldAnnotations[?key])
        || variables.trusted'
      message: 'only Tutti writes these annotations here: tutti.dev/placement, tutti.dev/node, tutti.dev/evict-at,
        tutti.dev/spread-constraints, tutti.dev/heartbeat-seconds'
      reason: Forbidden
    - expression: '[''tutti.dev/gang-of-one''].all(key, variables.labels[?key] == variables.oldLabels[?key]) &&
        (!(''tutti.dev/gang-of-one'' in variables.labels) || [''audit.tutti.dev/submitted-by''].all(key, variables.annotations[?key]
        == variables.oldAnnotations[?key])) || variables.trusted'
      message: the label tutti.dev/gang-of-one, and the annotation audit.tutti.dev/submitted-by beside it, are fixed
        when the pod is created
      reason: Forbidden
    matchConditions:
    - name: is-refused
      expression: '!(oldObject != null && object.metadata.?annotations == oldObject.metadata.?annotations && object.metadata.?labels
        == oldObject.metadata.?labels && object.spec.?schedulingGates == oldObject.spec.?schedulingGates || (object.spec.?schedulingGates.orValue([]).exists(gate,
        gate.name == ''tutti.dev/gang'') || !oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name
        == ''tutti.dev/gang'')) && ([''tutti.dev/pod-group'', ''tutti.dev/workload-id''].all(key, (object.metadata.?labels.orValue({}))[?key]
        == (oldObject == null ? {} : oldObject.metadata.?labels.orValue({}))[?key]) || (oldObject.spec.?schedulingGates.orValue([]).exists(gate,
        gate.name == ''tutti.dev/gang'') && !(''tutti.dev/pod-group'' in (oldObject == null ? {} : oldObject.metadata.?labels.orValue({})))
        && ![''tutti.dev/placement'', ''tutti.dev/node'', ''tutti.dev/evict-at''].exists(key, key in (object.metadata.?annotations.orValue({})))))
        && ([''tutti.dev/placement'', ''tutti.dev/node'', ''tutti.dev/evict-at'', ''tutti.dev/spread-constraints'',
        ''tutti.dev/heartbeat-seconds''].all(key, (object.metadata.?annotations.orValue({}))[?key] == (oldObject
        == null ? {} : oldObject.metadata.?annotations.orValue({}))[?key])) && ([''tutti.dev/gang-of-one''].all(key,
        (object.metadata.?labels.orValue({}))[?key] == (oldObject == null ? {} : oldObject.metadata.?labels.orValue({}))[?key])
        && (!(''tutti.dev/gang-of-one'' in (object.metadata.?labels.orValue({}))) || [''audit.tutti.dev/submitted-by''].all(key,
        (object.metadata.?annotations.orValue({}))[?key] == (oldObject == null ? {} : oldObject.metadata.?annotations.orValue({}))[?key])))
        || authorizer.group(''tutti.dev'').resource(''podgroups'').subresource(''status'').check(''update'').allowed())'
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: tutti-pods
  spec:
    policyName: tutti-pods
    validationActions:
    - Deny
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
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: tutti-adopted-pods
  spec:
    policyName: tutti-pods
    validationActions:
    - Deny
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
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: tutti-claims
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - resource.k8s.io
        apiVersions:
        - v1
        resources:
        - resourceclaims
        operations:
        - CREATE
        - UPDATE
    variables:
    - name: trusted
      expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldLabels
      expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    - name: oldAnnotations
      expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    validations:
    - expression: '[''tutti.dev/placement'', ''tutti.dev/pod-group'', ''tutti.dev/undone'', ''tutti.dev/placeholder-for''].all(key,
        variables.annotations[?key] == variables.oldAnnotations[?key]) || variables.trusted'
      message: 'only Tutti writes these annotations here: tutti.dev/placement, tutti.dev/pod-group, tutti.dev/undone,
        tutti.dev/placeholder-for'
      reason: Forbidden
    matchConditions:
    - name: is-refused
      expression: '!(oldObject != null && object.metadata.?annotations == oldObject.metadata.?annotations || ([''tutti.dev/placement'',
        ''tutti.dev/pod-group'', ''tutti.dev/undone'', ''tutti.dev/placeholder-for''].all(key, (object.metadata.?annotations.orValue({}))[?key]
        == (oldObject == null ? {} : oldObject.metadata.?annotations.orValue({}))[?key])) || authorizer.group(''tutti.dev'').resource(''podgroups'').subresource(''status'').check(''update'').allowed())'
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: tutti-claims
  spec:
    policyName: tutti-claims
    validationActions:
    - Deny
    matchResources:
      namespaceSelector:
        matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
          - kube-system
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: tutti-workloads
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - apps
        apiVersions:
        - v1
        resources:
        - deployments
        operations:
        - UPDATE
      - apiGroups:
        - kubeflow.org
        apiVersions:
        - v1
        resources:
        - jaxjobs
        operations:
        - UPDATE
      - apiGroups:
        - batch
        apiVersions:
        - v1
        resources:
        - jobs
        operations:
        - UPDATE
      - apiGroups:
        - jobset.x-k8s.io
        apiVersions:
        - v1alpha2
        resources:
        - jobsets
        operations:
        - UPDATE
      - apiGroups:
        - leaderworkerset.x-k8s.io
        apiVersions:
        - v1
        resources:
        - leaderworkersets
        operations:
        - UPDATE
      - apiGroups:
        - kubeflow.org
        apiVersions:
        - v2beta1
        resources:
        - mpijobs
        operations:
        - UPDATE
      - apiGroups:
        - kubeflow.org
        apiVersions:
        - v1
        resources:
        - paddlejobs
        operations:
        - UPDATE
      - apiGroups:
        - kubeflow.org
        apiVersions:
        - v1
        resources:
        - pytorchjobs
        operations:
        - UPDATE
      - apiGroups:
        - ray.io
        apiVersions:
        - v1
        resources:
        - rayclusters
        operations:
        - UPDATE
      - apiGroups:
        - ray.io
        apiVersions:
        - v1
        resources:
        - rayjobs
        operations:
        - UPDATE
      - apiGroups:
        - sparkoperator.k8s.io
        apiVersions:
        - v1beta2
        resources:
        - sparkapplications
        operations:
        - UPDATE
      - apiGroups:
        - apps
        apiVersions:
        - v1
        resources:
        - statefulsets
        operations:
        - UPDATE
      - apiGroups:
        - kubeflow.org
        apiVersions:
        - v1
        resources:
        - tfjobs
        operations:
        - UPDATE
      - apiGroups:
        - trainer.kubeflow.org
        apiVersions:
        - v1alpha1
        resources:
        - trainjobs
        operations:
        - UPDATE
      - apiGroups:
        - batch.volcano.sh
        apiVersions:
        - v1alpha1
        resources:
        - jobs
        operations:
        - UPDATE
      - apiGroups:
        - kubeflow.org
        apiVersions:
        - v1
        resources:
        - xgboostjobs
        operations:
        - UPDATE
    variables:
    - name: trusted
      expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldLabels
      expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    - name: oldAnnotations
      expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    - name: slugs
      expression: '{''apps/Deployment'': ''deployment-'', ''kubeflow.org/JAXJob'': ''jaxjob-'', ''batch/Job'': ''job-'',
        ''jobset.x-k8s.io/JobSet'': ''jobset-'', ''leaderworkerset.x-k8s.io/LeaderWorkerSet'': ''lws-'', ''kubeflow.org/MPIJob'':
        ''mpijob-'', ''kubeflow.org/PaddleJob'': ''paddlejob-'', ''kubeflow.org/PyTorchJob'': ''pytorchjob-'', ''ray.io/RayCluster'':
        ''raycluster-'', ''ray.io/RayJob'': ''rayjob-'', ''sparkoperator.k8s.io/SparkApplication'': ''spark-'',
        ''apps/StatefulSet'': ''statefulset-'', ''kubeflow.org/TFJob'': ''tfjob-'', ''trainer.kubeflow.org/TrainJob'':
        ''trainjob-'', ''batch.volcano.sh/Job'': ''vcjob-'', ''kubeflow.org/XGBoostJob'': ''xgboostjob-''}'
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
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: tutti-workloads
  spec:
    policyName: tutti-workloads
    validationActions:
    - Deny
    matchResources:
      namespaceSelector:
        matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
          - kube-system
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: tutti-podgroups
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - tutti.dev
        apiVersions:
        - v1alpha1
        resources:
        - podgroups
        operations:
        - CREATE
        - UPDATE
    variables:
    - name: trusted
      expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldLabels
      expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    - name: oldAnnotations
      expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    - name: steers
      expression: oldObject == null || object.spec != oldObject.spec || !['tutti.dev/cancel', 'tutti.dev/retry'].all(key,
        variables.annotations[?key] == variables.oldAnnotations[?key]) || object.metadata.?ownerReferences.orValue([])
        != oldObject.metadata.?ownerReferences.orValue([])
    - name: owners
      expression: 'object.metadata.?ownerReferences.orValue([]) + (oldObject == null ? [] : oldObject.metadata.?ownerReferences.orValue([]))'
    - name: plurals
      expression: '{''apps/Deployment'': ''deployments'', ''kubeflow.org/JAXJob'': ''jaxjobs'', ''batch/Job'': ''jobs'',
        ''jobset.x-k8s.io/JobSet'': ''jobsets'', ''leaderworkerset.x-k8s.io/LeaderWorkerSet'': ''leaderworkersets'',
        ''kubeflow.org/MPIJob'': ''mpijobs'', ''kubeflow.org/PaddleJob'': ''paddlejobs'', ''kubeflow.org/PyTorchJob'':
        ''pytorchjobs'', ''ray.io/RayCluster'': ''rayclusters'', ''ray.io/RayJob'': ''rayjobs'', ''sparkoperator.k8s.io/SparkApplication'':
        ''sparkapplications'', ''apps/StatefulSet'': ''statefulsets'', ''kubeflow.org/TFJob'': ''tfjobs'', ''trainer.kubeflow.org/TrainJob'':
        ''trainjobs'', ''batch.volcano.sh/Job'': ''jobs'', ''kubeflow.org/XGBoostJob'': ''xgboostjobs''}'
    validations:
    - expression: '[''tutti.dev/workload-id''].all(key, variables.labels[?key] == variables.oldLabels[?key]) ||
        variables.trusted'
      message: only Tutti writes the label tutti.dev/workload-id on a PodGroup
      reason: Forbidden
    - expression: '!(''audit.tutti.dev/submitted-by'' in variables.annotations) || [''audit.tutti.dev/submitted-by''].all(key,
        variables.annotations[?key] == variables.oldAnnotations[?key]) || (oldObject == null && variables.annotations[''audit.tutti.dev/submitted-by'']
        == request.userInfo.username) || variables.trusted'
      message: audit.tutti.dev/submitted-by is the user who creates a PodGroup, and cannot be changed
      reason: Forbidden
    - expression: '!variables.steers || authorizer.group('''').resource(''pods'').namespace(request.namespace).check(''delete'').allowed()
        || variables.trusted'
      message: a PodGroup can make Tutti stop a job, so creating, changing, cancelling or retrying one takes the
        right to delete pods in its namespace
      reason: Forbidden
    - expression: '!variables.steers || variables.owners.all(owner, !((owner.apiVersion.split(''/'')[0] + ''/''
        + owner.kind) in variables.plurals) || authorizer.group(owner.apiVersion.split(''/'')[0]).resource(variables.plurals[(owner.apiVersion.split(''/'')[0]
        + ''/'' + owner.kind)]).namespace(request.namespace).name(owner.name).check(''patch'').allowed()) || variables.trusted'
      message: a PodGroup can make Tutti stop a job, so creating, changing, cancelling or retrying one takes the
        right to patch the workload it is for
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: tutti-podgroups
  spec:
    policyName: tutti-podgroups
    validationActions:
    - Deny
    matchResources:
      namespaceSelector:
        matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
          - kube-system
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: tutti-podgroup-status
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - tutti.dev
        apiVersions:
        - v1alpha1
        resources:
        - podgroups/status
        operations:
        - UPDATE
    variables:
    - name: trusted
      expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldLabels
      expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    - name: oldAnnotations
      expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    validations:
    - expression: false || variables.trusted
      message: only Tutti writes a PodGroup's status
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: tutti-podgroup-status
  spec:
    policyName: tutti-podgroup-status
    validationActions:
    - Deny
    matchResources:
      namespaceSelector:
        matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
          - kube-system
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: tutti-prioritygrants
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - tutti.dev
        apiVersions:
        - v1alpha1
        resources:
        - prioritygrants
        operations:
        - CREATE
        - UPDATE
        - DELETE
    variables:
    - name: trusted
      expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldLabels
      expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    - name: oldAnnotations
      expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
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
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: tutti-prioritygrants
  spec:
    policyName: tutti-prioritygrants
    validationActions:
    - Deny
    matchResources:
      namespaceSelector:
        matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
          - kube-system
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: tutti-prioritygrant-status
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - tutti.dev
        apiVersions:
        - v1alpha1
        resources:
        - prioritygrants/status
        operations:
        - UPDATE
    variables:
    - name: trusted
      expression: authorizer.group('tutti.dev').resource('podgroups').subresource('status').check('update').allowed()
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldLabels
      expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    - name: oldAnnotations
      expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
    validations:
    - expression: false || variables.trusted
      message: only Tutti writes a PriorityGrant's status
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: tutti-prioritygrant-status
  spec:
    policyName: tutti-prioritygrant-status
    validationActions:
    - Deny
    matchResources:
      namespaceSelector:
        matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
          - kube-system
