# KubeRay can suspend a RayJob only if it has shutdownAfterJobFinishes, so Tutti asks for that.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rayjob
  annotations:
    tutti.dev/min-member: all
spec:
  entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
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
