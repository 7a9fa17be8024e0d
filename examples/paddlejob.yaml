# Two workers, in collective mode.
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata:
  name: paddlejob
  annotations:
    tutti.dev/min-member: all
spec:
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: paddle
              image: busybox
              command: [sleep, "60"]
              resources: {claims: [{name: gpu}]}
          resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
