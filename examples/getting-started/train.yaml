# Eight workers with one GPU each. The annotation makes them start together, or not at all.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations:
    tutti.dev/min-member: all
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  template:
    spec:
      restartPolicy: Never
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: gpu}
      containers:
        - name: worker
          image: example.com/trainer
          resources:
            claims: [{name: gpu}]
