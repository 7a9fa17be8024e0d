"""The Prometheus metrics, all owned by `registry.Metrics`.

Every replica exports its process, build and leadership series. Only the leader exports series about gangs,
so a sum over replicas counts each gang once. These come from stored PodGroups and not from the planner, as
kube-state-metrics derives its series from objects, so they agree with what `kubectl` shows:

- `gauges` reads the PodGroup informer at each scrape. It caches only deleted PodGroups that were cancelled
  for a partial start, each until five minutes after its cancellation, so that a short time to live does not
  hide it from the alert.
- `counters` compares each stored state of a PodGroup with the one before. It caches, for each PodGroup, the
  last state and the GPU time counted so far, until the PodGroup is deleted or the term ends. A new leader
  starts from the states that it finds, so nothing is counted twice. A queue's series start at zero, and are
  dropped an hour after the Queue and its last gang have gone.

A new gauge for each queue is an entry in `gauges._QUEUE_GAUGES`. A new counter of something that status
records goes into `GangCounters`. A count of something that is not stored, such as a refusal by the fence, is
a method of `Metrics`. Each series needs a row in docs/metrics.md.
"""
