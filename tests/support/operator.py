"""The operator under test, as a real subprocess."""

import signal
from pathlib import Path

import yaml

from tests.support.objects import cluster_role
from tutti.cluster.workloads.adapter import rule
from tutti.model.resources import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from tutti.runtime.install.permissions import namespace_rules
from tutti.sandbox.local_operator import LocalOperator

HOME = "tutti-system"
MANIFESTS = Path(__file__).parents[2] / "deploy/tutti.yaml"


async def operator_kubeconfig(sandbox):
    """The chart's ServiceAccount, roles and admission policies, so that a missing permission fails a test.

    Called once for each control plane.
    """
    rendered = yaml.load_all(MANIFESTS.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    wanted = ("Namespace", "ServiceAccount", "Role", "Policy", "Binding")
    await sandbox.apply(*(each for each in rendered if each["kind"].endswith(wanted)))
    # A local run registers its own webhooks, and keeps its Lease elsewhere.
    local = [rule(kind, "create", "update", "delete") for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)]
    account = {"kind": "ServiceAccount", "name": "tutti", "namespace": HOME}
    await sandbox.apply(*cluster_role("local-run", account, [*local, *namespace_rules()]))
    return await sandbox.service_account_kubeconfig(HOME, "tutti")


class Operator(LocalOperator):
    """Adds to `start`, `stop`, `kill`, `ready`, `metric` and `url` what only tests need."""

    ordinary = True
    """False if this run has flags or was frozen: the next test then gets a new one."""
    _log_start = 0

    async def start(self, *flags, env=None, wait=True):
        self.ordinary = not flags and not env
        # One operator serves many tests, whose retries must not queue behind one another.
        await super().start("--restarts-per-minute=1000", *flags, env=env, wait=wait)

    async def restart(self, *flags, env=None):
        """SIGKILL, then start again."""
        await self.start(*flags, env=env)

    def freeze(self):
        self.ordinary = False
        self.send(signal.SIGSTOP)

    def thaw(self):
        self.send(signal.SIGCONT)

    def log(self):
        """What all its runs have written since this test began."""
        written = self.log_path.read_bytes() if self.log_path.exists() else b""
        return written[self._log_start :].decode(errors="replace")

    def forget_log(self):
        self._log_start = self.log_path.stat().st_size if self.log_path.exists() else 0

    async def uninstall(self, client):
        """Kill it and remove its webhooks, which would refuse gangs' pods while it is down."""
        self.kill()
        for resource in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
            for item in await client.items(resource):
                await client.delete(resource.path(None, item["metadata"]["name"]))
