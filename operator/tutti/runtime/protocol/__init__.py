"""The admission protocol: make kube-scheduler do what the planner decided, while other pods compete.

`admit` takes one placement through four steps. The pods stay gated until the last.

1. Hold (`holds`): allocate and reserve each claim, then nominate each pod to its node.
2. Settle (`settling`): wait until the watch shows the holds, and have the planner check the fit again.
3. Commit: store the placement's ID in the PodGroup's status, under a version precondition.
4. Ungate (`ungate`): pin each pod to its node and lift its gate, in one patch.

A failure before the commit undoes the holds, and nothing has started. The process may be killed at any write:
the next leader's planner finds holds without a commit and has them undone, or holds with one and has them
carried through. Whether to commit, retry or repair is decided in `policy.planner`; this package only writes,
and reports each ending as an event.

`fence` is a webhook that refuses a device allocation which conflicts with a stored or held one. `overlaps`
repairs a device that got into two claims while the fence failed open.

Two things are cached. `Fence.state` has each claim's stored, held and just permitted allocations; the watch
or the API server's request timeout ends a permitted one. The proof that the fence is reachable lasts five
seconds.

The counterpart in Kubernetes is kube-scheduler's binding cycle: hold is Reserve and PreBind, settle is
Permit, and undoing is Unreserve. The binding itself is left to kube-scheduler.
"""
