# With default-scheduler this needs only Volcano's controllers, not its scheduler.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: volcano-job
  annotations:
    tutti.dev/min-member: all
spec:
  schedulerName: default-scheduler
  queue: default
  maxRetry: 3
  minAvailable: 3
  tasks:
    - name: master
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: master
              image: busybox
              command: [sleep, "60"]
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: busybox
              command: [sleep, "60"]
              resources: {claims: [{name: gpu}]}
          resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
