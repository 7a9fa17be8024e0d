"""Other projects' objects, read as gangs: workloads in `kinds`, other schedulers' PodGroups in `foreign`.

An `Adapter` states what is particular to one kind: where its pod templates are, how many pods each makes, how
it is stopped, and when it has ended. The modules beside it do the same work for every kind. Kueue's job
framework is the nearest counterpart.

1. `submission` runs in the webhook. It refuses a workload that cannot run as a gang, and labels its pod
   templates with a workload-id, a gang and a role, by which each pod is later known as a member.
2. `planning` turns the stored object into a `Workload`: its gangs, their roles and their minimums.
3. `delegation` serves kinds whose templates are in a child object. It holds the only cache: each workload's
   raw object, read again when it or its child changes, and dropped with it.
4. `adoption` is the `GroupAdapter`, which does for a foreign PodGroup what steps 1 and 2 do for a workload.
5. `gang_of_one` does what step 2 does for a single pod, in a namespace that gates its GPU pods.

**To add a kind,** write one file in `kinds/` that ends with `ADAPTER = YourKind()`. Subclass `Adapter`, or
`ScalingAdapter` if the kind cannot be suspended. Set `resource`, a `slug` without hyphens and
`template_patterns`, and write `parts`; `kinds/job.py` is a short example. `catalog` finds the file at import,
and the informers, webhooks, RBAC rules, admission policies, commands and sandbox all read the catalog. Then
run `make generate`, and add a row to the table in docs/workloads.md. A kind that only makes
workloads of another kind, as a CronJob does, subclasses `Parent` instead.
"""
