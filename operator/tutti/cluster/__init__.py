"""All I/O with Kubernetes. This package decides nothing, and imports only the model.

**Connecting.** `credentials` reads the kubeconfig and signs every request, Kopf's too. It renews a credential
from one of the `credential_sources`. The counterpart is client-go's transport.

**Reading.** An `Informer` keeps one kind current: it lists, then watches from the list's resourceVersion,
and parses each object into a frozen value. Listeners get the old and the new value, and only if the two
differ, so a change to a field that Tutti does not read costs no more work. `Informers` holds one for each
kind. The counterparts are client-go's reflector, store and shared informer factory.

An informer's store is the cache here. A watch event replaces an entry if its version is higher. `observe`
enters the answer to a write at once, so that the writer does not act on what it has replaced; the UIDs of
recent deletions are remembered, so that a late answer revives nothing. A watch that ends is resumed. One that
has expired causes a new list, which drops whatever is gone, and a list older than the store (a restored
etcd) resets all versions. While a watch is down the store is stale: check `Informers.current` before
concluding anything from an absence.

**Writing.** `client` sends raw JSON, and asks `may_write` before each write, which is how `lease` (the
counterpart of client-go's leader election) silences a deposed leader. `owners` stops and resumes the
workloads that make a gang's pods. `claim_bytes` updates a claim without respelling its opaque config.
`events` posts Events in the background. `write_throttle` delays the writes that only inform while pods start.

**Other objects.** `workloads` has one adapter for each workload kind, `evidence` keeps the record of an
attempt, and `files` reads the manifests and fleets that users give to commands.
"""
