"""What the job kinds of kubeflow.org have in common: a map of replica specs, and a run policy."""

from dataclasses import replace
from typing import ClassVar

from tutti.cluster.workloads.adapter import Adapter, Part
from tutti.cluster.workloads.paths import Path, dig
from tutti.model.phases import Phase
from tutti.model.raw import Json

_SCHEDULING = ("spec", "runPolicy", "schedulingPolicy")


class KubeflowAdapter(Adapter):
    suspend_path = ("spec", "runPolicy", "suspend")
    deadline_patterns = (("spec", "runPolicy", "activeDeadlineSeconds"),)
    endings: ClassVar = {"Succeeded": Phase.SUCCEEDED, "Failed": Phase.FAILED}
    name_labels = ("training.kubeflow.org/job-name",)
    role_labels = ("training.kubeflow.org/replica-type",)
    index_label = "training.kubeflow.org/replica-index"
    default_workers: ClassVar[int] = 1

    def role_at(self, raw: Json, path: Path) -> str:
        return str(path[2]).lower()

    def parts(self, raw: Json) -> list[Part]:
        parts = []
        for path in self.template_paths(raw):
            role = self.role_at(raw, path)
            size = dig(raw, *path[:3], "replicas", default=self.default_workers if role == "worker" else 1)
            part = replace(self.part(raw, path, size), essential=role not in ("worker", "evaluator"))
            if role == "worker" and self.meets_at_first_worker(raw):
                part = replace(part, essential_pod=f"{raw['metadata']['name']}-worker-0")
            parts.append(part)
        return parts

    def meets_at_first_worker(self, raw: Json) -> bool:
        """Whether the controller gives the pods worker 0 as the address of their rendezvous."""
        return False

    def adopts_pods(self, raw: Json) -> bool:
        # The Training Operator claims pods by their labels. The MPI Operator refuses those it does not own.
        return self.resource.kind != "MPIJob"

    def own_minimum(self, raw: Json) -> int | None:
        minimum: int | None = dig(raw, *_SCHEDULING, "minAvailable")
        return minimum

    def gang_defaults(self, raw: Json) -> Json:
        return {"priority_class_name": dig(raw, *_SCHEDULING, "priorityClass") or None}
