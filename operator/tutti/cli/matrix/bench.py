"""Submits Jobs to one namespace, and watches what becomes of their pods and devices."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Self

from tutti.cli.common import Problem
from tutti.cli.matrix import manifests
from tutti.cli.matrix.manifests import JOBS, MAX_DEVICES, MIN_DEVICES, DeviceId, Setup
from tutti.cluster.client import ApiError, Client
from tutti.model.raw import Json, controller_of
from tutti.model.resources import CLAIM_TEMPLATES, CLAIMS, DEVICE_CLASSES, POD_GROUPS, PODS, SLICES
from tutti.sandbox.follow import Follower

ANY_DEVICE, CHOSEN_DEVICE = "any-device", "chosen-device"


class Bench:
    """The experiment's Jobs. Queries take a Job as `submit` returned it, because names are used again."""

    def __init__(self, client: Client, setup: Setup) -> None:
        self.client, self.setup = client, setup
        self.on_change: Callable[[], None] = lambda: None
        """Called after each change of a pod, claim or PodGroup."""
        self._ever_bound: defaultdict[str, set[str]] = defaultdict(set)
        self._submitted: set[str] = set()
        self._chosen: set[DeviceId] = set()
        self._pods = Follower(client, PODS, self._on_pod, setup.namespace)
        self._claims = Follower(client, CLAIMS, lambda *_: self.on_change(), setup.namespace)
        self._groups = Follower(client, POD_GROUPS, lambda *_: self.on_change(), setup.namespace)

    @classmethod
    @asynccontextmanager
    async def open(cls, client: Client, setup: Setup) -> AsyncIterator[Self]:
        """A bench confined to `setup.devices` devices. Leaving it deletes all that it created."""
        if not MIN_DEVICES <= setup.devices <= MAX_DEVICES:
            raise Problem(f"the experiment needs from {MIN_DEVICES} to {MAX_DEVICES} devices")
        if not await client.get(DEVICE_CLASSES.path(name=setup.device_class)):
            raise Problem(
                f"the cluster has no DeviceClass {setup.device_class}", "see `kubectl get deviceclass`"
            )
        bench = cls(client, setup)
        followers = (bench._pods, bench._claims, bench._groups)
        await asyncio.gather(*(follower.list() for follower in followers))
        tasks = [asyncio.create_task(follower.run()) for follower in followers]
        try:
            await bench._choose_devices()
            yield bench
        finally:
            for task in tasks:
                task.cancel()
            await bench._clean_up()

    async def _choose_devices(self) -> None:
        """Let the scheduler find free devices and keep to those, so that half can be made busy anywhere."""
        setup = self.setup
        await self.client.create(CLAIM_TEMPLATES, manifests.claim_template(setup, ANY_DEVICE))
        probe = await self.start(manifests.job(setup, "probe", setup.devices, ANY_DEVICE))
        self._chosen = self.devices(probe)
        selector = manifests.selector_of(self._chosen, await self.client.items(SLICES))
        if selector is None:
            raise Problem(
                f"no attribute tells {setup.devices} devices of {setup.device_class} from the others",
                "use a class whose devices have a unique attribute, such as uuid",
            )
        await self.client.create(CLAIM_TEMPLATES, manifests.claim_template(setup, CHOSEN_DEVICE, selector))
        await self.remove(probe)

    async def _clean_up(self) -> None:
        paths = [JOBS.path(self.setup.namespace, name) for name in self._submitted]
        paths += [CLAIM_TEMPLATES.path(self.setup.namespace, name) for name in (ANY_DEVICE, CHOSEN_DEVICE)]
        for path in paths:
            # The error that brought us here matters more, and the Jobs have deadlines.
            with suppress(ApiError):
                await self.client.delete(path)

    async def submit(self, job: Json) -> Json:
        self._submitted.add(job["metadata"]["name"])
        return await self.client.create(JOBS, job)

    async def start(self, job: Json) -> Json:
        """Submit a plain Job that the experiment depends on, and wait until all of it runs."""
        job, size = await self.submit(job), job["spec"]["parallelism"]
        if not await self.until(lambda: self.running(job) == len(self.devices(job)) == size):
            raise Problem(
                f"only {self.running(job)} of {size} plain pods, with one {self.setup.device_class} device "
                f"each, ran within {self.setup.patience:g} s ({self._complaint(job)})",
                "ask for fewer devices, or try again when more are free",
            )
        return job

    async def remove(self, job: Json) -> None:
        """Delete a Job, and wait until its pods, claims and PodGroup are gone."""
        name, pods = job["metadata"]["name"], {pod["metadata"]["uid"] for pod in self.pods(job)}
        await self.client.delete(JOBS.path(self.setup.namespace, name))
        if not await self.until(lambda: not (self.pods(job) or self._claims_of(pods) or self._group(job))):
            raise Problem(
                f"the Job {name} was deleted {self.setup.patience:g} s ago, but its pods or claims remain",
                f"see `kubectl get pods,resourceclaims,gangs -n {self.setup.namespace}`",
            )

    async def until(self, holds: Callable[[], object]) -> bool:
        deadline = time.monotonic() + self.setup.patience
        while not holds() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return bool(holds())

    def pods(self, job: Json) -> list[Json]:
        return [pod for pod in self._pods.objects.values() if _owner(pod) == job["metadata"]["uid"]]

    def running(self, job: Json) -> int:
        return sum(pod["status"].get("phase") == "Running" for pod in self.pods(job))

    def refused(self, job: Json) -> int:
        """Pods that the scheduler has tried and found no room for."""
        return sum(_scheduling(pod).get("reason") == "Unschedulable" for pod in self.pods(job))

    def ever_bound(self, job: Json) -> int:
        return len(self._ever_bound[job["metadata"]["uid"]])

    def devices(self, job: Json | None = None) -> set[DeviceId]:
        """The devices allocated now to a Job's pods, or to anything in the namespace."""
        claims = list(self._claims.objects.values())
        if job:
            claims = self._claims_of({pod["metadata"]["uid"] for pod in self.pods(job)})
        return _devices_of(claims)

    async def lost_devices(self) -> set[DeviceId]:
        """The bench's devices that claims of other namespaces have taken, if the user may see that."""
        try:
            claims = await self.client.items(
                CLAIMS, fieldSelector=f"metadata.namespace!={self.setup.namespace}"
            )
        except ApiError as error:
            if error.status == 403:
                return set()
            raise
        return self._chosen & _devices_of(claims)

    def status(self, job: Json) -> Json:
        """The status of the Job's PodGroup, or nothing."""
        return self._group(job).get("status") or {}

    def _group(self, job: Json) -> Json:
        name = job["metadata"]["name"]
        return next((each for each in self._groups.objects.values() if each["metadata"]["name"] == name), {})

    def _claims_of(self, pods: set[str]) -> list[Json]:
        return [claim for claim in self._claims.objects.values() if _owner(claim) in pods]

    def _complaint(self, job: Json) -> str:
        for pod in self.pods(job):
            states = (
                each["state"].get("waiting") or {} for each in pod["status"].get("containerStatuses") or ()
            )
            for state in (_scheduling(pod), *states):
                if cause := state.get("message") or state.get("reason"):
                    return str(cause)
        return f"{len(self.pods(job))} exist"

    def _on_pod(self, pod: Json, gone: bool) -> None:
        if pod["spec"].get("nodeName"):
            self._ever_bound[_owner(pod)].add(pod["metadata"]["uid"])
        self.on_change()


def _devices_of(claims: list[Json]) -> set[DeviceId]:
    allocations = (claim.get("status", {}).get("allocation") or {} for claim in claims)
    results = (
        each for allocation in allocations for each in allocation.get("devices", {}).get("results", ())
    )
    return {(each["driver"], each["pool"], each["device"]) for each in results if not each.get("adminAccess")}


def _owner(item: Json) -> str:
    owner = controller_of(item["metadata"])
    return owner.uid if owner else ""


def _scheduling(pod: Json) -> Json:
    return next(
        (each for each in pod["status"].get("conditions") or () if each["type"] == "PodScheduled"), {}
    )
