# Each RayCluster of the service, with a head and two workers, is a gang.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: rayservice
  annotations:
    tutti.dev/min-member: all
spec:
  serveConfigV2: |
    applications:
      - {name: model, import_path: "model:app"}
  rayClusterConfig:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: head
              image: rayproject/ray:2.46.0
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {num-gpus: "1"}
        template:
          spec:
            containers:
              - name: worker
                image: rayproject/ray:2.46.0
                resources: {claims: [{name: gpu}]}
            resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
