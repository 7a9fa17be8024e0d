# The 8 H100s that the team is guaranteed.
apiVersion: batch/v1
kind: Job
metadata:
  name: recogniser
  annotations:
    tutti.dev/min-member: all
    tutti.dev/queue: speech
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {model: h100}
      containers:
        - name: worker
          image: example.com/trainer
          resources:
            limits: {nvidia.com/gpu: 1}
