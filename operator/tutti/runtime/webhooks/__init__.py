"""The admission webhooks on the path of pods and workloads, and the HTTPS server behind all of Tutti's.

A `hooks.Hook` says when the API server calls a webhook, and a `hooks.Review` answers the call: it returns a
JSON Patch and warnings, or raises `Refusal`. `server` turns reviews into HTTP endpoints, forwards leader-only
ones to the leader, and drains connections at shutdown. `registration` turns hooks into the two webhook
configurations, for the chart and for a local run alike. controller-runtime's webhook package does the same.

`gating` declares the webhooks by which a job becomes a gang. `workloads` validates a workload's annotations
and labels its pod templates, and `pods` adds the scheduling gate to each labelled pod. Every member pod waits
for that call, so these reviews do not go through Kopf. Match conditions keep objects that have not opted in
away from each webhook that fails closed. `readiness` proves with a dry run that the API server calls them.
Where a namespace asks for it, `gpu_pods` labels each other pod that wants a GPU as a gang of one.

The reviews keep no state; they read the informers. The one cache is the certificate in `tls.Tls`.
`certificates` reads its Secret every ten seconds, renews it when a third of its life is left, and serves the
new one only after the API server has had time to load the bundle that trusts both.

A new webhook on another project's kind is a `Hook` in `gating.HOOKS` and its review in `gating.reviews`. One
on Tutti's own kinds is a file in `tutti.runtime.handlers`. `make generate` then rewrites the chart.
"""
