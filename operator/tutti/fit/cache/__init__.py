"""What is in the cluster, observed and assumed: the counterpart of kube-scheduler's cache and its listers.

`Simulator.update` passes pods and ResourceClaims to `assumed.AssumeCache`. A pod can be known several times:
as stored, in a placement that is being committed, and by a nomination. The AssumeCache picks the version that
counts and writes it to `nodes.NodeCache`, which has a `NodeInfo` for each node. Pods can be hidden for a
while, to ask what would fit without them. `volumes.VolumeCache` has storage, and `state.ClusterState` gathers
all of these for the filters.

What is derived, and what invalidates it:

- `NodeCache.changes` logs each node whose object, pods, devices or volumes changed, and `hardware_changes`
  those changes that matter in an idle cluster. Cached results are redone for logged nodes alone.
- A node's devices are listed again when its labels or slices change, and their usage when an allocation does.
  That is done as the objects arrive, unless a pool has many slices or spans nodes.
- Pods are indexed by a label once a gated pod's rules, or a question, select by it.
- Nodes by label are indexed on demand, and dropped when a node comes, goes or is relabelled.
- The volumes that a claim could bind to are kept until any PersistentVolume changes.
- `AssumeCache.room_version` rises when a refusal might have become a fit, and `taken_version` for the
  reverse. The scheduling cycle reads them to skip gangs whose answer cannot have changed.

A filter that reads a new kind of object stores it in `ClusterState`, and calls `NodeCache.invalidate` for the
nodes that a change concerns, as `ClusterState.update_storage` does.
"""
