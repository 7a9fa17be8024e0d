"""Explains, counts and rechecks. Nothing here chooses a placement or changes what counts as used.

- `no_fit` words a refusal, as kube-scheduler's FitError does. It solves the problem again for an idle
  cluster, to tell "not now" from "never", and gives the most basic cause: a broken selector, no such node or
  device, too little in total, a filter without which the gang would fit, and last fragmentation.
- `funnel` counts the nodes and devices that each filter removes, for `tutti explain`, and lists the pods that
  are in a gang's way, for preemption.
- `free_devices` says on which nodes a gang lacks no device, so that preempting other pods could help there.
- `verify` rechecks an assumed placement before it is committed: every filter on the chosen nodes, then each
  held device, then the constraints across nodes. It also finds the pending pods that could upset a placement.
- `topology` rechecks the required domain and the segments.
- `nominees` says which nominations would make kube-scheduler refuse a member.
- `accounting` says what pods and nodes amount to, in a quota's terms and in GPUs.
- `pools` keeps those totals for each queue's pool.
- `inventory` lists every GPU, with its state and its holders.

Figures by node are cached through `NodeFit.per_node`, and so are redone for the nodes that changed. Only
`pools` keeps anything else.

A new filter needs no change here. Its own `describe`, `cause` and `failure` supply the words.
"""
