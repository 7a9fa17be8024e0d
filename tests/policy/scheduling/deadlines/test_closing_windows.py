"""Who leaves when a borrowing window closes. The virtual cluster starts at 08:00 UTC."""

import pytest

from tests.support.objects import GPU, JOB_LABEL, manifest, queue, reservation
from tests.support.sharing import HOUR, either_kind, flavor, models
from tests.support.virtual import START, VirtualCluster, gpu_nodes

NIGHT = [{"from": "22:00", "to": "06:00"}]
OPENS, CLOSES = START + 14 * HOUR, START + 22 * HOUR
SLOW = {"terminationGracePeriodSeconds": 180}


def night_queue(name="q", **spec):
    return queue(name, **{"guaranteed": {GPU: 8}, "borrowingWindows": NIGHT, **spec})


def until(cluster, at):
    cluster.advance(at - cluster.now)


def at_night(*manifests, **options):
    cluster = VirtualCluster(*manifests, **options)
    until(cluster, OPENS + 60)
    return cluster


def submit(cluster, name, size, node=None, **options):
    """A preemptible gang, younger than those before it."""
    cluster.advance(5)
    pinned = {"nodeSelector": {"kubernetes.io/hostname": node}} if node else {}
    return cluster.submit(name, size, **{"gpus": 1, "queue": "q", "preemptible": True, **pinned, **options})


def sizes(cluster):
    return {name: len(cluster.running(name)) for name in cluster.jobs}


def disruption_budget(job, allowed):
    spec = {"selector": {"matchLabels": {JOB_LABEL: job}}}
    status = {"observedGeneration": 1, "disruptionsAllowed": allowed}
    return manifest("policy/v1", "PodDisruptionBudget", job, spec=spec, status=status)


@either_kind
def test_an_elastic_gang_whose_surplus_stops_slowly_loses_only_that(dra, resource, want):
    cluster = at_night(*gpu_nodes(8, dra=dra), night_queue(guaranteed={resource: 4}), termination=170)
    job = cluster.submit("a", 6, min_member=2, queue="q", preemptible=True, **want, **SLOW)
    until(cluster, CLOSES + 600)
    assert [each["pods"] for each in job.evictions] == [2] and sizes(cluster) == {"a": 4}


@either_kind
def test_a_terminating_member_beside_its_replacement_is_no_borrowing(dra, resource, want):
    cluster = VirtualCluster(*gpu_nodes(4, dra=dra), night_queue(guaranteed={resource: 2}), termination=170)
    job = cluster.submit("a", 2, queue="q", preemptible=True, **want, **SLOW)
    cluster.advance(60)
    cluster.delete_pod(job, cluster.running("a")[0])
    cluster.advance(600)
    assert not job.evictions


def test_nobody_leaves_in_place_of_a_deleted_gangs_pods():
    namespace = manifest("v1", "Namespace", "default", labels={"tutti.dev/queue": "q"})
    cluster = at_night(*gpu_nodes(8, 8), namespace, night_queue(), termination=170)
    staying = submit(cluster, "staying", 8)
    submit(cluster, "deleted", 8, **SLOW)
    until(cluster, CLOSES - 210)
    cluster.delete("deleted")
    cluster.advance(600)
    assert not staying.evictions


@pytest.mark.parametrize(("stated", "evicted"), [(None, set()), ({"cpu": 99}, set()), ({GPU: 8}, {"a"})])
def test_a_child_that_is_cut_off_stops_evictions_if_the_guarantee_is_a_sum(stated, evicted):
    teams = queue("q", parent="dept", guaranteed={GPU: 4}), queue("y", parent="dept", guaranteed={GPU: 4})
    cluster = at_night(*gpu_nodes(8, 8, cpu="64"), night_queue("dept", guaranteed=stated), *teams)
    submit(cluster, "a", 12 if evicted else 8)
    cluster.apply(queue("y", parent="misspelt", guaranteed={GPU: 4}))
    until(cluster, CLOSES + 600)
    assert cluster.evicted() == evicted


@pytest.mark.parametrize(
    "spec",
    [
        {"guaranteed": {"nvidia.com/gpus": 8}},
        {"guaranteed": {"requests.nvidia.com/gpu": 8}, "provisioning": {"method": "Placeholders"}},
        {"guaranteed": None, "flavors": [flavor("H100", guaranteed={GPU: 8})]},
    ],
)
def test_a_misspelt_guarantee_evicts_nothing(spec):
    cluster = VirtualCluster(*models(h100=[8]), night_queue())
    submit(cluster, "a", 8)
    cluster.apply(night_queue(**spec))
    cluster.advance(600)
    assert sizes(cluster) == {"a": 8} and not cluster.evicted()


@pytest.mark.parametrize("minimum", [8, 2])
def test_nobody_leaves_in_place_of_a_gang_that_a_reservation_evicts(minimum):
    cluster = at_night(*gpu_nodes(8, 8), night_queue(), reservation("r", CLOSES, CLOSES + HOUR, "n0"))
    submit(cluster, "reserved", 8, "n0")
    other = submit(cluster, "other", 8, "n1", min_member=minimum)
    until(cluster, CLOSES + 600)
    assert sizes(cluster) == {"reserved": 0, "other": 8} and not other.evictions


def test_a_window_and_a_reservation_together_leave_an_elastic_gang_its_minimum():
    kept = reservation("r", CLOSES, CLOSES + HOUR, "n0")
    cluster = at_night(*gpu_nodes(2, 6), night_queue(guaranteed={GPU: 4}), kept)
    cluster.change_node("n1", cordoned=True)
    job = submit(cluster, "a", 8, min_member=2)
    cluster.change_node("n1", cordoned=False)
    cluster.advance(600)
    assert sizes(cluster) == {"a": 8}
    until(cluster, CLOSES + 600)
    assert sizes(cluster) == {"a": 4} and not any(each["whole"] for each in job.evictions)


def test_nobody_is_evicted_if_the_next_window_opens_before_the_notice_would_end():
    cluster = VirtualCluster(*gpu_nodes(8), queue("q"))
    submit(cluster, "a", 8)
    until(cluster, OPENS - 300)
    cluster.apply(night_queue(guaranteed=None, noticeSeconds=600))
    cluster.advance(30)
    cluster.checkpoint("a")
    cluster.advance(900)
    assert not cluster.evicted()


@pytest.mark.parametrize("minimum", [8, 2])
@pytest.mark.parametrize(("mode", "more"), [("Paused", []), ("Automatic", [disruption_budget("latest", 0)])])
def test_another_borrower_leaves_if_the_latest_may_not_be_evicted(mode, more, minimum):
    teams = queue("q", parent="dept"), queue("y", parent="dept", evictionMode=mode)
    cluster = at_night(*gpu_nodes(8, 8), night_queue("dept"), *teams, *more)
    submit(cluster, "earlier", 8)
    submit(cluster, "latest", 8, queue="y", min_member=minimum)
    until(cluster, CLOSES + 600)
    assert sizes(cluster) == {"earlier": 0, "latest": 8}


def test_a_gang_within_its_own_guarantee_does_not_leave_for_a_borrower_that_may_not_be_evicted():
    teams = queue("q", parent="dept", guaranteed={GPU: 8}), queue("y", parent="dept", evictionMode="Paused")
    cluster = at_night(*gpu_nodes(8, 8), night_queue("dept"), *teams)
    submit(cluster, "guaranteed", 8)
    submit(cluster, "paused", 8, queue="y")
    until(cluster, CLOSES + 600)
    assert not cluster.evicted()


def test_a_guaranteed_gang_does_not_wait_for_a_borrower_that_is_slow_to_stop():
    cluster = at_night(*gpu_nodes(8, 8), night_queue(), termination=1700)
    submit(cluster, "slow", 8, terminationGracePeriodSeconds=1800)
    until(cluster, CLOSES - 300)
    submit(cluster, "guaranteed", 8, preemptible=False)
    assert cluster.running("guaranteed")
    cluster.advance(1900)
    assert cluster.evicted() == {"slow"} and cluster.queue_status("q").use == f"8/8 {GPU}"


def test_a_notice_that_spans_several_windows_still_ends_the_borrowing():
    cluster = VirtualCluster(*gpu_nodes(8), queue("q"))
    submit(cluster, "a", 8)
    cluster.apply(night_queue(guaranteed=None, noticeSeconds=48 * HOUR))
    cluster.advance(49 * HOUR)
    assert cluster.evicted() == {"a"}
