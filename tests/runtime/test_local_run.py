"""`tutti run --local`: how it starts, refuses to start, takes over and ends."""

import json
import socket

from tests.support.objects import manifest
from tests.support.operator import Operator
from tests.support.waiting import eventually
from tutti.cluster.lease import LEASE_NAME
from tutti.model.resources import CRDS, LEASES, MUTATING_WEBHOOKS, QUEUES, VALIDATING_WEBHOOKS
from tutti.runtime.webhooks.readiness import webhook_problem
from tutti.sandbox.processes import free_ports


async def refusal(plane, *flags):
    (port,) = free_ports(1)
    result = await plane.tutti("run", "--metrics-port", str(port), *flags)
    assert result.returncode == 2, result.stderr
    (line,) = result.stderr.splitlines()
    return line


async def test_what_prevents_a_start_is_said_in_one_line(plane, tmp_path):
    assert "cannot use the kubeconfig" in await refusal(plane, "--local", "--kubeconfig", tmp_path / "none")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = await refusal(plane, "--local", "--metrics-port", str(taken.getsockname()[1]))
    assert "--metrics-port" in line and "already in use" in line

    assert "pass --local" in await refusal(plane, "--webhook-port", str(free_ports(1)[0]))
    await plane.apply(manifest(MUTATING_WEBHOOKS.api_version, MUTATING_WEBHOOKS.kind, "tutti"))
    assert "Tutti is installed in this cluster" in await refusal(plane, "--local")


async def test_a_missing_crd_is_named(plane):
    path = CRDS.path(name=f"{QUEUES.plural}.{QUEUES.group}")
    stored = await plane.client.get(path)
    await plane.client.delete(path)

    async def gone():
        return not await plane.client.get(path)

    await eventually(gone)
    try:
        assert "queues.tutti.dev is missing" in await refusal(plane, "--local")
    finally:
        await plane.apply(
            manifest(CRDS.api_version, CRDS.kind, stored["metadata"]["name"], spec=stored["spec"])
        )


async def test_a_run_takes_over_at_once_and_only_the_last_removes_the_webhooks(plane):
    first, second = (Operator(plane.sandbox.workspace, plane.sandbox.kubeconfig, name) for name in "ab")

    async def lease():
        return (await plane.client.get(LEASES.path("kube-system", LEASE_NAME)))["spec"]

    try:
        await first.start()
        assert await webhook_problem(plane.client, plane.namespace) == ""
        earlier = await lease()
        await second.start()
        assert (await lease())["holderIdentity"] not in ("", earlier["holderIdentity"])

        assert await first.stop() == 0
        assert await webhook_problem(plane.client, plane.namespace) == ""
        assert await second.stop() == 0
    finally:
        first.kill()
        second.kill()

    assert not (await lease()).get("holderIdentity")
    for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
        assert not await plane.client.items(kind)
    lines = [json.loads(line) for line in second.log().splitlines()]
    assert {"starting", "leading", "stopping"} <= {line["event"] for line in lines}
    assert [line for line in lines if line["level"] != "info"] == []
