"""Seeded days of a shared cluster: gangs, services and ordinary pods, under quotas and faults.

`script` makes a day's actions. `virtual` plays them against the planner in virtual time, and `real` against
the operator on a control plane. Both report to the same `checks`.
"""
