# The three teams' 16 H100s and 16 L40S, and a pool of H200s that an autoscaler can grow.
version: 1
pools:
  - {name: h100, nodes: 2, gpus: {model: H100, count: 8, driver: plugin}, labels: {model: h100}}
  - {name: l40s, nodes: 2, gpus: {model: L40S, count: 8, driver: plugin}, labels: {model: l40s}}
  - name: h200
    nodes: 0
    gpus: {model: H200, count: 8, driver: plugin}
    labels: {model: h200}
    autoscaling: {maxNodes: 2, delay: 0, scaleDownAfter: 10m}
