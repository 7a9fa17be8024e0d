version: 1
pools:
  - name: train
    nodes: 2
    cpu: 96
    memory: 1Ti
    pods: 60
    labels: {example.com/tier: gold}
    taints:
      - {key: example.com/train, value: only, effect: NoExecute}
    nodesPerRack: 1
    rackLabel: example.com/rack
    gpus: {model: H100, count: 1, memory: 79Gi, driver: dra}
    nics: 1
    pcieRoots: 1
  - name: divided
    nodes: 1
    gpus:
      model: A100-40GB
      count: 1
      mig: {mode: partitionable, profiles: [4g.20gb]}
  - name: plugin
    nodes: 1
    gpus:
      model: A100-80GB
      count: 2
      driver: plugin
      mig: {mode: static, profiles: [3g.40gb, 1g.10gb]}
