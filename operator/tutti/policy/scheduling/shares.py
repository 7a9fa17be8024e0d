"""Weighted fair shares of one resource."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from tutti.policy.scheduling.rules import Pool, Terms


def fair_shares(
    queues: Sequence[Terms], resource: str, wanted: Mapping[str, int], sizes: Mapping[Pool, int]
) -> dict[str, int]:
    """Each queue gets its guarantee, then more by weight until it wants no more or its pool is full."""
    caps = {q.name: min(wanted.get(q.name, 0), q.limit.get(resource, wanted.get(q.name, 0))) for q in queues}
    shares = {q.name: Fraction(min(caps[q.name], q.guaranteed.get(resource, 0))) for q in queues}
    pools = {pool: [queue for queue in queues if set(pool) <= set(queue.pool)] for pool in sizes}
    rising = {queue.name: queue.spec.weight for queue in queues if shares[queue.name] < caps[queue.name]}
    while rising:
        # Each bound is the step at which it is reached, and the queues that it then stops.
        bounds = [((caps[name] - shares[name]) / weight, [name]) for name, weight in rising.items()]
        for pool, members in pools.items():
            if inside := [queue.name for queue in members if queue.name in rising]:
                slack = max(Fraction(0), Fraction(sizes[pool]) - sum(shares[queue.name] for queue in members))
                bounds.append((slack / sum(rising[name] for name in inside), inside))
        step, stopped = min(bounds)
        for name, weight in rising.items():
            shares[name] += step * weight
        for name in stopped:
            del rising[name]
    return {name: int(share) for name, share in shares.items()}
