# Sixteen H100s behind a DRA driver, in two racks.
version: 1
pools:
  - name: h100
    nodes: 4
    nodesPerRack: 2
    gpus: {model: H100, count: 4}
