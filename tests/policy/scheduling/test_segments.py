"""Segments through a gang's life: start, eviction, replacement, later stages, growth and shrinking."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.support.objects import claim_template, device_class, node, resource_slice
from tests.support.virtual import VirtualCluster, role
from tutti.model import names
from tutti.model.phases import Phase

FOURS = {"segment": {"label": "rack", "size": 4}}


def racks(*gpus, dra=False):
    """One node for each rack, named a, b and so on."""
    found = [device_class(), claim_template()] if dra else []
    for name, count in zip("abcdef", gpus, strict=False):
        found.append(node(name, gpus=0 if dra else count, labels={"rack": name}))
        found += [resource_slice(name, count)] if dra else []
    return VirtualCluster(*found)


def workers(count, indexed=True, **spec):
    plan = role("worker", count, **({"gpus": 1} if "template" not in spec else {}), **spec)
    return replace(plan, index_label=names.INDEX if indexed else "")


def by_rank(cluster, name="train"):
    pods = (pod for pod in cluster.running(name) if pod.role == "worker")
    return "".join(pod.node for pod in sorted(pods, key=lambda pod: int(pod.labels[names.INDEX])))


def on(name):
    return {"gpus": 1, "nodeSelector": {"rack": name}}


def test_segments_of_dra_devices():
    cluster = racks(6, 6, 4, dra=True)
    cluster.submit("train", roles=[workers(12, template="gpu")], topology=FOURS)
    assert by_rank(cluster) == "aaaabbbbcccc"


def test_victims_are_chosen_so_that_the_segments_fit():
    cluster = racks(6, 5, 4)
    for name, size, rack in (("dear", 2, "c"), ("cheap", 2, "a"), ("cheaper", 1, "b")):
        cluster.submit(name, size, preemptible=True, **on(rack))
        cluster.advance(100)
    cluster.submit("train", roles=[workers(12, priority=100)], topology=FOURS)
    cluster.advance(5)
    assert cluster.evicted() == {"dear"} and sorted(by_rank(cluster)) == list("aaaabbbbcccc")


def test_nothing_is_evicted_if_the_segments_would_still_not_fit():
    cluster = racks(6, 6, 3)
    cluster.submit("low", 6, gpus=1, preemptible=True)
    cluster.submit("train", roles=[workers(12, priority=100)], topology=FOURS)
    cluster.advance(600)
    assert not cluster.evicted() and cluster.status("train").reason == "Fragmented"


@pytest.mark.parametrize("indexed", [True, False])
def test_replacements_return_to_their_segments_under_a_new_leader(indexed):
    cluster = racks(5, 5)
    train = cluster.submit("train", roles=[workers(8, indexed)], topology=FOURS)
    cluster.apply(node("c", gpus=2, labels={"rack": "c"}))
    cluster.restart()
    for rack in "ab":
        cluster.delete_pod(train, next(pod for pod in cluster.running("train") if pod.node == rack))
    cluster.advance(5)
    assert Counter(pod.node for pod in cluster.running("train")) == {"a": 4, "b": 4}
    assert len(train.starts) == 1 and (not indexed or by_rank(cluster) == "aaaabbbb")


def test_a_pod_beyond_the_last_segment_does_not_stand_in_for_a_lost_member():
    cluster = racks(4, 2)
    train = cluster.submit("train", roles=[workers(5)], min_member=4, topology=FOURS)
    cluster.change_node("a", cordoned=True)
    cluster.delete_pod(train, cluster.running("train")[0])
    cluster.advance(5)
    assert by_rank(cluster) == "aaa"


def test_a_leader_starts_where_its_later_workers_can_follow():
    cluster = racks(1, 4, 4)
    roles = [role("leader", 1, gpus=1), workers(7, after_running=["leader"])]
    cluster.submit("train", roles=roles, topology=FOURS)
    (leader,) = (pod.node for pod in cluster.running("train") if pod.role == "leader")
    assert leader + by_rank(cluster) == "bbbbcccc"


def test_a_stage_after_an_initializer_and_a_launcher_outside_the_segments():
    cluster = racks(6, 6)
    later = {"after_completed": ["init"]}
    roles = [role("init", 1), role("launcher", 1, **later), workers(8, **later)]
    cluster.submit("train", roles=roles, topology={"segment": FOURS["segment"] | {"roles": ["worker"]}})
    assert {each.node: each.count for each in cluster.status("train").reserved if each.role == "worker"} == {
        "a": 4,
        "b": 4,
    }
    cluster.finish("train", "init")
    cluster.advance(5)
    assert by_rank(cluster) == "aaaabbbb" and len(cluster.running("train")) == 9


def test_an_elastic_gang_grows_and_shrinks_by_whole_segments():
    cluster = racks(4, 5, 4)
    cluster.submit("first", 2, **on("b"))
    cluster.submit("second", 1, **on("c"))
    cluster.submit("train", roles=[workers(12)], min_member=4, topology=FOURS, preemptible=True)
    assert by_rank(cluster) == "aaaa"
    cluster.submit("waits", 9, **on("a"))
    for name, expected in (("second", "aaaacccc"), ("first", "aaaaccccbbbb")):
        cluster.finish(name)
        cluster.advance(60)
        assert by_rank(cluster) == expected
    cluster.submit("urgent", 2, gpus=1, priority=100)
    cluster.advance(60)
    assert cluster.running("urgent") and by_rank(cluster) == "aaaacccc"


def test_pods_that_make_no_whole_segment_wait_and_say_so():
    cluster = racks(8)
    cluster.submit(
        "train", roles=[workers(6)], topology={"segment": FOURS["segment"] | {"roles": ["worker"]}}
    )
    cluster.advance(30)
    status = cluster.status("train")
    assert status.phase is Phase.PENDING and "Only 2 of the 4 pods of a segment" in status.message
    cluster.submit("elastic", roles=[workers(6)], min_member=4, topology=FOURS)
    assert by_rank(cluster, "elastic") == "aaaa"


def test_a_placement_is_not_committed_once_a_node_has_left_its_rack():
    cluster = VirtualCluster(*(node(name, gpus=2, labels={"rack": "a"}) for name in "xy"))
    cluster.admission_seconds = 2
    cluster.submit("train", roles=[workers(4)], topology=FOURS)
    cluster.apply(node("y", gpus=2, labels={"rack": "b"}))
    cluster.advance(60)
    assert not cluster.running("train") and cluster.status("train").reason == "Fragmented"
