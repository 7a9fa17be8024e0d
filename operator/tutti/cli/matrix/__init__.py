"""One job under four conditions, on plain Kubernetes and with Tutti: `tutti demo` and `doctor --matrix`.

The experiment uses only the Kubernetes API, so it runs on any cluster, like a conformance test. `bench` lets
the scheduler find a few free devices, confines its Jobs (from `manifests`) to those, and follows pods, claims
and PodGroups by watches, which keep its only cache current. `cases` submits the job under each condition,
once plain and once as a gang, and judges what was bound and held. `stall` adds a worker that never starts,
which only the sandbox can arrange. `view` prints the outcome.
"""
