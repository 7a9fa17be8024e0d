# The annotations go on the TrainJob. Its runtime needs none.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: one-gpu-a-node
spec:
  mlPolicy: {numNodes: 1}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  restartPolicy: Never
                  containers:
                    - name: node
                      image: busybox
                      command: [sleep, "60"]
                      resources: {claims: [{name: gpu}]}
                  resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: trainjob
  annotations:
    tutti.dev/min-member: all
spec:
  runtimeRef: {kind: TrainingRuntime, name: one-gpu-a-node}
  trainer: {numNodes: 3}
