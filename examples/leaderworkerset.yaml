# Two groups of a leader and a worker. Each group is a gang: leaderworkerset-0 and leaderworkerset-1.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: leaderworkerset
  annotations:
    tutti.dev/min-member: all
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - name: worker
            image: busybox
            command: [sleep, infinity]
            resources: {claims: [{name: gpu}]}
        resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
