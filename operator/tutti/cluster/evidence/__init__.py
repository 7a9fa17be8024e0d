"""Evidence of an attempt, kept after its pods are gone.

Stopping a gang deletes the pods that show why it failed, and Kubernetes expires their Events. So before a
stop, `collect` reads the pods, claims, devices, nodes and Events into one record, within a time limit, and
lists what it could not read under `gaps`. `redaction` removes environment values and credentials. `store`
compresses the record, halving its heaviest list until it fits, into one immutable ConfigMap for each attempt.

They have no owner, and `expiry` deletes them some days after their PodGroup. Nothing is cached. The
record is a stored format: a change needs a new `FORMAT` and a migration. The nearest counterpart is
`kubectl cluster-info dump`, for one gang.
"""
