"""Dynamic Resource Allocation (DRA): which devices serve which claims.

The counterpart is kube-scheduler's structured allocator (`k8s.io/dynamic-resource-allocation/structured`).
That allocates one pod's claims at a time. This package allocates the claims of all a gang's pods on a node
together, so that one pod never takes the only device that another can use.

1. `allocations` records the ResourceSlices, pool by pool, and which claim has which device.
   `taint_rules` adds the taints of DeviceTaintRules.
2. `node_devices` numbers the devices that a node can reach, so that a set of them is a bit mask. Nodes with
   the same hardware share one `Layout`, and with it most of the work below.
3. `claims` joins each request with its DeviceClass, and finds the mask of devices that it selects. `cel`
   evaluates the selectors, after `cel_source` has rewritten them for `cel_library` and `cel_cost` has bounded
   their cost.
4. `counting` bounds how often a node can serve some claims. For most claims the bound is exact.
5. `allocator` chooses devices by backtracking, most constrained claim first. It prunes by counting, and of
   interchangeable devices (`symmetry`) it tries only one. Its steps are charged to the caller's `Budget`.
   Where the scheduler could end in an error, it keeps the scheduler's order and ends there too.

Caches, and what invalidates each:

- A `Pool` is built on first use, and dropped when one of its slices, a taint rule that covers it, or the
  version of Kubernetes changes.
- A `NodeDevices` and its `DeviceUsage` are immutable. `fit.cache` keeps them, and replaces them when a slice,
  the node or an allocation changes.
- A `Layout` is interned by value, so it is never stale. Neither are the selector matches, attribute values
  and partition counts kept on it. Matches of a selector that can tell two devices of one model apart, as by
  UUID, are kept on the `NodeDevices` instead.
- Resolved claims are kept by spec, and dropped when any DeviceClass changes.
- Compiled selectors are kept by their text, and their results by `DeviceKind`; neither can go stale.

The caches of matches, counts, resolved claims and selectors also have a size limit.
"""
