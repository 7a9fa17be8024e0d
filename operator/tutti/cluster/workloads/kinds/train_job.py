"""Kubeflow's TrainJob. It has no pod templates: they are in the JobSet that its controller makes."""

import copy
from collections.abc import Iterator
from functools import reduce
from typing import Any, ClassVar

from tutti.cluster.workloads.adapter import DELEGATE, Adapter, Part, rule
from tutti.cluster.workloads.kinds import job_set
from tutti.cluster.workloads.paths import dig, labels_of
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.phases import Phase
from tutti.model.raw import Json, Resource

_API = "trainer.kubeflow.org/v1alpha1"
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_NODE = "node"
"""The name of the trainer's replicated job, and of its container."""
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

    def delegate_source(self, raw: Json) -> tuple[Resource, str]:
        reference = raw["spec"]["runtimeRef"]
        return _RUNTIMES if reference.get("kind") == _RUNTIMES.kind else _CLUSTER_RUNTIMES, reference["name"]

    def preview_delegate(self, raw: Json, source: Json) -> Json:
        """The runtime's JobSet, with the TrainJob's patches, its number of nodes and their resources."""
        preview: Json = copy.deepcopy(dig(source, "spec", "template", default={}))
        jobs = dig(preview, "spec", "replicatedJobs", default=[])
        for job in jobs:
            job["template"] = reduce(_patched, _patches(raw, job["name"]), job["template"])
        trainer = dig(raw, "spec", "trainer", default={})
        steps = [job for job in jobs if labels_of(job["template"]).get(_STEP) == "trainer"]
        workers = [job for job in jobs if job["name"] == _NODE]
        nodes = trainer.get("numNodes") or dig(source, "spec", "mlPolicy", "numNodes") or 1
        if dig(source, "spec", "mlPolicy", "mpi", "runLauncherAsNode"):
            nodes, steps = max(nodes - 1, 1), steps + workers
        for job in workers or steps:
            job["template"]["spec"] |= {"parallelism": nodes, "completions": nodes}
        for job in steps if trainer.get("resourcesPerNode") else ():
            for container in dig(job, "template", "spec", "template", "spec", "containers", default=()):
                if container["name"] == _NODE:
                    container["resources"] = trainer["resourcesPerNode"]
        return preview


def _patches(raw: Json, job: str) -> Iterator[Json]:
    """The TrainJob's patches of one Job template. Trainer 2.1 has overrides, and 2.2 runtime patches."""
    for override in dig(raw, "spec", "podTemplateOverrides", default=()):
        if job in (target["name"] for target in override["targetJobs"]):
            yield {
                "spec": {"template": {key: dig(override, key, default={}) for key in ("metadata", "spec")}}
            }
    for patch in dig(raw, "spec", "runtimePatches", default=()):
        entries = dig(patch, "trainingRuntimeSpec", "template", "spec", "replicatedJobs", default=())
        yield from (dig(entry, "template", default={}) for entry in entries if entry["name"] == job)


def _patched(old: Any, patch: Any) -> Any:
    """A strategic merge, for the fields that a TrainJob may patch. Lists of named items are merged."""
    if isinstance(old, dict) and isinstance(patch, dict):
        return old | {key: _patched(old.get(key), value) for key, value in patch.items()}
    if isinstance(old, list) and isinstance(patch, list) and all(dig(each, "name") for each in old + patch):
        before, after = ({each["name"]: each for each in items} for items in (old, patch))
        return list(_patched(before, after).values())
    return patch


ADAPTER = TrainJob()
