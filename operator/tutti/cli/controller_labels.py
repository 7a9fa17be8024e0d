"""The labels that a workload's controller gives its pods, by which their affinity rules often select them."""

from dataclasses import replace

from tutti.model.workload import RolePlan, Workload

# By API group, or group and kind: the keys that hold the workload's name, and those that hold the role.
_KEYS = {
    "batch/Job": (("job-name", "batch.kubernetes.io/job-name"), ()),
    "jobset.x-k8s.io": (("jobset.sigs.k8s.io/jobset-name",), ("jobset.sigs.k8s.io/replicatedjob-name",)),
    "kubeflow.org": (("training.kubeflow.org/job-name",), ("training.kubeflow.org/replica-type",)),
    "kubeflow.org/MPIJob": (("training.kubeflow.org/job-name",), ("training.kubeflow.org/job-role",)),
    "leaderworkerset.x-k8s.io": (("leaderworkerset.sigs.k8s.io/name",), ()),
    "ray.io/RayCluster": (("ray.io/cluster",), ()),
    "batch.volcano.sh": (("volcano.sh/job-name",), ("volcano.sh/task-spec",)),
}


def with_controller_labels(workload: Workload) -> Workload:
    ref = workload.ref
    group = ref.api_version.rpartition("/")[0]
    for_name, for_role = _KEYS.get(f"{group}/{ref.kind}") or _KEYS.get(group, ((), ()))

    def labelled(role: RolePlan) -> RolePlan:
        labels = dict.fromkeys(for_name, ref.name) | dict.fromkeys(for_role, role.name)
        return replace(role, template=replace(role.template, labels=labels | role.template.labels))

    gangs = tuple(replace(gang, roles=tuple(map(labelled, gang.roles))) for gang in workload.gangs)
    return replace(workload, gangs=gangs)
