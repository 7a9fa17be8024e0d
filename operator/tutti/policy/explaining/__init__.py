"""Answers for people: why a gang waits, what would let it start, what the cluster has, where the time went.

Nothing here changes a decision. Like the rest of the policy, it does no I/O and is given the time.
"""
