# All 16 H100s: twice the team's guarantee, so it must be preemptible.
apiVersion: batch/v1
kind: Job
metadata:
  name: detector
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
      nodeSelector: {model: h100}
      containers:
        - name: worker
          image: example.com/trainer
          resources:
            limits: {nvidia.com/gpu: 1}
