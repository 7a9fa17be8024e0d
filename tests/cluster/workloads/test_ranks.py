"""The ranks of each kind's pods, and what is refused or adopted of segments."""

from dataclasses import replace

import pytest

from tests.cluster.workloads.test_adapters import GROUPS, changed
from tests.support.objects import gang_job, manifest
from tutti.cluster.workloads.submission import describe
from tutti.model.annotations import InvalidWorkload
from tutti.model.gang import Gang
from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.ranks import Ranks

COMPLETION, REPLICA = "batch.kubernetes.io/job-completion-index", "training.kubeflow.org/replica-index"
ORDINAL, WORKER = "apps.kubernetes.io/pod-index", "leaderworkerset.sigs.k8s.io/worker-index"
RAY = {"ray.io/worker-group-replica-index": "2", "ray.io/replica-host-index": "1"}


@pytest.mark.parametrize(
    ("name", "changes", "leader", "labels", "expected"),
    [
        ("job", {}, None, {COMPLETION: "3"}, 3),
        ("job", {}, None, {COMPLETION: "three"}, None),
        ("deployment", {}, None, {}, None),
        ("statefulset", {"spec.ordinals": {"start": 5}}, None, {ORDINAL: "7"}, 2),
        ("pytorchjob", {}, "master", {REPLICA: "0"}, 1),
        ("pytorchjob", {}, None, {REPLICA: "0"}, 0),
        ("mpijob", {}, None, {REPLICA: "1"}, 1),
        ("mpijob", {"spec.runLauncherAsWorker": True}, "launcher", {REPLICA: "1"}, 1),
        ("leaderworkerset", {}, "leader", {WORKER: "1", ORDINAL: "1"}, 1),
        ("leaderworkerset", {}, None, {WORKER: "1", ORDINAL: "1"}, 0),
        ("raycluster", {"spec.workerGroupSpecs.0.numOfHosts": 4}, None, RAY, 9),
        ("volcano-job", {}, None, {"volcano.sh/task-index": "1"}, 1),
        (
            "jobset",
            {f"spec.replicatedJobs.-1.template.spec.{key}": 3 for key in ("parallelism", "completions")},
            None,
            {"jobset.sigs.k8s.io/job-index": "1", COMPLETION: "2"},
            5,
        ),
    ],
)
def test_the_rank_of_a_pod_of_the_last_role(name, changes, leader, labels, expected):
    last = describe(changed(name)).gangs[0].roles
    changes = {path.replace("-1", str(len(last) - 1)): value for path, value in changes.items()}
    roles = ",".join(filter(None, (leader, last[-1].name)))
    raw = changed(name, changes, topology_segment="rack=1", topology_segment_roles=roles)
    plan = describe(raw).gangs[0]
    group = PodGroup("g", "default", "g", 1, 1, 0.0, False, {}, {}, None, plan.spec, PodGroupStatus())
    pod = plan.roles[-1].template
    assert (
        Ranks.of(Gang(group, (), None, plan.roles)).stated(replace(pod, labels=pod.labels | labels))
        == expected
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"topology-segment": "rack=3"}, "the 8 pods are no multiple of 3"),
        ({"topology-segment": "rack=4", "min-member": "6"}, "6 is no multiple of its segments of 4"),
        ({"topology-segment": "rack"}, "a node label and a number of pods"),
        ({"topology-segment": "rack=0"}, "a node label and a number of pods"),
        ({"topology-segment": "rack=4", "topology-segment-roles": "ps"}, "has no role ps"),
        ({"topology-segment-roles": "worker"}, "no effect without tutti.dev/topology-segment"),
        ({"topology-preferred": "rack,,zone"}, "narrowest first"),
        ({"topology-preferred": ",".join("abcdefghi")}, "up to 8"),
    ],
)
def test_what_is_refused(settings, words):
    with pytest.raises(InvalidWorkload, match=words):
        describe(gang_job("train", 8, settings))


def test_annotations_as_people_type_them():
    settings = {"topology-segment": " Example.com/rack = 4 ", "topology-preferred": "rack, Example.com/Row,"}
    assert describe(gang_job("train", 8, settings)).gangs[0].spec.topology.to_json() == {
        "preferred": "rack,example.com/Row",
        "segment": {"label": "example.com/rack", "size": 4, "roles": ["worker"]},
    }


def test_a_segment_keeps_the_exclusive_topology_of_a_leader_worker_set():
    raw = changed("leaderworkerset", topology_segment="rack=1")
    raw["metadata"]["annotations"]["leaderworkerset.sigs.k8s.io/exclusive-topology"] = "zone"
    topology = describe(raw).gangs[0].spec.topology
    assert (topology.required, topology.segment.label) == ("zone", "rack")


def test_kais_segments_and_levels_are_adopted():
    levels = {"requiredTopologyLevel": "rack", "preferredTopologyLevel": "host"}
    leaves = [
        {"name": f"worker-{n}", "parent": "worker", "minMember": size, "topologyConstraint": levels}
        for n, size in enumerate((4, 4, 0))
    ]
    spec = {
        "subGroups": [{"name": "master", "minMember": 1}, {"name": "worker"}, *leaves],
        "topologyConstraint": {"requiredTopologyLevel": "zone", "preferredTopologyLevel": "block"},
    }
    raw = manifest("scheduling.run.ai/v2alpha2", "PodGroup", "train", namespace="default", spec=spec)
    raw["metadata"]["uid"] = "u"
    assert GROUPS["kai"].workload(raw).gangs[0].spec.topology.to_json() == {
        "required": "zone",
        "preferred": "host,block",
        "segment": {"label": "rack", "size": 4, "roles": ["worker-0", "worker-1", "worker-2"]},
    }
    raw["spec"], raw["metadata"]["annotations"] = {"minMember": 6}, {"tutti.dev/topology-segment": "rack=4"}
    assert "minMember must be a multiple" in GROUPS["kai"].workload(raw).problem
