"""The operator under test, as a real subprocess."""

import signal

from tutti.model.resources import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from tutti.sandbox.local_operator import LocalOperator


async def operator_kubeconfig(sandbox):
    """The identity under which every test runs the operator. Called once for each control plane."""
    return sandbox.kubeconfig


class Operator(LocalOperator):
    """Adds to `start`, `stop`, `kill`, `ready`, `metric` and `url` what only tests need."""

    ordinary = True
    """False if this run has flags or was frozen: the next test then gets a new one."""
    _log_start = 0

    async def start(self, *flags, env=None, wait=True):
        self.ordinary = not flags and not env
        await super().start(*flags, env=env, wait=wait)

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
