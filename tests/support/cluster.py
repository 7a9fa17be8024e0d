"""What the `plane` and `cluster` fixtures hand to a test."""

import itertools
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import yaml

from tests.support import wipe
from tests.support.objects import manifest
from tests.support.operator import Operator, operator_kubeconfig
from tests.support.recorder import Recorder
from tests.support.waiting import eventually
from tutti.cluster.client import Client
from tutti.model.resources import EVENTS, POD_GROUPS
from tutti.sandbox.core import Sandbox

ROOT = Path(__file__).parents[2]
_serial = itertools.count(1)


class Cluster:
    """One test's view of a sandbox. Everything defaults to the test's own namespace."""

    def __init__(self, sandbox, operator):
        self.sandbox, self.operator = sandbox, operator
        self.kubelet, self.bin, self.control_plane = sandbox.kubelet, sandbox.bin, sandbox.plane
        self.namespace = self.kubeconfig = self.client = self.recorder = None

    async def new_namespace(self, labels=None):
        """Names are never reused, because an earlier test's namespace may still be terminating."""
        name = f"test-{next(_serial)}"
        account = manifest("v1", "ServiceAccount", "default", namespace=name)
        await self.sandbox.apply(manifest("v1", "Namespace", name, labels=labels), account)
        return name

    async def apply(self, *objects):
        return await self.sandbox.apply(*objects, namespace=self.namespace)

    async def add_fleet(self, fleet):
        await self.sandbox.add_fleet(fleet, namespace=self.namespace)

    async def path(self, body, subresource=""):
        """`body` is any manifest with `apiVersion`, `kind` and a name; so for `get`, `patch` and `delete`."""
        resource, metadata = await self.sandbox.resource(body["apiVersion"], body["kind"]), body["metadata"]
        return resource.path(metadata.get("namespace", self.namespace), metadata["name"], subresource)

    async def get(self, body):
        return await self.client.get(await self.path(body))

    async def patch(self, body, patch, subresource=""):
        return await self.client.patch(await self.path(body, subresource), patch)

    async def delete(self, *bodies):
        for body in bodies:
            await self.client.delete(await self.path(body))

    async def items(self, resource, **params):
        return await self.client.items(resource, self.namespace, **params)

    async def events(self, name):
        """Those about objects of this name."""
        return await self.items(EVENTS, fieldSelector=f"involvedObject.name={name}")

    async def status(self, gang, namespace=None):
        """A PodGroup's status; empty if it has none yet, or does not exist."""
        group = await self.client.get(POD_GROUPS.path(namespace or self.namespace, gang))
        return (group or {}).get("status") or {}

    async def until(self, gang, *, namespace=None, timeout=60, **expected):
        """Wait for fields of a PodGroup's status, as in `until("train", phase="Running")`, and return it."""
        __tracebackhide__ = True

        async def matches():
            status = await self.status(gang, namespace)
            assert {key: status.get(key) for key in expected} == expected, status
            return status

        return await eventually(matches, f"gang {gang} has {expected}", timeout=timeout)

    async def kubectl(self, *args, stdin=""):
        return await self.sandbox.kubectl(*args, stdin=stdin, kubeconfig=self.kubeconfig)

    async def run(self, *argv, stdin="", kubeconfig=None):
        return await self.sandbox.run(*argv, stdin=stdin, kubeconfig=kubeconfig or self.kubeconfig)

    async def tutti(self, *args, stdin="", kubeconfig=None):
        """Run the command as a user would; returns `returncode`, `stdout` and `stderr`."""
        return await self.run(sys.executable, "-m", "tutti", *args, stdin=stdin, kubeconfig=kubeconfig)


class Stage:
    """A control plane with Tutti's CRDs, which tests use one after another."""

    def __init__(self, sandbox, operator):
        self.sandbox, self.operator = sandbox, operator

    @classmethod
    @asynccontextmanager
    async def open(cls, options=None):
        crds = [yaml.safe_load(path.read_text()) for path in sorted((ROOT / "crds").glob("*.yaml"))]
        async with Sandbox(options, crds) as sandbox:
            yield cls(sandbox, Operator(sandbox.workspace, await operator_kubeconfig(sandbox)))

    @asynccontextmanager
    async def test(self, *, operator):
        """A `Cluster` for one test. Afterwards it is wiped, and no device may have been given twice."""
        sandbox = self.sandbox
        self.operator.forget_log()
        if not operator:
            await self.operator.uninstall(sandbox.client)
        elif not (self.operator.running and self.operator.ordinary and await self.operator.ready()):
            await self.operator.start()
        keep = await wipe.existing(sandbox.client)
        cluster = Cluster(sandbox, self.operator)
        cluster.namespace = name = await cluster.new_namespace()
        cluster.kubeconfig = sandbox.plane.write_kubeconfig(f"{name}.kubeconfig", sandbox.plane.admin, name)
        try:
            async with (
                await Client.connect(str(cluster.kubeconfig)) as cluster.client,
                Recorder(cluster.client, sandbox.options.dra) as cluster.recorder,
            ):
                yield cluster
        finally:
            await self._restore(keep)
        assert not cluster.recorder.overlaps, f"a device was given twice: {cluster.recorder.overlaps}"

    async def _restore(self, keep):
        plane = self.sandbox.plane
        self.sandbox.kubelet.reset()
        if not (self.operator.running and self.operator.ordinary):
            self.operator.kill()
        for name, restart in (
            ("kube-apiserver", plane.restart_api_server),
            ("kube-controller-manager", plane.restart_controller_manager),
            ("kube-scheduler", plane.restart_scheduler),
        ):
            if not plane.programs[name].running:
                await restart()
        if not self.operator.running:
            await self.operator.uninstall(self.sandbox.client)
        await wipe.wipe(self.sandbox.client, keep)
