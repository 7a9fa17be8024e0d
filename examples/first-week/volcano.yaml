# A job as it is written for Volcano, with nothing of Tutti's in it.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: finetune
spec:
  minMember: 2
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: finetune}
    spec:
      schedulerName: volcano
      restartPolicy: Never
      nodeSelector: {model: h100}
      containers:
        - name: worker
          image: example.com/trainer
          resources:
            limits: {nvidia.com/gpu: 8}
