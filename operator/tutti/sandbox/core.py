"""The sandbox as its users see it: a cluster to put objects in."""

import asyncio
import itertools
import subprocess
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Self

from tutti.cluster.client import ApiError, Client
from tutti.model.declared_features import FEATURES
from tutti.model.fleet import Fleet, fleet_objects
from tutti.model.fleet.slices import shaped_for
from tutti.model.raw import Json, Resource
from tutti.model.resources import CRDS, NODES
from tutti.model.version import KubernetesVersion
from tutti.sandbox.binaries import find_or_fetch
from tutti.sandbox.errors import SandboxError
from tutti.sandbox.kubelet import Kubelet
from tutti.sandbox.plane import ControlPlane, Options
from tutti.sandbox.processes import Workspace, loopback_environment

SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts")
TOKEN_SECONDS = 24 * 3600


class Sandbox:
    """`async with Sandbox() as sandbox:` gives an empty cluster; leaving the block removes all of it."""

    bin: Path
    """The folder with kubectl and the other programs."""
    workspace: Workspace
    plane: ControlPlane
    kubeconfig: Path
    """An administrator's kubeconfig."""
    client: Client
    kubelet: Kubelet
    version: KubernetesVersion

    def __init__(self, options: Options | None = None, crds: Sequence[Json] = ()) -> None:
        """`crds` are installed before the controllers start, so that garbage collection knows them."""
        self.options, self._crds = options or Options(), crds
        self._kinds: dict[tuple[str, str], Resource] = {}
        self._serial = itertools.count(1)

    async def __aenter__(self) -> Self:
        self.bin = await find_or_fetch()
        async with AsyncExitStack() as stack:
            self.workspace = Workspace()
            stack.callback(self.workspace.close)
            self.plane = ControlPlane(self.workspace, self.bin, self.options)
            await self.plane.start_api()
            self.kubeconfig = self.plane.write_kubeconfig("kubeconfig", self.plane.admin)
            self.client = await stack.enter_async_context(await Client.connect(str(self.kubeconfig)))
            if not (version := KubernetesVersion.from_json(await self.client.call("GET", "/version"))):
                raise SandboxError("the API server does not say which version of Kubernetes it is")
            self.version = version
            await self.plane.adapt_to(version)
            await self.apply(*self._crds)
            await self.plane.restart_controller_manager()
            await self.plane.restart_scheduler()
            await self.plane.programs["kube-controller-manager"].wait_until(
                lambda: self.client.get(SERVICE_ACCOUNTS.path("default", "default"))
            )
            self.kubelet = Kubelet(
                await stack.enter_async_context(await Client.connect(str(self.kubeconfig)))
            )
            stack.push_async_callback(_cancel, asyncio.create_task(self.kubelet.run()))
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cleanup.aclose()

    async def apply(self, *objects: Json, namespace: str = "default") -> list[Json]:
        """Create or update objects of any kind, and return them as stored.

        Neighbours of one kind go at the same time; otherwise the order is kept. Slices with counter sets
        get the shape of this version of Kubernetes, so give all the slices of a pool in one call.
        """
        stored: list[Json] = []
        for kind, batch in itertools.groupby(
            shaped_for(self.version, objects), lambda each: (each["apiVersion"], each["kind"])
        ):
            resource = await self.resource(*kind)
            stored += await asyncio.gather(*(self._put(resource, each, namespace) for each in batch))
        return stored

    async def add_fleet(self, fleet: Fleet, namespace: str = "default") -> None:
        """Add a fleet's nodes and devices, and put its claim templates in `namespace`."""
        gates, by_default = self.options.feature_gates, self.version.minor >= 36
        if missing := [gate for gate in fleet.feature_gates if not gates.get(gate, by_default)]:
            raise SandboxError(f"this fleet needs the feature gate {', '.join(missing)}")
        await self.apply(*fleet_objects(fleet, namespace, self.node_features))

    @property
    def node_features(self) -> Sequence[str]:
        """What simulated nodes declare."""
        return FEATURES if self.version.has_declared_features else ()

    async def resource(self, api_version: str, kind: str) -> Resource:
        """Where the API server keeps a kind. Waits a little for one whose CRD is new."""
        for _ in range(100):
            if known := self._kinds.get((api_version, kind)):
                return known
            served = await self.client.get(Resource(api_version, kind, "").root) or {}
            for each in served.get("resources") or ():
                if "/" not in each["name"]:
                    resource = Resource(api_version, each["kind"], each["name"], each["namespaced"])
                    self._kinds[api_version, each["kind"]] = resource
            if (api_version, kind) not in self._kinds:
                await asyncio.sleep(0.1)
        raise SandboxError(f"the cluster has no kind {kind} in {api_version}")

    async def _put(self, resource: Resource, body: Json, namespace: str) -> Json:
        if resource.namespaced:
            body = {**body, "metadata": {"namespace": namespace, **body["metadata"]}}
        try:
            stored = await self.client.create(resource, body)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            stored = await self.client.apply(resource, body)
            if resource == NODES and "status" in body:
                path = NODES.path(None, body["metadata"]["name"], "status")
                stored = await self.client.patch(path, {"status": body["status"]})
        if resource == CRDS:
            path = CRDS.path(None, body["metadata"]["name"])
            await self.plane.programs["kube-apiserver"].wait_until(lambda: self._established(path))
        return stored

    async def _established(self, path: str) -> bool:
        conditions = (await self.client.call("GET", path)).get("status", {}).get("conditions") or ()
        return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)

    async def run(
        self, *argv: str | Path, stdin: str = "", kubeconfig: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run a command to its end with `$KUBECONFIG` set, while the kubelet goes on working."""
        environment = loopback_environment(
            KUBECONFIG=str(kubeconfig or self.kubeconfig),
            KUBECACHEDIR=str(self.workspace.folder / "kubectl-cache"),
        )
        pipe = subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *argv, stdin=pipe, stdout=pipe, stderr=pipe, env=environment
        )
        try:
            out, err = await process.communicate(stdin.encode())
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                process.kill()
            raise
        return subprocess.CompletedProcess(argv, await process.wait(), out.decode(), err.decode())

    async def kubectl(self, *args: str | Path, stdin: str = "", kubeconfig: Path | None = None) -> str:
        """kubectl's output. Raises SandboxError with its complaint if it fails."""
        result = await self.run(self.bin / "kubectl", *args, stdin=stdin, kubeconfig=kubeconfig)
        if result.returncode:
            raise SandboxError(f"kubectl {' '.join(map(str, args))}: {result.stderr.strip()}")
        return result.stdout

    def user_kubeconfig(self, name: str, groups: Sequence[str] = (), namespace: str = "default") -> Path:
        """A kubeconfig for a user who has only the rights that RBAC objects give."""
        return self._kubeconfig(self.plane.authority.user(name, groups), namespace)

    async def service_account_kubeconfig(self, namespace: str, name: str, pod: Json | None = None) -> Path:
        """A kubeconfig for an existing ServiceAccount. With `pod`, the token is bound to that pod."""
        spec: Json = {"expirationSeconds": TOKEN_SECONDS}
        if pod:
            bound = {key: pod["metadata"][key] for key in ("name", "uid")}
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", **bound}
        issued = await self.client.call(
            "POST", SERVICE_ACCOUNTS.path(namespace, name, "token"), {"spec": spec}
        )
        return self._kubeconfig({"token": issued["status"]["token"]}, namespace)

    def _kubeconfig(self, user: dict[str, str], namespace: str) -> Path:
        return self.plane.write_kubeconfig(f"kubeconfig-{next(self._serial)}", user, namespace)


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
