"""Runs a reader's `helm` commands on a sandbox, whose nodes run no containers."""

from contextlib import asynccontextmanager

from tests.support.installation import LOOPBACK, Replica, route_service
from tests.support.operator import HOME
from tests.support.relay import Relay
from tutti.runtime.install.permissions import DEPLOYMENTS
from tutti.runtime.webhooks import registration

# Hooks and the Deployment's pods need a real kubelet, so they are left to `make e2e`.
WITHOUT_PODS = ("--no-hooks", "--set=nodeSelector.no=node")
LISTENING = ("--address", "--webhook-port")


class Release:
    """After each command, one process runs with the Deployment's arguments and ServiceAccount."""

    def __init__(self, sandbox):
        self.sandbox, self.replica = sandbox, None
        self.service = Relay(LOOPBACK, 0, lambda: [(LOOPBACK, self.replica.webhook_port)])

    @classmethod
    @asynccontextmanager
    async def open(cls, sandbox):
        self = cls(sandbox)
        async with self.service:
            try:
                yield self
            finally:
                print(self.replica.log() if self.replica else "")

    async def helm(self, *args):
        """Returns what Helm printed."""
        sandbox = self.sandbox
        if self.replica:
            assert await self.replica.stop() == 0
            # Helm must be able to take back what `route_service` has changed.
            await sandbox.client.delete(f"/api/v1/namespaces/{HOME}/services/tutti")
        args = [each for each in args if each != "--wait"]
        result = await sandbox.run(sandbox.bin / "helm", *args, *WITHOUT_PODS, "--force-conflicts")
        assert result.returncode == 0, result.stderr
        if await registration.home(sandbox.client):
            await route_service(sandbox, self.service.port)
        await self._start_replica()
        return result.stdout

    async def _start_replica(self):
        (deployment,) = await self.sandbox.client.items(DEPLOYMENTS, HOME)
        pod = deployment["spec"]["template"]["spec"]
        account = await self.sandbox.service_account_kubeconfig(HOME, pod["serviceAccountName"])
        _, *flags = pod["containers"][0]["args"]
        self.replica = Replica(self.sandbox.workspace, account, "replica")
        self.replica.launch(*(flag for flag in flags if not flag.startswith(LISTENING)))
        await self.replica.program.wait_until(self.replica.ready)
