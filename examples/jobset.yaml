# A download, and after it two Jobs of two workers each. Nothing starts until the workers fit.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: jobset
  annotations:
    tutti.dev/min-member: all
spec:
  replicatedJobs:
    - name: download
      template:
        spec:
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: download
                  image: busybox
                  command: [sleep, "5"]
    - name: worker
      replicas: 2
      dependsOn: [{name: download, status: Complete}]
      template:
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
