# The launcher is created once the workers are ready. Room is kept for it from the start.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: mpijob
  annotations:
    tutti.dev/min-member: all
spec:
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy: {cleanPodPolicy: Running}
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: busybox
              command: [sleep, "60"]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: busybox
              command: [sleep, infinity]
              resources: {claims: [{name: gpu}]}
          resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
