"""Gangs of four or five roles that are known to fit 32 unlike nodes, with almost nothing to spare."""

import random

from tests.fit.bench import Bench, pods
from tests.support import objects as make
from tutti.fit.demand import Demand


def tight_gang(seed, tries=1):
    """Each node is filled at random until no pod fits. Of so many `tries`, the fullest load is kept."""
    rng = random.Random(seed)
    roles = [
        (rng.randint(2, 24), rng.randint(8, 160), rng.choice([0, 1, 1, 2, 4]))
        for _ in range(rng.choice([4, 5]))
    ]

    def filled(size):
        free, load = size, []
        while fitting := [role for role in roles if all(a <= b for a, b in zip(role, free, strict=True))]:
            load.append(rng.choice(fitting))
            free = [left - taken for left, taken in zip(free, load[-1], strict=True)]
        return sum(left / whole for left, whole in zip(free, size, strict=True)), load

    nodes, gang = [], []
    for number in range(32):
        cpu, memory, gpus = size = (rng.randint(40, 96), rng.randint(300, 900), 8)
        nodes.append(make.node(f"n{number}", cpu=cpu, memory=f"{memory}Gi", gpus=gpus))
        gang += min((filled(size) for _ in range(tries)), key=lambda each: each[0])[1]
    members = tuple(
        pod
        for number, (cpu, memory, gpus) in enumerate(roles)
        for pod in pods(
            gang.count((cpu, memory, gpus)), f"r{number}", cpu=cpu, memory=f"{memory}Gi", gpus=gpus
        )
    )
    return Bench(*nodes), Demand(members, len(members))
