# Three workers that each need a whole node of H100s. The cluster has two.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  annotations:
    tutti.dev/min-member: all
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {model: h100}
      containers:
        - name: worker
          image: example.com/trainer
          resources:
            limits: {nvidia.com/gpu: 8}
