"""Observe mode: a replica that watches and reports, with no webhook and no write to anything of a user's.

`informers` follows every workload of a known kind, where the operator follows those that opted in. `tutti
scan` lists the same kinds once. `loop` hands the changes to `policy.observing` on a worker thread, and its
findings to the metrics and to `history`. `replica` is the process, with its probes and its Lease.
"""
