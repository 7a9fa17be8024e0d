"""Raw objects as controllers and a scheduler would leave them, read by an observer in virtual time."""

import copy

from tests.support.objects import job, manifest, node, pod_spec
from tests.support.virtual import START, value_of
from tests.support.workloads import owned_by
from tutti.cluster.workloads import observed
from tutti.cluster.workloads.catalog import adapter_for, group_adapter_for
from tutti.model.raw import format_time
from tutti.policy.observing.observer import Observer

VOLCANO_GROUP = "scheduling.k8s.io/group-name"


def volcano_group(name, minimum, **fields):
    return manifest("scheduling.volcano.sh/v1beta1", "PodGroup", name, spec={"minMember": minimum}, **fields)


class Scene:
    """One node with `gpus` of a device plugin. Times are seconds from the start."""

    def __init__(self, gpus=4):
        self._values = {"node": value_of(node("node", gpus=gpus, pods=100_000))}
        self.restart([], 0)

    def restart(self, open_records, at):
        self.observer = Observer("10m")
        self.observer.resume(open_records, START + at)
        for value in self._values.values():
            self.observer.update(None, value)

    def put(self, raw, at=0):
        metadata = raw["metadata"]
        uid = metadata.setdefault("uid", f"{raw['kind']}/{metadata['name']}")
        metadata.setdefault("creationTimestamp", format_time(START + at))
        metadata["namespace"] = "default"
        if raw["kind"] == "Pod":
            value = observed.read_pod(copy.deepcopy(raw))
        elif adapter := adapter_for(raw["apiVersion"], raw["kind"]):
            value = observed.read_workload(adapter, copy.deepcopy(raw))
        else:
            value = observed.read_group(group_adapter_for(raw["apiVersion"], raw["kind"])[0], raw)
        self.observer.update(self._values.get(uid), value)
        self._values[uid] = value
        return raw

    def remove(self, *raws):
        for raw in raws:
            self.observer.update(self._values.pop(raw["metadata"]["uid"]), None)

    def pod(self, name, owner=None, *, phase="Running", at=0, labels=None, annotations=None, **spec):
        raw = manifest(
            "v1", "Pod", name, labels=labels, annotations=annotations, spec=pod_spec(**{"gpus": 1} | spec)
        )
        return self.move(self.put(owned_by(owner, raw) if owner else raw, at), phase, at)

    def move(self, pod, phase, at):
        """Any phase but Pending binds the pod. `Bound` leaves it Pending on its node."""
        if phase != "Pending":
            pod["spec"]["nodeName"] = "node"
            moment = format_time(START + at)
            scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": moment}
            ready = {"type": "Ready", "status": str(phase == "Running"), "lastTransitionTime": moment}
            conditions = [pod.get("status", {}).get("conditions", [scheduled])[0], ready]
            pod["status"] = {"phase": "Pending" if phase == "Bound" else phase, "conditions": conditions}
        return self.put(pod)

    def pods(self, owner, phases, *, prefix=None, **more):
        """`phases` has a letter for each pod: Running, Pending, Bound, Succeeded or Failed."""
        words = {word[0]: word for word in ("Running", "Pending", "Bound", "Succeeded", "Failed")}
        prefix = prefix or owner["metadata"]["name"]
        return [
            self.pod(f"{prefix}-{i}", owner, phase=words[letter], **more) for i, letter in enumerate(phases)
        ]

    def job(self, name, phases, *, size=None, at=0, pod_annotations=None, **more):
        made = self.put(job(name, size or len(phases), gpus=1, **more), at)
        return made, self.pods(made, phases, at=at, annotations=pod_annotations)

    def look(self, at):
        return {each.group.name: each for each in self.observer.look(START + at).values()}

    def stranded(self, at=3600):
        """For each stranded gang, its running and its needed members."""
        members = {name: each.group.status.members for name, each in self.look(at).items() if each.stranded}
        return {name: (each.running, each.minimum) for name, each in members.items()}
