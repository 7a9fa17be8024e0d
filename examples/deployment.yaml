# Elastic: it starts once three replicas fit, and the fourth joins when there is room.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: deployment
  annotations:
    tutti.dev/min-member: "3"
spec:
  replicas: 4
  selector:
    matchLabels: {app: deployment}
  template:
    metadata:
      labels: {app: deployment}
    spec:
      containers:
        - name: worker
          image: busybox
          command: [sleep, infinity]
          resources: {claims: [{name: gpu}]}
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
