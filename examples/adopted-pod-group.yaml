# A Volcano PodGroup and its Job, with nothing of Tutti's in them. First:
#   kubectl label namespace NAMESPACE tutti.dev/adopt=replace
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: adopted
spec:
  minMember: 3
---
apiVersion: batch/v1
kind: Job
metadata:
  name: adopted
spec:
  completions: 3
  parallelism: 3
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: adopted}
    spec:
      schedulerName: volcano
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "60"]
          resources: {claims: [{name: gpu}]}
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
