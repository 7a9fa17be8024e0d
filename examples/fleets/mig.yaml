# MIG both ways: instances made in advance, and GPUs that are divided as claims arrive.
version: 1
pools:
  - name: static
    nodes: 1
    gpus:
      model: A100-40GB
      count: 2
      mig: {mode: static, profiles: [3g.20gb, 2g.10gb, 1g.5gb, 1g.5gb]}
  - name: dynamic
    nodes: 1
    gpus:
      model: H100
      count: 2
      mig: {mode: partitionable}
