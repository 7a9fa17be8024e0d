"""A real Kubernetes control plane on loopback with simulated nodes: for the demo, tests and benchmarks.

`core.Sandbox` is the way in. Entering it does this:

1. `binaries` finds etcd and Kubernetes' programs, fetching them the first time. Only it needs the `sandbox`
   extra, and its folder is the only thing that outlives a sandbox.
2. `processes` makes a temporary folder, with a `janitor` that ends every program and removes the folder even
   if this process is killed. `credentials` makes a certificate authority.
3. `plane` starts etcd, the API server, the controller manager and the scheduler, unmodified.
4. `kubelet` stands in for all nodes. It runs no container: when a pod is bound, it writes the statuses and
   Events (`pod_status`) that a real kubelet would, as the pod's `behaviour` asks.

The kubelet knows pods through `follow`, a list-and-watch cache that survives a restart of the API server.
`autoscaler` grows and shrinks a fleet's pools, by the plans of `scale_up`.
`local_operator` runs Tutti as a further process. The operator never imports this package.

The counterparts are controller-runtime's envtest, which has no scheduler or controllers, and KWOK.
"""
