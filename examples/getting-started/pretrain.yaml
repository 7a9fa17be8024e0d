# Twelve workers with one GPU each, for about two hours.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  annotations:
    tutti.dev/min-member: all
    tutti.dev/expected-duration: 2h
spec:
  completionMode: Indexed
  completions: 12
  parallelism: 12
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
