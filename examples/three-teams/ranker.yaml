# The 8 L40S that the team is guaranteed.
apiVersion: batch/v1
kind: Job
metadata:
  name: ranker
  annotations:
    tutti.dev/min-member: all
    tutti.dev/queue: product
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {model: l40s}
      containers:
        - name: worker
          image: example.com/trainer
          resources:
            limits: {nvidia.com/gpu: 1}
