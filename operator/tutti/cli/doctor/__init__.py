"""`tutti doctor`: checks of a cluster and of Tutti's installation in it, each finding with its fix.

A check is a function that gives `Finding`s. Those in `surroundings` look at Kubernetes, device drivers and
other schedulers; those in `installation` at Tutti's CRDs, replicas, webhooks and rights; `quotas` at queues.
`checkup` lists and runs them, so a new check goes in that list. A check that the user's rights cut short
neither passes nor fails. The counterpart is kubeadm's preflight checks.

The checks only read, or write as a dry run, and cache nothing. Only `trial`, for `--matrix`, creates objects.
"""
