"""The controller that derives a PodGroup for each gang of a workload. Only the leader runs it.

`controller` is a Kubernetes controller in the usual form, like the one that keeps a Deployment's ReplicaSets.
Informer events enqueue a PodGroup's name. One task for each name compares the stored PodGroup with the gang
that a workload wants under that name, and creates, updates or deletes it, retrying with backoff. The key is
the name and not the workload, because two workloads may want the same name. Before it deletes a PodGroup as
abandoned, or creates one that was just deleted, it reads the workload from the API server.

`adopted` adds what the PodGroups of other schedulers need: a queue and preemptibility for the derived
PodGroup, the status that their controller waits for, and ungating of pods that never get a group.
`unmanaged` finds workloads that no gang would look at, and resumes them or posts a warning.
`quota_refusals` finds the pods that a ResourceQuota refused while gangs held it.

The caches are indexes over the informers: workloads by UID, the gangs wanted under each name, and the gated
pods of each name. Each informer event updates them, and each term rebuilds them. The warnings already posted
about a workload are kept until the workload is deleted.

What a workload kind's gangs are is decided by its adapter, so a new kind is a file in
`tutti.cluster.workloads`, and needs nothing here.
"""
