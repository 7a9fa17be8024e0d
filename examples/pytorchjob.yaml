# A master and three workers.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: pytorchjob
  annotations:
    tutti.dev/min-member: all
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: busybox
              command: [sleep, "60"]
              resources: {claims: [{name: gpu}]}
          resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
    Worker:
      replicas: 3
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: busybox
              command: [sleep, "60"]
              resources: {claims: [{name: gpu}]}
          resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
