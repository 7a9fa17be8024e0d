"""A JobSet: one role for each replicated job."""

from dataclasses import replace
from typing import ClassVar

from tutti.cluster.workloads.adapter import Adapter, Part
from tutti.cluster.workloads.kinds.job import pods_at_once
from tutti.cluster.workloads.paths import EACH, Path, annotations_of, dig
from tutti.model.annotations import InvalidWorkload
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.phases import Phase
from tutti.model.raw import Json, Resource

EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"


class JobSet(Adapter):
    resource = Resource("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
    slug = "jobset"
    name_labels = ("jobset.sigs.k8s.io/jobset-name",)
    role_labels = ("jobset.sigs.k8s.io/replicatedjob-name",)
    template_patterns = (("spec", "replicatedJobs", EACH, "template", "spec", "template"),)
    deadline_patterns = (("spec", "replicatedJobs", EACH, "template", "spec", "activeDeadlineSeconds"),)
    endings: ClassVar = {"Completed": Phase.SUCCEEDED, "Failed": Phase.FAILED}

    def role_at(self, raw: Json, path: Path) -> str:
        return str(dig(raw, *path[:3])["name"]).lower()

    def parts(self, raw: Json) -> list[Part]:
        in_order = dig(raw, "spec", "startupPolicy", "startupPolicyOrder") == "InOrder"
        statuses = {
            status["name"]: status for status in dig(raw, "status", "replicatedJobsStatus", default=())
        }
        parts: list[Part] = []
        for path in self.template_paths(raw):
            entry = dig(raw, *path[:3])
            jobs, spec = dig(entry, "replicas", default=1), entry["template"]["spec"]
            each, done = pods_at_once(spec), dig(statuses, entry["name"], "succeeded", default=0)
            part = replace(
                self.part(raw, path, jobs * each),
                remaining=(jobs - done) * each,
                keeps_succeeded=dig(spec, "completions", default=each) <= each,
                after_running=(parts[-1].role,) if in_order and parts else _awaited(entry, "Ready"),
                after_completed=_awaited(entry, "Complete"),
                pods_per_replica=dig(spec, "completions", default=each),
            )
            if part.after_running or part.after_completed:
                part = replace(part, upfront=0)
            elif _exclusive_key(raw, entry):
                # JobSet refuses a Job's other pods until its first is bound.
                part = replace(part, upfront=jobs, after_running=(part.role,))
            parts.append(part)
        return parts

    def gang_defaults(self, raw: Json) -> Json:
        keys = _exclusive_keys(raw)
        return {"topology": {"required": keys[0]}} if len(keys) == 1 and keys[0] else {}

    def check(self, raw: Json, spec: PodGroupSpec) -> list[str]:
        for entry, part in zip(dig(raw, "spec", "replicatedJobs", default=()), self.parts(raw), strict=False):
            has_followers = _exclusive_key(raw, entry) and pods_at_once(entry["template"]["spec"]) > 1
            if has_followers and part.size and part.upfront == 0:
                raise InvalidWorkload(
                    f"the replicated job {entry['name']} waits for another one and has {EXCLUSIVE}, and "
                    "Tutti cannot follow both kinds of stage; remove its dependsOn or the InOrder "
                    f"startupPolicy, or use {BY_NODE_SELECTOR}"
                )
        keys = _exclusive_keys(raw)
        if len(keys) > 1 and any(keys):
            return [
                f"with {EXCLUSIVE}, Tutti checks that all pods fit, but not that each Job fits a domain of "
                "its own; if one does not, the whole JobSet is stopped when its grace period ends"
            ]
        return []


def _awaited(entry: Json, status: str) -> tuple[str, ...]:
    return tuple(each["name"].lower() for each in entry.get("dependsOn") or () if each["status"] == status)


def _exclusive_key(raw: Json, entry: Json) -> str:
    annotations = annotations_of(raw) | annotations_of(entry["template"])
    return "" if BY_NODE_SELECTOR in annotations else annotations.get(EXCLUSIVE, "")


def _exclusive_keys(raw: Json) -> list[str]:
    """For the first two Jobs of each replicated job, the node label of the domain that it has to itself."""
    entries = dig(raw, "spec", "replicatedJobs", default=())
    return [_exclusive_key(raw, e) for e in entries for _ in range(min(2, dig(e, "replicas", default=1)))]


ADAPTER = JobSet()
