# 16 L40S, of which the team is guaranteed none.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  annotations:
    tutti.dev/min-member: all
    tutti.dev/queue: vision
    tutti.dev/preemptible: "true"
spec:
  completionMode: Indexed
  completions: 16
  parallelism: 16
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {model: l40s}
      containers:
        - name: worker
          image: example.com/trainer
          resources:
            limits: {nvidia.com/gpu: 1}
