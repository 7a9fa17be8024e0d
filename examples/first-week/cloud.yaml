# A queue that may order nodes, and a job for the pool that is empty until it does.
apiVersion: tutti.dev/v1alpha1
kind: Queue
metadata:
  name: cloud
spec:
  namespaceSelector: {}
  nodeSelector: {model: h200}
  limit: {nvidia.com/gpu: 16}
  provisioning:
    method: ProvisioningRequest
---
apiVersion: batch/v1
kind: Job
metadata:
  name: burst
  annotations:
    tutti.dev/min-member: all
    tutti.dev/queue: cloud
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {model: h200}
      containers:
        - name: worker
          image: example.com/trainer
          resources:
            limits: {nvidia.com/gpu: 8}
