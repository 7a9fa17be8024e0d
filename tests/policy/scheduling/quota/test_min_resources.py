"""A driver that starts alone keeps its gang's minResources for the executors that it makes later."""

from dataclasses import replace

import pytest

from tests.support import objects
from tests.support.virtual import DRA_GPU, VirtualCluster, gpu_nodes, role

GPU = "nvidia.com/gpu"


def submit_driver(cluster, name, gpus, *, resource=GPU, **spec):
    cluster.submit(name, roles=[role("driver", 1)], min_resources={resource: str(gpus)}, **spec)


def make_executors(cluster, name, count, **pod_spec):
    job = cluster.jobs[name]
    job.roles = (job.roles[0], role("executor", count, **(pod_spec or {"gpus": 1})))
    cluster._put_workload(job)
    cluster.advance(2)


def sizes(cluster):
    return {name: size for name in cluster.jobs if (size := len(cluster.running(name)))}


@pytest.mark.parametrize("failover", [False, True])
@pytest.mark.parametrize(("resource", "executor"), [(GPU, {"gpus": 1}), (DRA_GPU, {"template": "gpu1"})])
def test_drivers_start_only_while_their_executors_have_room(resource, executor, failover):
    cluster = VirtualCluster(*gpu_nodes(4, dra=resource == DRA_GPU))
    for name in ("first", "second"):
        submit_driver(cluster, name, 4, resource=resource, settle=False)
    cluster.advance(5)
    if failover:
        cluster.restart()
    cluster.advance(5)
    assert sizes(cluster) == {"first": 1}
    assert "kept for the minResources of gang first" in cluster.status("second").message
    assert cluster.status("second").blocked_by == ("first",)

    for count in range(1, 5):
        make_executors(cluster, "first", count, **executor)
    assert sizes(cluster) == {"first": 5}

    cluster.finish("first")
    cluster.advance(2)
    assert sizes(cluster) == {"second": 1}


def test_other_gangs_get_only_what_is_not_kept():
    cluster = VirtualCluster(*gpu_nodes(6))
    submit_driver(cluster, "app", 4)
    cluster.submit("elastic", 6, gpus=1, min_member=1)
    cluster.submit("no-gpus", 1)
    make_executors(cluster, "app", 6)
    assert sizes(cluster) == {"app": 5, "elastic": 2, "no-gpus": 1}


def test_what_is_kept_in_one_pool_leaves_other_nodes_open():
    nodes = [*gpu_nodes(4, labels={"pool": "a"}), *gpu_nodes(8, prefix="other")]
    cluster = VirtualCluster(*nodes, objects.queue("a", nodeSelector={"pool": "a"}))
    submit_driver(cluster, "app", 4, queue="a")
    cluster.submit("anywhere", 1, gpus=4)
    assert cluster.nodes("anywhere") == {"other0"}


def test_room_on_a_cordoned_node_does_not_count():
    cluster = VirtualCluster(
        *gpu_nodes(4), objects.node("drained", gpus=8) | {"spec": {"unschedulable": True}}
    )
    for name, gpus in (("first", 4), ("second", 4), ("large", 8)):
        submit_driver(cluster, name, gpus)
    assert sizes(cluster) == {"first": 1}


def test_lowering_min_resources_frees_them_at_once():
    cluster = VirtualCluster(*gpu_nodes(4))
    submit_driver(cluster, "app", 4)
    cluster.submit("next", 1, gpus=2)
    cluster.advance(60)
    assert sizes(cluster) == {"app": 1}

    job, group = cluster.jobs["app"], cluster._stored["PodGroup", "app"]
    job.spec = job.spec.model_copy(update={"min_resources": {GPU: "2"}})
    cluster.put(("PodGroup", "app"), replace(group, spec=job.spec))
    cluster.advance(1)
    assert sizes(cluster) == {"app": 1, "next": 1}


def test_nothing_is_kept_for_members_that_have_succeeded():
    cluster = VirtualCluster(*gpu_nodes(4))
    submit_driver(cluster, "app", 4)
    make_executors(cluster, "app", 4)
    cluster.finish("app", "executor")
    cluster.submit("next", 1, gpus=4)
    assert sizes(cluster) == {"app": 1, "next": 1}


def test_the_earlier_driver_gets_its_executors_after_a_node_is_lost():
    cluster = VirtualCluster(*gpu_nodes(4))
    cluster.apply(*gpu_nodes(4, prefix="lost"))
    for name in ("z-first", "second"):
        driver = role("driver", 1, nodeSelector={"kubernetes.io/hostname": "n0"})
        cluster.submit(name, roles=[driver], min_resources={GPU: "4"})
    cluster.remove("Node", "lost0")
    for count in range(1, 5):
        for name in ("second", "z-first"):
            make_executors(cluster, name, count)
    assert sizes(cluster) == {"z-first": 5, "second": 1}


def test_executors_pass_a_gang_that_waits_for_their_driver_to_end():
    cluster = VirtualCluster(*gpu_nodes(4))
    cluster.submit("app", roles=[role("driver", 1, gpus=1)])
    cluster.submit("large", 1, gpus=4)
    make_executors(cluster, "app", 3)
    assert sizes(cluster) == {"app": 4}


@pytest.mark.parametrize(("gpus", "whole"), [(1, False), (2, True)])
def test_only_executors_beyond_min_resources_are_surplus(gpus, whole):
    queues = [objects.queue("a", guaranteed={GPU: "4"}), objects.queue("b", noticeSeconds=1)]
    cluster = VirtualCluster(*gpu_nodes(4), *queues)
    submit_driver(cluster, "app", 3, queue="b", preemptible=True)
    make_executors(cluster, "app", 4)
    cluster.submit("owner", 1, gpus=gpus, queue="a")
    cluster.advance(600)
    assert [record["whole"] for record in cluster.jobs["app"].evictions] == [whole]
    assert len(cluster.running("owner")) == 1


@pytest.mark.parametrize("waiting", ["driver", "workers"])
def test_a_waiting_gang_is_not_passed_by_way_of_min_resources(waiting):
    cluster = VirtualCluster(*gpu_nodes(0, 4))
    on_cpus = role("driver", 1, nodeSelector={"kubernetes.io/hostname": "n0"})
    cluster.submit("running", 1, gpus=2)
    if waiting == "driver":
        cluster.submit("large", roles=[on_cpus], min_resources={GPU: "4"})
        cluster.submit("small", 1, gpus=2)
    else:
        cluster.submit("large", 1, gpus=4)
        cluster.submit("small", roles=[on_cpus], min_resources={GPU: "2"})
    assert sizes(cluster) == {"running": 1}

    cluster.finish("running")
    cluster.advance(2)
    assert sizes(cluster) == {"large": 1}


def test_a_queue_is_charged_once_for_what_is_kept():
    cluster = VirtualCluster(*gpu_nodes(16), objects.queue("dev", limit={GPU: "4"}))
    for name in ("first", "second"):
        submit_driver(cluster, name, 4, queue="dev")
    cluster.advance(2)
    assert (cluster.status("second").reason, cluster.queue_status("dev").used[GPU]) == ("QuotaExceeded", "4")

    cluster.apply(objects.queue("dev", limit={GPU: "4"}, state="Closed"))
    make_executors(cluster, "first", 5)
    assert sizes(cluster) == {"first": 5}
