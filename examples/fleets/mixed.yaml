# DRA and device-plugin GPUs side by side, with NICs, and a pool without GPUs.
version: 1
pools:
  - name: h100
    nodes: 8
    nodesPerRack: 4
    cpu: 192
    memory: 2Ti
    gpus: {model: H100, count: 8}
    nics: 4 # two GPUs and one NIC under each PCIe root
  - name: a100
    nodes: 4
    cpu: 96
    memory: 1Ti
    gpus: {model: A100-40GB, count: 8, driver: plugin}
    labels:
      example.com/capacity: spot
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
  - name: cpu
    nodes: 2
    cpu: 32
    memory: 128Gi
