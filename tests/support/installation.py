"""Tutti as the chart installs it, with the replicas as processes and a relay in the Service's place."""

import signal
import sys
from contextlib import asynccontextmanager

from tests.support.cluster import ROOT
from tests.support.objects import manifest
from tests.support.operator import HOME, Operator
from tests.support.relay import Relay
from tests.support.waiting import eventually
from tutti.cluster.client import STRATEGIC
from tutti.cluster.lease import LEASE_NAME
from tutti.model.resources import LEASES
from tutti.runtime.webhooks import registration
from tutti.sandbox.processes import free_ports, loopback_environment

LOOPBACK = "127.0.0.1"


class Replica(Operator):
    webhook_port = 0

    def launch(self, *more):
        self.port, self.webhook_port = free_ports(2)
        flags = ["--metrics-port", str(self.port), "--webhook-port", str(self.webhook_port)]
        environment = loopback_environment(KUBECONFIG=str(self.kubeconfig))
        command = [sys.executable, "-m", "tutti", "run", *flags, *more]
        self.program = self._workspace.spawn(self.name, *command, env=environment)


class Installation:
    """Takes the operator's place in a `Stage`."""

    ordinary = running = True

    def __init__(self, sandbox, kubeconfig):
        self.sandbox = sandbox
        self.replicas = [Replica(sandbox.workspace, kubeconfig, f"replica-{index}") for index in range(2)]
        self.service = Relay(LOOPBACK, 0, lambda: [(LOOPBACK, each.webhook_port) for each in self.replicas])

    @classmethod
    @asynccontextmanager
    async def open(cls, sandbox):
        # Hooks and the Deployment's pods need a real kubelet, so they are left to `make e2e`.
        await helm(
            sandbox, "install", ROOT / "charts/tutti", "--create-namespace", "--set=nodeSelector.no=node"
        )
        self = cls(sandbox, await sandbox.service_account_kubeconfig(HOME, "tutti"))
        async with self.service:
            await route_service(sandbox, self.service.port)
            yield self

    async def start(self):
        for replica in self.replicas:
            if not replica.running:
                replica.launch()
        for replica in self.replicas:
            await replica.program.wait_until(replica.ready)

    async def ready(self):
        return all([replica.running and await replica.ready() for replica in self.replicas])

    async def roles(self):
        """The leader and the standby."""
        holder = (await self.sandbox.client.get(LEASES.path(HOME, LEASE_NAME)))["spec"]["holderIdentity"]
        return sorted(self.replicas, key=lambda replica: not holder.endswith(f":{replica.webhook_port}"))

    async def route_to_standby(self):
        """Returns the leader and the standby."""
        leader, standby = await self.roles()
        self.replicas = [standby, leader]
        await self.service.hang_up()
        return leader, standby

    async def stop(self):
        for replica in self.replicas:
            replica.send(signal.SIGTERM)
        await eventually(lambda: not any(replica.running for replica in self.replicas))

    def forget_log(self):
        for replica in self.replicas:
            replica.forget_log()

    def log(self):
        return "".join(replica.log() for replica in self.replicas)


async def helm(sandbox, verb, *args):
    result = await sandbox.run(sandbox.bin / "helm", verb, "tutti", *args, "--namespace", HOME, "--no-hooks")
    assert result.returncode == 0, result.stderr


async def route_service(sandbox, port):
    """The API server still checks the certificate against the Service's name."""
    service = manifest("v1", "Service", "tutti", spec={"type": "ExternalName", "externalName": LOOPBACK})
    await sandbox.client.delete(f"/api/v1/namespaces/{HOME}/services/tutti")
    await sandbox.apply(service, namespace=HOME)
    for kind in registration.KINDS:
        path = kind.path(name=registration.NAME)
        hooks = (await sandbox.client.get(path))["webhooks"]
        ports = [{"name": hook["name"], "clientConfig": {"service": {"port": port}}} for hook in hooks]
        await sandbox.client.patch(path, {"webhooks": ports}, STRATEGIC)
