"""What a run costs the cluster: requests as the API server counts them, and the programs' CPU time.

Those are the control plane's four and the system's own process. The simulated kubelet is left out.
"""

import asyncio
import os
import time
from collections import Counter
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

REQUESTS, WEBHOOK_CALLS = "apiserver_request_total", "apiserver_admission_webhook_request_total"
READS = ("GET", "LIST")
# An idle control plane renews a few Leases.
RESTING_WRITES_A_SECOND = 3
REST_SECONDS, LONGEST_REST_SECONDS = 1.5, 60


class Costs:
    def __init__(self, sandbox, system):
        self._client = sandbox.client
        self._programs = dict(sandbox.plane.programs) | ({"own": system.program} if system.program else {})

    async def begin(self):
        self._requests = await self._count_requests()
        self._cpu = self._cpu_seconds()

    async def for_each_of(self, pods):
        """The costs since `begin`. Statuses and Events follow the last binding, and are waited for."""
        await self._rest()
        cpu = self._cpu_seconds() - self._cpu
        requests = await self._count_requests() - self._requests
        totals = {
            **{kind: requests[kind] for kind in ("writes", "reads", "webhook_calls")},
            "cpu_ms": 1000 * cpu.total(),
            "api_server_cpu_ms": 1000 * (cpu["kube-apiserver"] + cpu["etcd"]),
            "own_cpu_ms": 1000 * cpu["own"],
        }
        return {name: total / pods for name, total in totals.items()}

    async def _rest(self):
        deadline, earlier = time.monotonic() + LONGEST_REST_SECONDS, 0
        while (revision := await self._revision()) - earlier > RESTING_WRITES_A_SECOND * REST_SECONDS:
            assert time.monotonic() < deadline, "the writes do not end"
            earlier = revision
            await asyncio.sleep(REST_SECONDS)

    async def _revision(self):
        """etcd's revision, which every stored write moves on by one."""
        listing = await self._client.call("GET", "/api/v1/events", params={"limit": "1"})
        return int(listing["metadata"]["resourceVersion"])

    def _cpu_seconds(self):
        def seconds(program):
            fields = Path(f"/proc/{program.process.pid}/stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        return Counter({name: seconds(program) for name, program in self._programs.items()})

    async def _count_requests(self):
        async with self._client.open("GET", "/metrics") as response:
            lines = (await response.text()).splitlines()
        wanted = "\n".join(line for line in lines if line.startswith((REQUESTS, WEBHOOK_CALLS)))
        counts = Counter()
        for sample in (each for family in text_string_to_metric_families(wanted) for each in family.samples):
            if sample.name == WEBHOOK_CALLS:
                counts["webhook_calls"] += sample.value
            elif sample.labels["verb"] != "WATCH":
                counts["reads" if sample.labels["verb"] in READS else "writes"] += sample.value
        return counts
