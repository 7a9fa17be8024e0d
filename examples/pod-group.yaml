# A PodGroup of your own. Whatever has its label is a member: here, the pods of a Job with no annotation.
apiVersion: tutti.dev/v1alpha1
kind: PodGroup
metadata:
  name: pod-group
spec:
  minMember: 2
---
apiVersion: batch/v1
kind: Job
metadata:
  name: members
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {tutti.dev/pod-group: pod-group}
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "60"]
          resources: {claims: [{name: gpu}]}
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
