# A chief and two workers.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tfjob
  annotations:
    tutti.dev/min-member: all
spec:
  tfReplicaSpecs:
    Chief:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: tensorflow
              image: busybox
              command: [sleep, "60"]
              resources: {claims: [{name: gpu}]}
          resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: tensorflow
              image: busybox
              command: [sleep, "60"]
              resources: {claims: [{name: gpu}]}
          resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
