"""Races between a gang that needs every GPU of its nodes and one foreign pod that wants one of them."""

import asyncio
import random
import time
from dataclasses import dataclass, field

from tests.support.objects import claim_template, device_class, gang_job, node, pod, resource_slice
from tests.support.waiting import eventually

SIZE = 4


@dataclass
class Tally:
    gang_won: int = 0
    pod_won: int = 0
    repairs: list = field(default_factory=list)
    """For each partial start, the seconds from noticing it until no member was bound."""

    def __str__(self):
        worst = f", repaired within {max(self.repairs):.1f} s" if self.repairs else ""
        return (
            f"gang first {self.gang_won}, pod first {self.pod_won}, partial starts {len(self.repairs)}{worst}"
        )


async def run_races(cluster, races, *, lanes, seed, **rival):
    """Lanes race side by side on nodes of their own, half for DRA devices and half for plugin GPUs."""
    tally, numbers = Tally(), iter(range(races))
    await cluster.apply(device_class(), claim_template())

    async def lane(number):
        dra, rng, delay = number % 2 == 0, random.Random(f"{seed}/{number}"), 0.1
        for name in (f"lane-{number}-a", f"lane-{number}-b"):
            await cluster.apply(node(name, gpus=0 if dra else SIZE // 2, labels={"lane": str(number)}))
            await cluster.apply(*([resource_slice(name, SIZE // 2)] if dra else []))
        wants = {"nodeSelector": {"lane": str(number)}, **({"template": "gpu"} if dra else {"gpus": 1})}
        for race in numbers:
            gang_won = await _race(cluster, race, wants, rival, rng.uniform(0, 2 * delay), tally)
            # Home in on the moment at which the outcome is open.
            delay *= 0.8 if gang_won else 1.25

    await asyncio.gather(*(lane(number) for number in range(lanes)))
    return tally


async def _race(cluster, number, wants, rival, delay, tally):
    recorder, name, other = cluster.recorder, f"gang-{number}", f"rival-{number}"
    gang, intruder = gang_job(name, SIZE, **wants), pod(other, **wants, **rival)
    await cluster.apply(gang)
    await asyncio.sleep(delay)
    await cluster.apply(intruder)

    async def decided():
        if not recorder.bound(other):
            return len(recorder.bound(name)) == SIZE
        return (
            recorder.ever_bound(name) or (await cluster.status(name)).get("reason") == "InsufficientCapacity"
        )

    await eventually(decided, timeout=120)
    gang_won = not recorder.bound(other)
    if gang_won:
        tally.gang_won += 1
    elif recorder.ever_bound(name):
        noticed = time.monotonic()
        await cluster.until(name, reason="Backoff")
        assert not recorder.bound(name)
        tally.repairs.append(time.monotonic() - noticed)
    else:
        tally.pod_won += 1
    await cluster.delete(*((intruder, gang) if gang_won else (gang,)))
    await eventually(lambda: not recorder.pods(name), timeout=120)
    await cluster.delete(intruder)

    def devices_are_free():
        held = (claim["metadata"]["name"] for claim in recorder.claims() if claim.get("status"))
        return not any(claim.startswith((f"{name}-", f"{other}-")) for claim in held)

    await eventually(devices_are_free, timeout=120)
    return gang_won
