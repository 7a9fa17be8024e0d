"""The operator's process: it feeds the cluster's state to the policy, and carries out what that decides.

`operator` is one replica. It checks its setup (`startup`), starts the informers and those of the workload
kinds that the cluster serves (`discovery`), serves the probes and the webhooks, runs Kopf, and campaigns for
the Lease. While it leads it runs the `engine`, which hands batches of changes to the planner on a worker
thread and carries out the resulting plan on the event loop. kube-controller-manager has the same shape:
shared informers, leader election, and controllers that run only on the leader.

A package imports only those above it in this list, and import-linter checks that:

- `metrics`: the Prometheus series.
- `webhooks`: the HTTPS server, its certificate, and the webhooks that gate pods and label workloads.
- `writers`: store decisions in status, and apply their effects to pods and workloads.
- `protocol`: admits a gang in the steps hold, settle, commit and ungate, behind the device fence.
- `podgroups`: the controller that derives PodGroups from workloads.
- `provisioning`: makes and deletes the objects of orders for nodes, and reads the answers.
- `install`: the operator's RBAC rules, and `tutti uninstall`.
- `handlers`: what Kopf carries, which is admission and one-object reconciles of Tutti's own kinds.

The informers are the one cache of the cluster. Every replica keeps them; a relist replaces their contents.
All that the engine remembers lasts for one term as leader; the next leader rebuilds it from the informers and
from PodGroup status.

A new decision goes into `tutti.policy`, not here. Work on one of Tutti's own objects that needs no view of
other gangs is a file in `handlers`. A new flag that changes the engine's behaviour is a field of `settings`.
"""
