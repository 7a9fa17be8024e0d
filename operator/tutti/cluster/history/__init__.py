"""Where history is kept: `store` is the interface, `batches` the default, and `postgres` the alternative.

`reading` is the way in for commands. Whoever may read the whole cluster's HistoryBatches reads them, so
history needs no running operator. Anybody else, and everybody with PostgreSQL, creates a HistoryQuery in a
namespace, and the operator answers in that object. Kubernetes' own RBAC thus decides who reads what. An
aggregated API would do the same, but would block the deletion of namespaces whenever Tutti is down.
"""
