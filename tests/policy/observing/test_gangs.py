"""Which pods an observer takes for a gang, and of what size."""

import pytest

from tests.support.objects import job, manifest
from tests.support.observed import VOLCANO_GROUP, Scene, volcano_group
from tests.support.workloads import example, owned_by

IN_GROUP = {VOLCANO_GROUP: "group"}


def plain(name):
    workload = example(name)[-1]
    del workload["metadata"]["annotations"]
    return workload


def test_a_workloads_size_is_its_minimum_and_only_gpus_count():
    scene = Scene(8)
    scene.job("partial", "RRRRPP")
    scene.job("whole", "RR")
    scene.job("waiting", "PP")
    scene.job("ending", "SR")
    scene.pods(scene.put(job("cpus", 2)), "RP", gpus=0)
    assert scene.stranded() == {"partial": (4, 6)}


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ({"completionMode": "NonIndexed"}, "not Indexed"),
        ({"completions": 100}, "more completions"),
        ({"backoffLimitPerIndex": 1}, "each index"),
    ],
)
def test_a_job_of_independent_pods_is_told_apart_unless_it_states_a_minimum(more, why):
    scene = Scene()
    scene.job("sweep", "RRP", job_spec=more)
    scene.job("marked", "RRP", job_spec=more, annotations={"tutti.dev/min-member": "all"})
    assert scene.stranded() == {"marked": (2, 3)}
    assert why in scene.look(3600)["sweep"].independence


def test_a_pod_that_succeeds_before_others_have_a_node_shows_independence():
    scene = Scene()
    _, pods = scene.job("sweep", "RRPP")
    assert scene.stranded() == {"sweep": (2, 4)}
    scene.move(pods[0], "Succeeded", 3601)
    assert scene.stranded(3602) == {}


def test_a_minimum_of_one_marks_a_job_or_a_group_as_independent():
    scene, mark = Scene(8), {"tutti.dev/min-member": "1"}
    scene.put(volcano_group("group", 3, annotations=mark))
    scene.put(volcano_group("other", 3))
    scene.job("alone", "RRP", annotations=mark)
    scene.job("in-marked-group", "RRP", pod_annotations=IN_GROUP)
    scene.job("marked-in-group", "RRP", annotations=mark, pod_annotations={VOLCANO_GROUP: "other"})
    assert scene.stranded() == {}


def test_a_deployments_replicas_are_independent():
    scene = Scene()
    scene.put(plain("deployment"))
    replica_set = manifest("apps/v1", "ReplicaSet", "deployment-5d9c")
    replica_set["metadata"]["uid"] = "set"
    scene.pods(replica_set, "RP")
    assert scene.stranded() == {} and scene.look(3600)["deployment"].group.status.shortfall


def test_another_schedulers_minimum_holds_across_workloads_and_bare_pods():
    scene = Scene()
    scene.put(volcano_group("group", 4))
    scene.job("workers", "RRP", pod_annotations=IN_GROUP)
    scene.pod("chief", annotations=IN_GROUP)
    assert scene.stranded() == {"group": (3, 4)}
    scene.put(volcano_group("group", 3))
    assert scene.stranded() == {}


def test_a_group_of_one_that_a_scheduler_made_hides_no_gang():
    scene = Scene()
    train, _ = scene.job("train", "RRP", pod_annotations=IN_GROUP)
    scene.put(owned_by(train, volcano_group("group", 1)))
    assert scene.stranded() == {"train": (2, 3)}


@pytest.mark.parametrize(
    "change",
    [
        {"status": {"conditions": [{"type": "Failed", "status": "True"}]}},
        {"spec": job("t", 3)["spec"] | {"suspend": True}},
    ],
)
def test_a_workload_that_is_over_is_not_stranded(change):
    scene = Scene()
    scene.put(volcano_group("group", 3))
    train, _ = scene.job("train", "RRF", pod_annotations=IN_GROUP)
    scene.put(train | change)
    assert scene.stranded() == {}


def test_a_jobset_is_one_gang_whose_later_stage_is_not_missed_before_it_is_due():
    scene = Scene()
    scene.put(volcano_group("group", 5))
    job_set = scene.put(plain("jobset"))

    def replicated(name, role, phases):
        child = scene.put(owned_by(job_set, job(name, len(phases), gpus=1)))
        return scene.pods(
            child, phases, labels={"jobset.sigs.k8s.io/replicatedjob-name": role}, annotations=IN_GROUP
        )

    (download,) = replicated("download", "download", "R")
    assert scene.stranded() == {}
    scene.move(download, "Succeeded", 3600)
    replicated("worker-0", "worker", "RR")
    replicated("worker-1", "worker", "RP")
    scene.look(3600)
    assert scene.stranded(7200) == {"jobset": (4, 5)}


def test_each_group_of_a_leader_worker_set_is_a_gang():
    scene, prefix = Scene(), "leaderworkerset.sigs.k8s.io/"
    stateful_set = example("statefulset")[-1] | {"metadata": {"name": "leaders"}}
    leaders = scene.put(owned_by(scene.put(plain("leaderworkerset")), stateful_set))
    for group, phase in enumerate(("Running", "Pending")):
        labels = {prefix + "name": "leaderworkerset", prefix + "group-index": str(group)}
        leader = scene.pod(f"leader-{group}", leaders, labels=labels | {prefix + "worker-index": "0"})
        workers = scene.put(owned_by(leader, stateful_set | {"metadata": {"name": f"workers-{group}"}}))
        scene.pod(f"worker-{group}", workers, phase=phase, labels=labels | {prefix + "worker-index": "1"})
    assert scene.stranded() == {"leaderworkerset-1": (1, 2)}


def test_a_ray_jobs_submitter_does_not_stand_in_for_a_worker():
    scene = Scene()
    ray_job = scene.put(plain("rayjob"))
    cluster = scene.put(owned_by(ray_job, plain("raycluster")))
    scene.pod("head", cluster, gpus=0, labels={"ray.io/node-type": "head", "ray.io/group": "headgroup"})
    scene.pods(cluster, "RP", labels={"ray.io/node-type": "worker", "ray.io/group": "gpu"})
    scene.pod("submitter", scene.put(owned_by(ray_job, job("submitter", 1))), gpus=0)
    assert scene.stranded() == {"rayjob": (2, 3)}


def test_a_mistyped_annotation_is_named_and_hides_nothing():
    scene = Scene()
    scene.job("train", "RRP", annotations={"tutti.dev/min-members": "1"})
    assert scene.stranded() == {"train": (2, 3)}
    assert ["did you mean tutti.dev/min-member" in each.problem for each in scene.observer.problems()] == [
        True
    ]


def test_only_volcanos_members_with_claims_and_no_requests_are_named():
    scene = Scene()
    for name, spec in {"bare": {}, "sized": {"cpu": "1"}}.items():
        scene.put(volcano_group(name, 2))
        scene.pods(None, "PP", prefix=name, gpus=0, template="gpu", annotations={VOLCANO_GROUP: name}, **spec)
    scene.pods(scene.put(job("elsewhere", 2)), "PP", gpus=0, template="gpu")
    scene.look(0)
    assert [(group.name, count) for group, count in scene.observer.without_requests()] == [("bare", 2)]
