"""The virtual cluster with admission: LimitRanges, RuntimeClasses, a webhook, and ResourceQuotas.

It counts quota by itself, for the few resources that the tests limit, so that it checks the policy's count.
"""

from collections import Counter
from dataclasses import replace

import msgspec

from tests.support import objects
from tests.support.virtual import NAMESPACE, VirtualCluster, role
from tutti.model.claims import Claim
from tutti.model.interning import FrozenMap
from tutti.model.pods import Pod
from tutti.model.resource_quotas import ResourceQuota

GPUS = "requests.nvidia.com/gpu"
DEVICES = f"{objects.DRIVER}.deviceclass.resource.k8s.io/devices"
CLAIMS = "count/resourceclaims.resource.k8s.io"


def written_role(name, count, *, upfront=None, after_running=(), **pod_spec):
    """A role whose template has yet to pass admission."""
    plan = role(name, count, upfront=upfront, after_running=after_running, **pod_spec)
    return replace(plan, template=replace(plan.template, written=objects.pod(name, **pod_spec)["spec"]))


def with_sidecar(pod):
    requests = FrozenMap({**pod.needs.requests, "cpu": pod.needs.requests.get("cpu", 0) + 1000})
    return replace(pod, needs=msgspec.structs.replace(pod.needs, requests=requests))


class AdmittingCluster(VirtualCluster):
    """Controllers take turns to create one object each, so gangs that come together share a quota out."""

    def __init__(self, *manifests, **options):
        self.hard, self.webhook = {}, lambda pod: pod
        self._refused, self._turn_taken = set(), False
        super().__init__(*manifests, **options)

    def limit(self, hard):
        self.hard = hard
        raw = {"metadata": {"namespace": NAMESPACE, "name": "team"}, "spec": {"hard": hard}}
        self.put(("ResourceQuota", "team"), ResourceQuota.from_json(raw) if hard else None)
        self._unsynced |= self.jobs.keys()

    def yields(self, name):
        return sum(event.reason == "Yielded" for event in self.jobs[name].events)

    def _has_room(self, value):
        used = sum(map(usage_of, (*self._stored.values(), value)), Counter())
        return all(used[name] <= hard for name, hard in self.hard.items() if usage_of(value)[name])

    def _pass(self):
        while self._unsynced:
            names, self._unsynced = sorted(self._unsynced), set()
            for job in filter(None, map(self.jobs.get, names)):
                self._turn_taken = False
                self._control(job)
                self._create_claim(job)
        return super()._pass()

    def _create_pod(self, job, plan):
        if self._turn_taken:
            return
        template = self.webhook(plan.template)
        if self._has_room(template):
            self._turn_taken = True
            super()._create_pod(job, replace(plan, template=template))

    def _create_claim(self, job):
        for claim in sorted(self._refused, key=lambda claim: claim.name):
            if ("Pod", claim.owner.uid) not in self._stored:
                self._refused.remove(claim)
            elif claim.owner.uid in job.pods and self._has_room(claim):
                self._refused.remove(claim)
                super().put(("ResourceClaim", claim.name), claim)
                self._unsynced.add(job.name)
                return

    def put(self, key, value):
        if isinstance(value, Claim) and key not in self._stored:
            self._refused.add(value)
            return
        if value is None or getattr(value, "finished", False):
            self._unsynced |= self.jobs.keys()
        super().put(key, value)


def usage_of(value):
    if isinstance(value, Pod) and not value.finished:
        return Counter({"pods": 1, **{f"requests.{k}": n / 1000 for k, n in value.needs.requests.items()}})
    if isinstance(value, Claim):
        return Counter({CLAIMS: 1, DEVICES: sum(options[0].count for options in value.spec.requests)})
    return Counter()
