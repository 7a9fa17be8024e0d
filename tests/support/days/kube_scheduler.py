"""What kube-scheduler does with ordinary pods, for the virtual cluster. It counts GPUs and CPUs only."""

from dataclasses import replace

from tests.support import objects
from tests.support.days.script import NODE_CPUS, NODE_GPUS, NODES
from tests.support.virtual import value_of
from tutti.model.claims import Consumer
from tutti.model.pods import PREEMPTION, PodPhase, Trouble

_NODES = [f"n{index}" for index in range(NODES)]


def size_of(pod):
    """Its GPUs and CPUs."""
    requests = pod.needs.requests
    devices = sum(int(ref.template_name.removeprefix("gpu")) for ref in pod.needs.claims)
    return devices + requests.get(objects.GPU, 0) // 1000, requests.get("cpu", 0) / 1000


class KubeScheduler:
    def __init__(self, cluster, dra):
        self._cluster, self._dra = cluster, dra

    def run(self, on_preemption):
        pending = [pod for pod in self._cluster.pods() if not pod.gang and not pod.node]
        for uid in [pod.uid for pod in sorted(pending, key=lambda pod: (-pod.priority, pod.created))]:
            pods, pod = self._cluster.pods(), self._cluster._stored["Pod", uid]
            fitting = [node for node in _NODES if self._fits(pod, node, pods)]
            if fitting:
                # Its default scoring spreads pods.
                emptiest = min(fitting, key=lambda node: sum(other.node == node for other in pods))
                self._bind(pod, pod.nominated if pod.nominated in fitting else emptiest)
                continue
            node, victims = self._victims(pod, pods) if pod.may_preempt else ("", [])
            refused = replace(pod, refusal=Trouble("Unschedulable", ""), nominated=node)
            if refused != pod:
                self._put(refused)
            for other in pods if victims else ():
                if other in victims:
                    self._preempt(other, on_preemption)
                elif other.nominated == node and other.priority < pod.priority:
                    self._put(replace(other, nominated=""))

    def delete(self, name):
        cluster = self._cluster
        pod = cluster._stored.get(("Pod", f"Pod/{name}"))
        if pod and not pod.deleting:
            seconds = cluster._termination if pod.node else 0
            self._put(replace(pod, deleting=True))
            cluster._later(seconds, cluster.remove, "Pod", pod.uid)
            cluster._later(seconds + cluster._claim_lag, cluster._remove_claims, pod)

    def _put(self, pod):
        if job := self._cluster.jobs.get(pod.gang):
            self._cluster._put_pod(job, pod)
        else:
            self._cluster.put(("Pod", pod.uid), pod)

    def _fits(self, pod, node, pods):
        """A nomination keeps off pods of its priority or less, but from no DRA device."""
        there = [
            other
            for other in pods
            if other.node == node or (other.nominated == node and other.priority >= pod.priority)
            if other.uid != pod.uid
        ]
        gpus, cpus = map(sum, zip(*map(size_of, (pod, *there)), strict=True))
        has_gpus = len(self._free_devices(pod, node)) >= size_of(pod)[0] if self._dra else gpus <= NODE_GPUS
        return has_gpus and cpus <= NODE_CPUS

    def _free_devices(self, pod, node):
        """Those that no claim has, and that the fence would let this pod have."""
        cluster = self._cluster
        taken = [claim.allocation for (kind, _), claim in cluster._stored.items() if kind == "ResourceClaim"]
        taken += [
            each for room in cluster.held_rooms if pod.priority <= room.priority for each in room.allocations
        ]
        names = {name for each in taken if each for _, pool, name in each.devices if pool == node}
        return [name for index in range(NODE_GPUS) if (name := f"gpu-{index}") not in names]

    def _bind(self, pod, node):
        for _, name in pod.claim_names:
            devices = self._free_devices(pod, node)[: size_of(pod)[0]]
            results = [
                {"request": "gpu", "driver": objects.DRIVER, "pool": node, "device": d} for d in devices
            ]
            allocated = value_of(
                objects.claim(name) | {"status": {"allocation": {"devices": {"results": results}}}}
            )
            claim = self._cluster._stored["ResourceClaim", name]
            claim = replace(
                claim, allocation=allocated.allocation, reserved_for=(Consumer(pod.uid, pod.name),)
            )
            self._cluster.put(("ResourceClaim", name), claim)
        self._put(replace(pod, node=node, nominated="", refusal=None, phase=PodPhase.RUNNING))

    def _victims(self, pod, pods):
        """A node, and the pods to preempt there. Preemption frees no DRA device."""
        lower = [other for other in pods if other.node and other.priority < pod.priority]
        if any(other.deleting and other.node == pod.nominated for other in lower):
            return pod.nominated, []
        choices = []
        for node in _NODES:
            victims, left = [], list(pods)
            for other in sorted((other for other in lower if other.node == node), key=lambda p: p.priority):
                victims.append(other)
                left.remove(other)
                if self._fits(pod, node, left):
                    choices.append((other.priority, len(victims), node, victims))
                    break
        return min(choices)[2:] if choices else ("", [])

    def _preempt(self, pod, on_preemption):
        if pod.deleting:
            return
        if not pod.gang:
            self.delete(pod.name)
            return
        cluster, mark = self._cluster, Trouble(PREEMPTION, "")
        pod = replace(
            pod, progress=replace(pod.progress, evicted=True, eviction=mark, evicted_at=cluster.now)
        )
        self._put(replace(pod, deleting=True))
        on_preemption()
        cluster.delete_pod(cluster.jobs[pod.gang], pod)
