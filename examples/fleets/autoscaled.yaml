version: 1
pools:
  - name: h100
    nodes: 0
    gpus: {model: H100, count: 4}
    autoscaling:
      minNodes: 0
      maxNodes: 6
      delay: 10s
      driverDelay: 5s
      scaleDownAfter: 1m
