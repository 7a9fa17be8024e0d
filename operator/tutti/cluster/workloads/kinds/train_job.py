"""Kubeflow's TrainJob. It has no pod templates: they are in the JobSet that its controller makes."""

from typing import ClassVar

from tutti.cluster.client import Client
from tutti.cluster.workloads.adapter import DELEGATE, Adapter, Part, rule
from tutti.cluster.workloads.kinds import job_set
from tutti.cluster.workloads.paths import dig, labels_of
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.phases import Phase
from tutti.model.raw import Json, Resource

_API = "trainer.kubeflow.org/v1alpha1"
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_CLUSTER_RUNTIMES = Resource(_API, "ClusterTrainingRuntime", "clustertrainingruntimes", namespaced=False)
_RUNTIMES = Resource(_API, "TrainingRuntime", "trainingruntimes")


class TrainJob(Adapter):
    resource = Resource(_API, "TrainJob", "trainjobs")
    slug = "trainjob"
    template_patterns = ()
    delegate = job_set.ADAPTER
    deadline_patterns = (("spec", "activeDeadlineSeconds"),)
    endings: ClassVar = {"Complete": Phase.SUCCEEDED, "Failed": Phase.FAILED}
    extra_rules = (rule(_CLUSTER_RUNTIMES, "get"), rule(_RUNTIMES, "get"))

    def parts(self, raw: Json) -> list[Part]:
        return job_set.ADAPTER.parts(raw[DELEGATE]) if raw.get(DELEGATE) else []

    def check(self, raw: Json, spec: PodGroupSpec) -> list[str]:
        return job_set.ADAPTER.check(raw[DELEGATE], spec) if raw.get(DELEGATE) else []

    def may_relabel(self, raw: Json) -> bool:
        return False

    async def preview_delegate(self, client: Client, raw: Json) -> Json | None:
        """The runtime's JobSet with the right number of nodes. Runtime plugins change more than that."""
        reference = raw["spec"]["runtimeRef"]
        resource = _RUNTIMES if reference.get("kind") == _RUNTIMES.kind else _CLUSTER_RUNTIMES
        runtime = await client.get(resource.path(raw["metadata"]["namespace"], reference["name"]))
        preview: Json | None = dig(runtime, "spec", "template")
        jobs = dig(preview, "spec", "replicatedJobs", default=[])
        nodes = dig(raw, "spec", "trainer", "numNodes") or dig(runtime, "spec", "mlPolicy", "numNodes") or 1
        trainers = [job for job in jobs if job["name"] == "node"] or [
            job for job in jobs if labels_of(job["template"]).get(_STEP) == "trainer"
        ]
        for job in trainers:
            job["template"]["spec"] |= {"parallelism": nodes, "completions": nodes}
        return preview


ADAPTER = TrainJob()
