# Each night's Job is a gang. The annotations go on the Job's template.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: cronjob
spec:
  schedule: 0 2 * * *
  jobTemplate:
    metadata:
      annotations:
        tutti.dev/min-member: all
    spec:
      completions: 2
      parallelism: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: busybox
              command: [sleep, "60"]
              resources: {claims: [{name: gpu}]}
          resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
