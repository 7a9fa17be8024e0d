# The research department owns the H100s. It takes no gangs itself.
apiVersion: tutti.dev/v1alpha1
kind: Queue
metadata: {name: research}
spec:
  flavors:
    - {name: h100, nodeSelector: {model: h100}, guaranteed: {nvidia.com/gpu: 16}}
  limit: {nvidia.com/gpu: 20}
---
apiVersion: tutti.dev/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  parent: research
  namespaceSelector: {}
  flavors:
    - {name: h100, nodeSelector: {model: h100}, guaranteed: {nvidia.com/gpu: 8}}
  noticeSeconds: 3 # Short for the example. Allow the time that a checkpoint takes.
---
apiVersion: tutti.dev/v1alpha1
kind: Queue
metadata: {name: speech}
spec:
  parent: research
  namespaceSelector: {}
  flavors:
    - {name: h100, nodeSelector: {model: h100}, guaranteed: {nvidia.com/gpu: 8}}
  minRuntime: 30m
---
apiVersion: tutti.dev/v1alpha1
kind: Queue
metadata: {name: product}
spec:
  namespaceSelector: {}
  flavors:
    - {name: l40s, nodeSelector: {model: l40s}, guaranteed: {nvidia.com/gpu: 8}}
  borrowingWindows:
    - {from: "22:00", to: "06:00", timeZone: Europe/Berlin}
  budget: {gpuHours: 5000, period: Month, timeZone: Europe/Berlin}
