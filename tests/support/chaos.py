"""A seeded stream of faults, under which a stream of jobs must run to its end."""

import asyncio
import random
import time
from collections import Counter

from tests.support.objects import gang_job
from tests.support.operator import Operator
from tests.support.proxy import failure
from tests.support.traffic import BRIEFLY, Traffic, insisting, machine
from tests.support.waiting import eventually

WATCHED = ("pods", "resourceclaims", "podgroups", "jobs", "nodes")
QUICK_FAULTS = ("drop_watches", "expire_watches", "stall_watch", "fail_reads", "lose_node", "reuse_name")
SLOW_FAULTS = ("kill_operator", "freeze_operator", "fail_over", "restart_api_server", "restart_scheduler")
CODES = (409, 429, 500, 503)


class Chaos:
    def __init__(self, cluster, seed):
        self.cluster, self.rng, self.traffic = cluster, random.Random(seed), Traffic(cluster, seed)
        self.faults = Counter()
        self._request_rng = random.Random(f"{seed}/requests")
        self._rival = Operator(cluster.sandbox.workspace, cluster.operator.kubeconfig, "rival")

    async def run(self, faults):
        """Inject these faults one after another, while jobs arrive and writes fail."""
        await self.traffic.prepare()
        self.cluster.proxy.intercept = self._disturb_write
        done = asyncio.Event()
        arrivals = asyncio.create_task(self.traffic.run(done))
        try:
            for fault in faults:
                await asyncio.sleep(self.rng.uniform(0.3, 1.5))
                await getattr(self, fault)()
                self.faults[fault] += 1
        finally:
            self._rival.kill()
            done.set()
            await arrivals
        self.cluster.proxy.reset()

    async def check(self):
        await self.traffic.check()
        assert "Traceback" not in self.log()

    def log(self):
        return self.cluster.operator.log() + self._rival.log()

    async def _disturb_write(self, write):
        roll = self._request_rng.random()
        if roll < 0.04:
            code = self._request_rng.choice(CODES)
            self.faults[f"HTTP {code}"] += 1
            return failure(code)
        answer = await write.send()
        if roll < 0.06:
            self.faults["lost answer"] += 1
            return failure(504)
        return answer

    async def fail_reads(self):
        """Half of all lists, gets, dry runs and writes to the Lease."""
        self.cluster.proxy.refuse_other = lambda: self._request_rng.choice((None, None, 429, 503))
        await self.expire_watches()
        await asyncio.sleep(self.rng.uniform(0.5, 2))
        self.cluster.proxy.refuse_other = None

    async def drop_watches(self):
        self.cluster.proxy.drop_watches()

    async def expire_watches(self):
        self.cluster.proxy.stalled.update(WATCHED)
        await asyncio.sleep(self.rng.uniform(0.2, 1))
        self.cluster.proxy.drop_watches(expire=True)
        self.cluster.proxy.stalled.clear()

    async def stall_watch(self):
        self.cluster.proxy.stalled.add(self.rng.choice(WATCHED))
        await asyncio.sleep(self.rng.uniform(0.5, 2.5))
        self.cluster.proxy.stalled.clear()

    async def lose_node(self):
        """Its slice or all of it goes, and comes back with a new UID."""
        lost = machine(f"fragile-{self.rng.randrange(2)}")
        await insisting(lambda: self.cluster.delete(*lost[self.rng.randrange(2) :]))
        await asyncio.sleep(self.rng.uniform(0.2, 1))
        await insisting(lambda: self.cluster.apply(*lost))

    async def reuse_name(self):
        made = gang_job("reused", 2, pod_annotations=BRIEFLY, template="gpu", nodeSelector={"pool": "steady"})
        for _ in range(2):
            await insisting(lambda: self.cluster.delete(made))
            await insisting(lambda: self.cluster.apply(made))
            # The Job controller stalls for minutes if a name is reused before it has seen the pods it made.
            await self.cluster.kubectl(
                "wait", "--for=jsonpath={.status.startTime}", "job/reused", "--timeout=2m"
            )
            await asyncio.sleep(self.rng.uniform(0.3, 0.6))

    async def kill_operator(self):
        await self.cluster.operator.start()

    async def freeze_operator(self):
        """For longer than its Lease, so that it wakes up deposed."""
        self.cluster.operator.freeze()
        await asyncio.sleep(11)
        self.cluster.operator.thaw()

    async def fail_over(self):
        """A rival takes over from the frozen leader, which wakes up, and succeeds it when it is killed."""
        operator = self.cluster.operator
        operator.freeze()
        await self._rival.start()
        await asyncio.sleep(self.rng.uniform(0.5, 2))
        operator.thaw()
        await asyncio.sleep(self.rng.uniform(2, 4))
        self._rival.kill()
        await eventually(operator.ready, timeout=120)

    async def restart_api_server(self):
        await self.cluster.control_plane.restart_api_server()

    async def restart_scheduler(self):
        await self.cluster.control_plane.restart_scheduler()


def for_a_while(rng, seconds):
    """Faults of every kind, again and again, in a seeded order."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        kinds = [*QUICK_FAULTS * 3, *SLOW_FAULTS, "kill_operator"]
        rng.shuffle(kinds)
        yield from kinds
