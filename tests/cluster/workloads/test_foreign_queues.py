"""Adoption says when it leaves the cap of another scheduler's queue behind."""

from tests.support.objects import manifest, queue
from tests.support.waiting import eventually
from tests.support.workloads import installed
from tutti.cli.doctor.findings import Level, collect
from tutti.cli.doctor.quotas import quotas
from tutti.cluster.workloads.foreign import kai, volcano
from tutti.model import names

VOLCANO = volcano.ADAPTER.resources[0].api_version


async def test_a_cap_that_does_not_apply_is_in_an_event_and_in_doctor(cluster):
    async def findings(level):
        return sorted(each.text for each in await collect(quotas(cluster.client)) if each.level is level)

    kinds = [volcano.ADAPTER.resources[0], volcano.ADAPTER.queues, kai.ADAPTER.queues]
    async with installed(cluster.sandbox, kinds):
        specs = {
            "root": {"capability": {"cpu": "9999"}},
            "free": {"parent": "root", "capability": {"cpu": "0"}},
            "capped": {"capability": {"nvidia.com/gpu": 2}},
            "child": {"parent": "capped"},
        }
        limits = {"resources": {"gpu": {"limit": 4}, "cpu": {"limit": -1}}}
        await cluster.apply(
            *(manifest(VOLCANO, "Queue", name, spec=spec) for name, spec in specs.items()),
            manifest(kai.ADAPTER.queues.api_version, "Queue", "vision", spec=limits),
        )
        assert [text.partition(", which")[0] for text in await findings(Level.NOTE)] == [
            "The KAI queue vision has a cap (gpu=4)",
            "The Volcano queue capped has a cap (nvidia.com/gpu=2)",
            "The Volcano queue child has a cap through capped (nvidia.com/gpu=2)",
        ]

        await cluster.patch(
            manifest("v1", "Namespace", cluster.namespace), {"metadata": {"labels": {names.ADOPT: "replace"}}}
        )
        await cluster.apply(
            *(manifest(VOLCANO, "PodGroup", q, spec={"queue": q}) for q in ("free", "capped"))
        )

        async def warnings(name):
            return [e["message"] for e in await cluster.events(name) if e["reason"] == "QuotaNotApplied"]

        (message,) = await eventually(lambda: warnings("capped"))
        assert "Tutti has no Queue capped, so they go to default" in message and not await warnings("free")

        await cluster.apply(
            queue("capped", limit={"cpu": "2"}), queue("child"), queue("vision", limit={"gpu": "4"})
        )
        misnamed, unlimited = await findings(Level.WARNING)
        assert misnamed.startswith("Queue vision: gpu matches no resource")
        assert unlimited.endswith("Tutti's Queue child has no limit")
