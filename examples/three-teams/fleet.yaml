# 16 H100s and 16 L40S, offered by the device plugin.
version: 1
pools:
  - {name: h100, nodes: 2, gpus: {model: H100, count: 8, driver: plugin}, labels: {model: h100}}
  - {name: l40s, nodes: 2, gpus: {model: L40S, count: 8, driver: plugin}, labels: {model: l40s}}
