"""What installing and removing Tutti need. The chart's generator and the commands use it.

`permissions` is the one list of the operator's RBAC rules, as kubebuilder's RBAC markers are for a Go
operator. The chart's roles are generated from it, and `tutti doctor` checks it against the cluster. The right
to read a kind follows from its informer, and the rights on a workload kind from its adapter.

`uninstall` is `tutti uninstall`, which the chart runs before it is deleted. Each step is safe to repeat:

1. Delete the placeholder claims, or stop if one still guards a device that is in use.
2. Scale the operator to zero and take its Lease, so that no leader acts in between.
3. Delete the webhook configurations, and wait until the API server has unloaded them.
4. Undo the holds of gated pods and ungate the pods, until two lists in a row show none.
5. Resume the workloads that Tutti had stopped.

Nothing is cached: each step reads the API server. A new API call of the operator needs a rule in
`permissions.cluster_rules`, and anything new that Tutti leaves on users' objects needs a step in `uninstall`.
"""
