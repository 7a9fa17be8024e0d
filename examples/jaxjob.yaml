# Three workers.
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata:
  name: jaxjob
  annotations:
    tutti.dev/min-member: all
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 3
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: jax
              image: busybox
              command: [sleep, "60"]
              resources: {claims: [{name: gpu}]}
          resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
