"""An independent record of what happened to pods and devices during one test."""

import asyncio
from collections import Counter, defaultdict

from kubernetes.utils import parse_quantity

from tests.support.objects import JOB_LABEL
from tutti.model.resources import CLAIMS, PODS, SLICES
from tutti.sandbox.follow import Follower

OWNER_LABELS = (JOB_LABEL, "tutti.dev/pod-group", "batch.kubernetes.io/job-name")


def belongs(pod, job):
    labels = pod["metadata"].get("labels") or {}
    return job is None or any(labels.get(key) == job for key in OWNER_LABELS)


def held_by(claim):
    """A claim's allocation results, less those for admin access, which takes nothing from anybody."""
    allocation = claim.get("status", {}).get("allocation") or {}
    return [
        each for each in allocation.get("devices", {}).get("results") or () if not each.get("adminAccess")
    ]


def _device(result):
    return result["driver"], result["pool"], result["device"]


class Recorder:
    """Queries take a job's name (see `OWNER_LABELS`), or none for all pods, and return raw pods."""

    def __init__(self, client, dra=True):
        self.overlaps = []
        """Each moment at which a device was given twice. A test that causes one on purpose clears this."""
        self._ever_bound, self._deleted = {}, {}
        self._held = {}
        self._holders = defaultdict(dict)
        self._capacity = {}
        self._pods = Follower(client, PODS, self._on_pod)
        self._claims = Follower(client, CLAIMS, self._on_claim)
        slices = Follower(client, SLICES, self._on_slice)
        self._followers = [self._pods, slices, self._claims] if dra else [self._pods]

    async def __aenter__(self):
        for follower in self._followers:
            await follower.list()
        self._tasks = [asyncio.create_task(follower.run()) for follower in self._followers]
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        for outcome in await asyncio.gather(*self._tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    def pods(self, job=None):
        """Those that exist and are not being deleted, by name."""
        live = (pod for pod in self._pods.objects.values() if "deletionTimestamp" not in pod["metadata"])
        return sorted((pod for pod in live if belongs(pod, job)), key=lambda pod: pod["metadata"]["name"])

    def gated(self, job=None):
        return [pod for pod in self.pods(job) if pod["spec"].get("schedulingGates")]

    def bound(self, job=None):
        return [pod for pod in self.pods(job) if pod["spec"].get("nodeName")]

    def running(self, job=None):
        return [pod for pod in self.pods(job) if pod["status"].get("phase") == "Running"]

    def ever_bound(self, job=None):
        """In the order of binding, each as it was then."""
        return [pod for pod in self._ever_bound.values() if belongs(pod, job)]

    def deleted(self, job=None):
        """Those whose deletion began, bound or not, each as it was then."""
        return [pod for pod in self._deleted.values() if belongs(pod, job)]

    def claims(self):
        return list(self._claims.objects.values())

    def devices_held(self):
        """The (driver, pool, device) of each device that some claim holds now."""
        return {device for device, holders in self._holders.items() if holders}

    def _on_pod(self, pod, gone):
        if pod["spec"].get("nodeName"):
            self._ever_bound.setdefault(pod["metadata"]["uid"], pod)
        if gone or "deletionTimestamp" in pod["metadata"]:
            self._deleted.setdefault(pod["metadata"]["uid"], pod)

    def _on_slice(self, item, gone):
        spec = item["spec"]
        for device in spec.get("devices") or ():
            self._capacity[spec["driver"], spec["pool"]["name"], device["name"]] = (
                device.get("capacity") or {}
            )

    def _on_claim(self, claim, gone):
        uid, name = claim["metadata"]["uid"], claim["metadata"]["name"]
        for result in self._held.pop(uid, ()):
            self._holders[_device(result)].pop(uid, None)
        self._held[uid] = [] if gone else held_by(claim)
        for result in self._held[uid]:
            self._holders[_device(result)].setdefault(uid, []).append((name, result))
        for device in {_device(result) for result in self._held[uid]}:
            uses = [use for each in self._holders[device].values() for use in each]
            if len(uses) > 1 and not self._shared_within_capacity(device, [result for _, result in uses]):
                self.overlaps.append(f"{'/'.join(device)} is in {sorted(name for name, _ in uses)}")

    def _shared_within_capacity(self, device, results):
        if not all(result.get("shareID") for result in results):
            return False
        used = Counter()
        for result in results:
            for name, amount in (result.get("consumedCapacity") or {}).items():
                used[name] += parse_quantity(amount)
        capacity = self._capacity.get(device, {})
        return all(used[name] <= parse_quantity(limit["value"]) for name, limit in capacity.items())
