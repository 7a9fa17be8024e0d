"""Tutti against kube-scheduler alone, which is the floor, and against Volcano and Kueue.

Each run gets a new control plane. The machine's own speed drifts, so the systems take turns within a round,
and a ratio is taken between the runs of one round. API requests and CPU time show what the seconds hide.
"""
