"""What each kind says that it will create, and what is refused."""

import pytest

from tests.support.objects import gang_job, job, manifest, pod, pod_group, pod_spec
from tests.support.workloads import example, owned_by
from tutti.cluster.workloads.catalog import GROUP_ADAPTERS, adapter_for
from tutti.cluster.workloads.paths import Edit, dig
from tutti.cluster.workloads.submission import describe
from tutti.model.annotations import InvalidWorkload
from tutti.model.group import PodGroup
from tutti.policy.world import World

GROUPS = {adapter.id.removeprefix("adopted-"): adapter for adapter in GROUP_ADAPTERS}


def changed(name, changes=None, **settings):
    edit = Edit(example(name, **settings)[-1])
    for path, value in (changes or {}).items():
        edit.set(tuple(int(key) if key.isdigit() else key for key in path.split(".")), value)
    return edit.raw


def summary(raw):
    """The minimum, the roles' minimums, and for each role how many of its pods come at once and in all."""
    gang = describe(raw).gangs[0]
    floors = {role.name: role.min_member for role in gang.spec.roles or ()}
    return gang.spec.min_member, floors, {role.name: (role.upfront, role.count) for role in gang.roles}


RAY = "spec.workerGroupSpecs.0."
ELASTIC_RAY = {RAY + "minReplicas": 1, RAY + "replicas": 9, RAY + "maxReplicas": 3, RAY + "numOfHosts": 2}


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("job", {}, (4, {}, {"worker": (4, 4)})),
        ("job", {"spec.completions": 100}, (4, {}, {"worker": (4, 4)})),
        ("job", {"spec.completions": 2}, (2, {}, {"worker": (2, 2)})),
        ("job", {"spec.completions": None, "spec.parallelism": None}, (1, {}, {"worker": (1, 1)})),
        ("cronjob", {}, (2, {}, {"worker": (2, 2)})),
        ("deployment", {}, (3, {}, {"worker": (4, 4)})),
        ("statefulset", {}, (3, {}, {"worker": (1, 3)})),
        ("statefulset", {"spec.podManagementPolicy": "Parallel"}, (3, {}, {"worker": (3, 3)})),
        ("jobset", {}, (5, {}, {"download": (1, 1), "worker": (0, 4)})),
        ("leaderworkerset", {}, (2, {}, {"leader": (1, 1), "worker": (1, 1)})),
        (
            "leaderworkerset",
            {"spec.startupPolicy": "LeaderReady"},
            (2, {}, {"leader": (1, 1), "worker": (0, 1)}),
        ),
        ("mpijob", {}, (3, {}, {"launcher": (0, 1), "worker": (2, 2)})),
        ("pytorchjob", {}, (4, {}, {"master": (1, 1), "worker": (3, 3)})),
        (
            "pytorchjob",
            {"spec.elasticPolicy.minReplicas": 2},
            (3, {"master": 1, "worker": 2}, {"master": (1, 1), "worker": (3, 3)}),
        ),
        (
            "tfjob",
            {"spec.runPolicy.schedulingPolicy.minAvailable": 2},
            (2, {"chief": 1}, {"chief": (1, 1), "worker": (2, 2)}),
        ),
        ("jaxjob", {}, (3, {}, {"worker": (3, 3)})),
        ("xgboostjob", {}, (3, {}, {"master": (1, 1), "worker": (2, 2)})),
        ("paddlejob", {"spec.elasticPolicy.minReplicas": 1}, (2, {}, {"worker": (2, 2)})),
        ("rayservice", {}, (3, {}, {"head": (1, 1), "gpu": (2, 2)})),
        ("sparkapplication", {}, (4, {}, {"driver": (1, 1), "executor": (0, 3)})),
        (
            "sparkapplication",
            {"spec.dynamicAllocation": {"enabled": True, "minExecutors": 2, "initialExecutors": 5}},
            (3, {"driver": 1, "executor": 2}, {"driver": (1, 1), "executor": (0, 5)}),
        ),
        (
            "sparkapplication",
            {"spec.sparkConf": {"spark.dynamicAllocation.enabled": "true"}},
            (1, {"driver": 1}, {"driver": (1, 1), "executor": (0, 3)}),
        ),
        ("raycluster", ELASTIC_RAY, (7, {}, {"head": (1, 1), "gpu": (6, 6)})),
        (
            "raycluster",
            ELASTIC_RAY | {"spec.enableInTreeAutoscaling": True},
            (3, {"head": 1, "gpu": 2}, {"head": (1, 1), "gpu": (6, 6)}),
        ),
        ("raycluster", {RAY + "suspend": True}, (1, {}, {"head": (1, 1), "gpu": (0, 0)})),
        (
            "rayjob",
            {"spec.submitterPodTemplate.spec": pod_spec()},
            (4, {}, {"head": (1, 1), "gpu": (2, 2), "submitter": (0, 1)}),
        ),
        (
            "volcano-job",
            {"spec.minAvailable": 1, "spec.tasks.0.dependsOn.name": ["worker"]},
            (1, {"master": 1, "worker": 2}, {"master": (0, 1), "worker": (2, 2)}),
        ),
        ("volcano-job", {"spec.minAvailable": 2}, (2, {}, {"master": (1, 1), "worker": (2, 2)})),
        (
            "volcano-job",
            {
                "spec.minAvailable": None,
                "spec.tasks.1.minAvailable": 1,
                "spec.tasks.0.dependsOn.name": ["worker"],
            },
            (2, {"master": 1, "worker": 1}, {"master": (0, 1), "worker": (2, 2)}),
        ),
    ],
)
def test_what_all_means_and_what_is_created_when(name, changes, expected):
    assert summary(changed(name, changes)) == expected


def test_a_stage_also_follows_what_its_forerunner_waited_for():
    raw = changed("jobset")
    jobs = raw["spec"]["replicatedJobs"]
    jobs.append({**jobs[1], "name": "Report", "dependsOn": [{"name": "worker", "status": "Ready"}]})
    report = describe(raw).gangs[0].roles[2]
    assert (report.name, report.after_running, report.after_completed) == (
        "report",
        ("worker",),
        ("download",),
    )


def test_a_job_counts_only_the_pods_that_it_has_left_to_run():
    raw = job("train", 6) | {"status": {"succeeded": 1, "failedIndexes": "1,3-4"}}
    (part,) = adapter_for("batch/v1", "Job").parts(raw)
    assert (part.size, part.remaining) == (6, 2)


def test_a_gang_has_its_new_minimum_before_its_pod_group_is_rewritten():
    workload = describe(gang_job("train", 8))
    raw = owned_by(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train", "uid": workload.uid}},
        pod_group("train", 1, namespace="default"),
    )
    raw["metadata"] |= {"uid": "group", "creationTimestamp": "2030-01-01T00:00:00Z"}
    assert World.of([workload, PodGroup.from_json(raw)]).gangs["group"].spec.min_member == 8


def test_a_group_with_a_domain_to_itself_is_kept_within_one():
    raw = changed("leaderworkerset")
    raw["metadata"]["annotations"]["leaderworkerset.sigs.k8s.io/exclusive-topology"] = "rack"
    gangs = describe(raw).gangs
    assert [(gang.name, gang.spec.topology.required) for gang in gangs] == [
        ("leaderworkerset-0", "rack"),
        ("leaderworkerset-1", "rack"),
    ]


def test_a_manifest_without_annotations_is_described_as_a_gang_of_all_its_pods():
    (gang,) = describe(job("train", 3, gpus=2), "team").gangs
    template = gang.roles[0].template
    assert (gang.spec.min_member, template.namespace, template.planned) == (3, "team", True)
    assert template.needs.requests == {"nvidia.com/gpu": 2000}


@pytest.mark.parametrize(
    ("name", "status", "finished"),
    [
        ("job", {"conditions": [{"type": "FailureTarget", "status": "True"}]}, "Failed"),
        ("job", {"conditions": [{"type": "Complete", "status": "False"}]}, None),
        ("jobset", {"conditions": [{"type": "Completed", "status": "True"}]}, "Succeeded"),
        ("mpijob", {"conditions": [{"type": "Succeeded", "status": "True"}]}, "Succeeded"),
        ("trainjob", {"conditions": [{"type": "Complete", "status": "True"}]}, "Succeeded"),
        ("rayjob", {"jobDeploymentStatus": "Complete"}, "Succeeded"),
        ("rayjob", {"jobDeploymentStatus": "Suspended"}, None),
        ("volcano-job", {"state": {"phase": "Terminated"}}, "Failed"),
        ("volcano-job", {"state": {"phase": "Aborted"}}, None),
    ],
)
def test_when_it_is_finished(name, status, finished):
    raw = changed(name, {"status": status})
    assert adapter_for(raw["apiVersion"], raw["kind"]).finished(raw) == finished


MIN_MEMBER = {"tutti.dev/min-member": "all"}
VOLUMES = {
    "spec.volumeClaimTemplates": [{}],
    "spec.persistentVolumeClaimRetentionPolicy.whenScaled": "Delete",
}


@pytest.mark.parametrize(
    ("raw", "fix"),
    [
        (changed("job", min_member=5), "at most 4"),
        (changed("job", role_minimums="chief=1"), "its roles are worker"),
        (changed("pytorchjob", role_minimums="Master=2"), "master=2 is more"),
        (changed("job", policies="[{event: PodFailed, role: ps, action: Cancel}]"), "no role ps"),
        (job("train", 2, annotations={"tutti.dev/queue": "a"}), "add tutti.dev/min-member"),
        (gang_job("train", 20_001), "at most 20000"),
        (gang_job("train", 2, nodeName="node-0"), "use a nodeSelector"),
        (
            gang_job("train", 2, pod_annotations={"tutti.dev/queue": "a"}),
            "the Job's own metadata.annotations",
        ),
        (changed("job", {"spec.template.metadata.labels": {"tutti.dev/pod-group": "other"}}), "remove one"),
        (changed("cronjob", {"metadata.annotations": MIN_MEMBER}), "spec.jobTemplate.metadata.annotations"),
        (changed("jobset", {"spec.replicatedJobs.1.replicas": "many"}), "not a valid JobSet"),
        (job("train", 2, pod_annotations=MIN_MEMBER), "no effect in spec.template.metadata"),
        (changed("jobset", {"spec": None}), "no pod template"),
        (changed("raycluster", {RAY + "groupName": "head"}), "rename one"),
        (changed("leaderworkerset", {"spec.replicas": 10**9}), "at most 2000"),
        (changed("statefulset", VOLUMES), "whenScaled to Retain"),
        (changed("rayjob", {"spec.shutdownAfterJobFinishes": False}), "set spec.shutdownAfterJobFinishes"),
        (changed("rayjob", {"spec.clusterSelector": {"a": "b"}}), "spec.clusterSelector"),
        (changed("rayjob", {"spec.submissionMode": "InteractiveMode"}), "change spec.submissionMode"),
        (changed("volcano-job", {"spec.maxRetry": 1}), "set spec.maxRetry"),
        (manifest("apps/v1", "DaemonSet", "agent"), "not a workload that Tutti knows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_fix(raw, fix):
    with pytest.raises(InvalidWorkload, match=fix):
        describe(raw)


def adopted(api, spec, **metadata):
    resource = GROUPS[api].resources[0]
    raw = manifest(resource.api_version, resource.kind, "train", namespace="team", spec=spec)
    raw["metadata"] |= {"uid": "1", **metadata}
    return GROUPS[api].workload(raw)


SUBGROUPS = [{"name": "a", "minMember": 1}, {"name": "b"}, {"name": "c", "parent": "b", "minMember": 4}]


@pytest.mark.parametrize(
    ("api", "spec", "expected"),
    [
        (
            "volcano",
            {
                "minMember": 3,
                "minTaskMember": {"PS": 1},
                "queue": "a",
                "priorityClassName": "high",
                "minResources": {"requests.cpu": 2, "limits.cpu": 4, "count/pods": "3", "pods": "3"},
            },
            {
                "roles": [{"name": "ps", "minMember": 1}],
                "queue": "a",
                "priorityClassName": "high",
                "minResources": {"cpu": "2"},
            },
        ),
        ("volcano", {"minMember": 3, "minTaskMember": {"a": 10}}, {"minMember": 3, "roles": None}),
        ("volcano", {}, {"minMember": 1}),
        ("coscheduling", {"minMember": 2, "minResources": {"cpu": "1"}}, {"minResources": {"cpu": "1"}}),
        (
            "kai",
            {"subGroups": SUBGROUPS, "preemptibility": "preemptible"},
            {
                "minMember": 5,
                "roles": [{"name": "a", "minMember": 1}, {"name": "c", "minMember": 4}],
                "preemptible": True,
            },
        ),
        ("kai", {"subGroups": SUBGROUPS, "minSubGroup": 1}, {"minMember": 1, "roles": None}),
        ("native", {"schedulingPolicy": {"gang": {"minCount": 7}}}, {"minMember": 7}),
        ("workload", {"podGroups": [{"name": "w", "policy": {"gang": {"minCount": 6}}}]}, {"minMember": 6}),
    ],
)
def test_what_is_taken_from_another_schedulers_group(api, spec, expected):
    (gang,) = adopted(api, spec).gangs
    assert {key: gang.spec.to_json().get(key) for key in expected} == expected


def test_native_pods_name_the_gang_that_their_group_becomes():
    member = pod("a", schedulingGroup={"podGroupName": "train"})
    assert GROUPS["native"].group_of(member) == adopted("native", {}).gangs[0].name
    member = pod("a", workloadRef={"name": "train", "podGroup": "w"})
    assert (
        GROUPS["workload"].group_of(member)
        == adopted("workload", {"podGroups": [{"name": "w"}]}).gangs[0].name
    )
    dig(member, "spec", "workloadRef")["podGroupReplicaKey"] = "0"
    assert not GROUPS["workload"].group_of(member)


def test_a_group_that_cannot_be_used_says_why():
    workload = adopted("volcano", {"minMember": 10**6})
    assert not workload.gangs and "20000" in workload.problem
