# Four workers that start together or not at all.
apiVersion: batch/v1
kind: Job
metadata:
  name: job
  annotations:
    tutti.dev/min-member: all
    tutti.dev/grace-period: 5m
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "60"]
          resources: {claims: [{name: gpu}]}
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
