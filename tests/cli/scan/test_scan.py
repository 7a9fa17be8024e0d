"""`tutti scan` and a user's rights, on jobs that the real scheduler has started in part."""

import pytest

from tests.support.commands import invoke, tenant, tutti
from tests.support.objects import dra_nodes, job
from tests.support.observed import VOLCANO_GROUP, volcano_group
from tests.support.waiting import eventually
from tests.support.workloads import installed
from tutti.cluster.workloads.foreign import volcano

AT_ONCE = ("--grace-period", "0s")


async def test_scan_finds_a_partial_start_with_whatever_rights_the_user_has(plane):
    async with installed(plane.sandbox, volcano.ADAPTER.resources):
        await plane.apply(*dra_nodes(1, 6), job("healthy", 2, template="gpu"))
        await eventually(lambda: len(plane.recorder.running("healthy")) == 2)
        train = job("train", 6, template="gpu", pod_annotations={VOLCANO_GROUP: "group"})
        await plane.apply(volcano_group("group", 5), train)
        await eventually(
            lambda: (len(plane.recorder.running("train")), len(plane.recorder.pods("train"))) == (4, 6)
        )

        said = await tutti(plane, "scan", "-A", *AT_ONCE, code=1)
        assert said.row(f"{plane.namespace}/group")[1:6] == [
            "PodGroup.scheduling.volcano.sh",
            "4",
            "of",
            "5",
            "4",
        ]
        assert "kept it waiting, with no GPU held: Only 4 of 5" in said.out and "healthy" not in said.out
        assert not said.err
        data = (await tutti(plane, "scan", "-o", "json")).data
        assert (data["stranded"], [each["gpus"] for each in data["withinGracePeriod"]]) == ([], [4])
        assert data["claimsWithoutRequests"] == [{"namespace": plane.namespace, "name": "group", "pods": 6}]
        assert "No job is stranded" in (await tutti(plane, "scan", "-n", "default", *AT_ONCE)).out
        assert "no namespace typo" in (await tutti(plane, "scan", "-n", "typo", code=2)).err

        reader = await tenant(plane, "list", resources=["*"], groups=["*"])
        said = await tutti(plane, "scan", *AT_ONCE, "-o", "json", kubeconfig=reader, code=1)
        assert [(each["minimum"], each["gpus"], each["decision"]) for each in said.data["stranded"]] == [
            (5, 4, None)
        ]
        assert ["would have decided is left out" in gap for gap in said.data["incomplete"]] == [True]
        assert (
            "scan one namespace with -n" in (await tutti(plane, "scan", "-A", kubeconfig=reader, code=2)).err
        )

        narrow = await tenant(plane, "get", "list", resources=["pods", "jobs"], groups=["", "batch"])
        said = await tutti(plane, "scan", *AT_ONCE, kubeconfig=narrow, code=1)
        assert said.row(f"{plane.namespace}/train")[1:6] == ["Job.batch", "4", "of", "6", "?"]
        assert "GPUs held through DRA are not counted" in said.err and "of the wrong size" in said.err


@pytest.mark.parametrize("command", [["scan"], ["run", "--observe"]])
def test_a_grace_period_without_a_unit_is_refused_with_an_example(command):
    said = invoke(*command, "--grace-period", "10", code=None)
    assert said.code == 2 and "90s, 10m" in said.err


def test_a_grace_period_is_refused_where_it_would_do_nothing():
    assert "is for --observe" in invoke("run", "--grace-period", "1m", code=2).err
