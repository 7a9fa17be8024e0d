# The pods are created in order. The first starts only when there is room for all three.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: statefulset
  annotations:
    tutti.dev/min-member: all
spec:
  replicas: 3
  serviceName: statefulset
  selector:
    matchLabels: {app: statefulset}
  template:
    metadata:
      labels: {app: statefulset}
    spec:
      containers:
        - name: worker
          image: busybox
          command: [sleep, infinity]
          resources: {claims: [{name: gpu}]}
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
