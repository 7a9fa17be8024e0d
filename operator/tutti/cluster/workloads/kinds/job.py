"""A batch Job."""

from dataclasses import replace
from typing import ClassVar

from tutti.cluster.client import Client
from tutti.cluster.workloads.adapter import Adapter, Part
from tutti.cluster.workloads.paths import dig
from tutti.model.phases import Phase
from tutti.model.raw import Json, Resource, controller_of


def pods_at_once(spec: Json, done: int = 0) -> int:
    """How many pods a Job runs side by side, once `done` of them need not run again."""
    parallelism: int = dig(spec, "parallelism", default=1)
    completions: int = dig(spec, "completions", default=parallelism)
    return min(parallelism, completions - done)


def _count_indexes(text: str) -> int:
    """The size of a list such as `1,3-5`."""
    ranges = (item.split("-") for item in text.split(",") if item)
    return sum(int(ends[-1]) - int(ends[0]) + 1 for ends in ranges)


class Job(Adapter):
    resource = Resource("batch/v1", "Job", "jobs")
    slug = "job"
    index_label = "batch.kubernetes.io/job-completion-index"
    owns_pods = True
    deadline_patterns = (("spec", "activeDeadlineSeconds"),)
    name_labels = ("job-name", "batch.kubernetes.io/job-name")
    # The interim conditions come before the Job's pods are deleted, which would look like lost members.
    endings: ClassVar = {
        "Complete": Phase.SUCCEEDED,
        "SuccessCriteriaMet": Phase.SUCCEEDED,
        "Failed": Phase.FAILED,
        "FailureTarget": Phase.FAILED,
    }

    def parts(self, raw: Json) -> list[Part]:
        done = dig(raw, "status", "succeeded", default=0)
        done += _count_indexes(dig(raw, "status", "failedIndexes", default=""))
        part = self.part(raw, ("spec", "template"), pods_at_once(raw["spec"]))
        return [replace(part, remaining=pods_at_once(raw["spec"], done))]

    def independence(self, raw: Json) -> str:
        spec = raw["spec"]
        if spec.get("completionMode") != "Indexed":
            return "it is not Indexed, so its pods have no rank"
        if dig(spec, "completions", default=0) > pods_at_once(spec):
            return "it has more completions than pods at once"
        return "each index may fail by itself" if "backoffLimitPerIndex" in spec else ""

    def adopts_pods(self, raw: Json) -> bool:
        return bool(dig(raw, "spec", "manualSelector"))

    def may_relabel(self, raw: Json) -> bool:
        # From Kubernetes 1.36 a suspended Job loses its start time, though it may still have pods.
        traces = ("startTime", "active", "terminating", "succeeded", "failed", "uncountedTerminatedPods")
        return self.suspended(raw) and not any(dig(raw, "status", key) for key in traces)

    async def give_up(self, client: Client, raw: Json) -> None:
        """Fail a CronJob's Job. Suspended, it would count as active, and hold up later runs or pile up."""
        owner = controller_of(raw["metadata"])
        if owner and (owner.api_version, owner.kind) == ("batch/v1", "CronJob"):
            # The controller looks at the deadline before it makes pods, but not while it is suspended.
            await self.write(client, raw, {"spec": {"suspend": False, "activeDeadlineSeconds": 0}}, mark=None)


ADAPTER = Job()
