"""The demo's experiment on a cluster that is not the demo's own."""

import pytest

from tests.support import objects as make
from tests.support.waiting import eventually
from tutti.cli.common import Problem
from tutti.cli.matrix.bench import Bench
from tutti.cli.matrix.cases import run_matrix, run_side
from tutti.cli.matrix.manifests import JOBS, Setup, selector_of
from tutti.model.resources import CLAIM_TEMPLATES

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


async def test_it_keeps_to_its_devices_in_a_larger_cluster_and_cleans_up(cluster):
    await cluster.apply(*make.dra_nodes(3, 4), make.job("bystander", 3, template="gpu"))
    await eventually(lambda: len(cluster.recorder.running("bystander")) == 3)
    namespace = await cluster.new_namespace(RESTRICTED)

    cases = await run_matrix(cluster.client, Setup(namespace, make.DRIVER, 2, "pause", dwell=0.1), print)

    assert [case.fault for case in cases] == [None] * 4
    assert [(case.plain.running, case.tutti.running) for case in cases] == [(1, 0), (1, 0), (2, 2), (1, 0)]
    assert not cluster.recorder.deleted("bystander")
    assert (
        await cluster.client.items(JOBS, namespace)
        == await cluster.client.items(CLAIM_TEMPLATES, namespace)
        == []
    )


async def test_a_device_that_other_work_takes_voids_the_experiment(plane):
    await plane.apply(*make.dra_nodes(1, 2))
    setup = Setup(await plane.new_namespace(), make.DRIVER, 2, "pause", patience=6, dwell=0.1)
    async with Bench.open(plane.client, setup) as bench:
        await plane.apply(make.job("bystander", 1, template="gpu"))
        await eventually(lambda: plane.recorder.running("bystander"))
        with pytest.raises(Problem, match="other work has taken"):
            await run_side(bench, print, tutti=False)


async def test_it_says_why_it_cannot_begin(plane):
    await plane.apply(*make.dra_nodes(1, 1))
    for device_class, cause in (("absent", "no DeviceClass absent"), (make.DRIVER, "of 2 plain pods")):
        with pytest.raises(Problem, match=cause):
            async with Bench.open(
                plane.client, Setup(plane.namespace, device_class, 2, "pause", patience=0.5)
            ):
                pass
    assert await plane.items(JOBS) == []


def test_devices_are_chosen_by_an_attribute_that_no_other_shares():
    def slices(*serials):
        devices = [
            make.device(f"d{n}", attributes={"x.io/serial": serial}) for n, serial in enumerate(serials)
        ]
        return [make.resource_slice("n", devices, driver="x.io")]

    chosen = {("x.io", "n", "d0"), ("x.io", "n", "d1")}
    assert selector_of(chosen, slices('a"', "b", "c")).endswith('["x.io"]["serial"] in ["a\\"", "b"]')
    assert selector_of(chosen, slices("a", "b", "b")) is None
    assert selector_of(chosen, slices("a", "a")) == 'device.driver == "x.io"'
