"""A LeaderWorkerSet: one gang for each group, named like the group's leader pod."""

import re

from tutti.cluster.workloads.adapter import Part, ScalingAdapter, label_safe, outdated_replicas
from tutti.cluster.workloads.paths import Path, annotations_of, dig, labels_of
from tutti.model import names
from tutti.model.annotations import InvalidWorkload
from tutti.model.raw import Json, Resource
from tutti.model.workload import Rollout, Strategy

MAX_GROUPS = 2000
_PREFIX = "leaderworkerset.sigs.k8s.io/"
_EXCLUSIVE = _PREFIX + "exclusive-topology"
_GROUP = ("spec", "leaderWorkerTemplate")


class LeaderWorkerSet(ScalingAdapter):
    resource = Resource("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets")
    slug = "lws"
    name_labels = ("leaderworkerset.sigs.k8s.io/name",)
    template_patterns = ((*_GROUP, "leaderTemplate"), (*_GROUP, "workerTemplate"))
    single_gang = False

    def role_at(self, raw: Json, path: Path) -> str:
        return "leader" if path[-1] == "leaderTemplate" else "worker"

    def parts(self, raw: Json) -> list[Part]:
        group = dig(raw, *_GROUP)
        workers = dig(group, "size", default=1) - 1
        staged = dig(raw, "spec", "startupPolicy") == "LeaderReady" or _EXCLUSIVE in annotations_of(raw)
        return [
            Part("leader", group.get("leaderTemplate") or group["workerTemplate"], 1, essential=True),
            Part(
                "worker",
                group["workerTemplate"],
                workers,
                upfront=0 if staged else None,
                after_running=("leader",) if staged else (),
                first_index=1,
            ),
        ]

    def rollout(self, raw: Json) -> Rollout:
        revision = self.revision(raw, dig(raw, *_GROUP, "size"))
        return Rollout(revision, Strategy.ALL_AT_ONCE, outdated=outdated_replicas(raw) > 0)

    def gang_names(self, raw: Json) -> list[str]:
        # A rolling update adds groups beyond the spec for a while, and they show in the status.
        groups = max(self.replicas(raw), dig(raw, "status", "replicas", default=0))
        if groups > MAX_GROUPS:
            raise InvalidWorkload(f"it has {groups} groups, and a workload has at most {MAX_GROUPS} gangs")
        return [label_safe(f"{raw['metadata']['name']}-{index}") for index in range(groups)]

    def gang_defaults(self, raw: Json) -> Json:
        key = annotations_of(raw).get(_EXCLUSIVE)
        return {"topology": {"required": key}} if key else {}

    def pod_labels(self, pod: Json) -> dict[str, str]:
        labels = labels_of(pod)
        name, index = labels.get(_PREFIX + "name"), labels.get(_PREFIX + "group-index")
        if name and not index:
            # A leader gets that label from another webhook, which may come after this one.
            found = re.match(rf"{re.escape(name)}-([0-9]+)", pod["metadata"].get("name", ""))
            index = found[1] if found else None
        if not name or not index:
            return {}
        role = "leader" if labels.get(_PREFIX + "worker-index") == "0" else "worker"
        return {names.POD_GROUP: label_safe(f"{name}-{index}"), names.ROLE: role}


ADAPTER = LeaderWorkerSet()
