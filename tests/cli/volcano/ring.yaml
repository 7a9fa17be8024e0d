# An MPI job with its queue.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  weight: 3
  reclaimable: false
  capability:
    cpu: 200
    nvidia.com/gpu: 16
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: ring
  labels:
    team: vision
spec:
  schedulerName: volcano
  queue: research
  maxRetry: 2
  ttlSecondsAfterFinished: 3600
  plugins:
    env: []
    svc: []
    ssh: []
  policies:
    - event: PodEvicted
      action: RestartJob
    - exitCode: 42
      action: RestartJob
    - exitCode: 43
      action: RestartJob
    - event: PodFailed
      action: TerminateJob
  tasks:
    - name: launcher
      replicas: 1
      dependsOn:
        name: [ring-worker]
      policies:
        - event: TaskCompleted
          action: CompleteJob
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: main
              image: trainer
              command: [/bin/sh, -c, mpirun --hostfile /etc/volcano/ring_worker.host train]
    - name: ring-worker
      replicas: 3
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: trainer
              env:
                - {name: CONFIRM, value: "y"}
                - {name: RATE, value: "1e3"}
              resources:
                limits:
                  nvidia.com/gpu: 1
