"""Immutable values and the API types: the counterpart of `k8s.io/api`, cut down to what Tutti reads.

Raw Kubernetes JSON becomes a small typed value here, once, in a `from_json`. Nothing in this package does
I/O or reads the clock, and it imports no other part of Tutti.

- Tutti's API: `gang_spec`, `gang_status`, `group` (PodGroup), `queue`, `queue_rules`, `phases`, `annotations`
  and `names`. `queue_tree` puts Queues under their parents, and `local_time` reads their times of day.
  `schema` is their base, `updates` makes changed copies, and `crds` generates the CRDs.
  `reservation` and `node_health` are its kinds about nodes, and `priority_grant` lifts a queue's ceiling.
- Kubernetes' objects: `pods`, `needs` (what a pod asks of a node), `heartbeats`, `nodes`, `namespaces`,
  `priorities`, `volumes`, `csi`, and for DRA `claims` and `devices`. `resources` says where each kind is
  served.
- Derived values: `workload` (any kind of job), `gang` (a PodGroup with its pods) and `placement`.
  `gpu_models` says which model a GPU is, and `ranks` which rank a member has.
- Admission: `pod_defaults` (what the API server adds to a pod), `resource_quotas` (what it charges), and
  `stand_ins` (pods that do not exist yet).
- Shared parts: `raw`, `selectors`, `quantity`, `duration`, `interning`, and `wording` for messages.
  `fleet` is the fleet file format.
- `provisioning` has the orders for nodes.

The only caches are those of parsers, such as `interning`, which gives pods of one template the same `Needs`
object. Each is keyed by its whole input and limited in size, so nothing invalidates it.

To add a field to a PodGroup or a Queue:

1. Declare it in `gang_spec`, `gang_status` or `queue`, with a default, so that stored objects still load. Its
   docstring becomes its description. Limits go in `Field`, and rules across fields in `schema.rules`.
2. For a PodGroup's spec, add its `tutti.dev/` annotation to `annotations._READERS`, so that workloads can set
   it, and to the table of annotations in docs/workloads.md.
3. For a PodGroup's status, set it with `StepContext.set` or `updates.updated`. If it records a decision, list
   it in `policy.lifecycle.summary._decisions`, or it is stored seconds late. If it belongs to one attempt,
   clear it in `policy.lifecycle.endings`.
4. For a column of `kubectl get`, add one in `crds`.
5. Run `make generate`, which rewrites crds/, the chart's copies, deploy/ and docs/api.md.
"""
