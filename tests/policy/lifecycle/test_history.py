"""The records that a gang's status gives, in virtual time."""

from dataclasses import replace

import pytest

from tests.support.faulty import FaultyCluster
from tests.support.objects import node, priority_class, queue
from tests.support.virtual import START, gpu_nodes
from tutti.model import names
from tutti.model.history.records import latest
from tutti.model.history.status import MAX_INTERVALS
from tutti.model.phases import Phase
from tutti.model.pods import PodPhase
from tutti.model.updates import updated
from tutti.policy.explaining.gpu_time import GpuTimeReport
from tutti.policy.lifecycle.records import decision_records, usage_records

HOUR = 3600


def group(cluster, name="train"):
    return cluster.world.gangs[name].group


def report(cluster, since=None, until=None):
    return GpuTimeReport(usage_records(group(cluster), cluster.now), since, until or cluster.now + 1)


def hours(totals):
    return {total.name: round(total.held, 2) for total in totals}


def edit(cluster, **spec):
    stored = group(cluster)
    cluster.put(("PodGroup", "train"), replace(stored, spec=updated(stored.spec, **spec)))


def test_an_attempt_keeps_the_cost_center_that_it_was_admitted_with():
    cluster = FaultyCluster(*gpu_nodes(2))
    cluster.submit("train", 2, gpus=1, cost_center="first")
    cluster.advance(HOUR)
    edit(cluster, cost_center="second")
    cluster.advance(HOUR)
    cluster.annotate("train", names.RETRY_REQUEST, "again")
    cluster.advance(HOUR)
    edit(cluster, cost_center="third")
    cluster.advance(1)

    assert hours(report(cluster).by("cost_center")) == {"first": 4, "second": 2}


def test_time_is_split_by_gpu_model():
    cluster = FaultyCluster(
        *(node(f"n{n}", gpus=n, labels={"nvidia.com/gpu.product": f"M{n}"}) for n in (1, 3))
    )
    cluster.submit("train", 4, gpus=1)
    cluster.advance(HOUR)

    assert hours(report(cluster).by("gpu_model")) == {"M3": 3, "M1": 1}
    assert report(cluster).total.jobs == 1


def test_a_period_gets_the_size_that_the_gang_had_then():
    cluster = FaultyCluster(*gpu_nodes(8))
    job = cluster.submit("train", 8, gpus=1, min_member=2)
    cluster.advance(10 * HOUR)
    job.frozen = True
    for pod in cluster.running("train")[:6]:
        cluster.delete_pod(job, pod)
    cluster.advance(10 * HOUR)

    edge = START + 10 * HOUR
    margin = 6 * 5 / 60
    assert report(cluster, until=edge).total.held == pytest.approx(80, abs=margin)
    assert report(cluster, since=edge).total.held == pytest.approx(20, abs=margin)
    assert report(cluster).total.held == pytest.approx(100, abs=0.01)


@pytest.mark.parametrize(("checkpoint", "lost"), [(False, 8), (True, 2)])
def test_a_crash_loses_the_work_since_the_checkpoint(checkpoint, lost):
    cluster = FaultyCluster(*gpu_nodes(2))
    job = cluster.submit("train", 2, gpus=1)
    job.frozen = True
    cluster.advance(3 * HOUR)
    if checkpoint:
        cluster.checkpoint("train", members=1)
    cluster.advance(HOUR)

    saver, other = cluster.running("train")
    cluster.change("train", other, phase=PodPhase.FAILED)
    cluster.advance(1)
    cluster.delete_pod(job, saver)
    cluster.advance(1)
    cluster.put(("Job", "train"), replace(cluster.world.gangs["train"].workload, finished=Phase.FAILED))
    cluster.advance(HOUR)

    assert report(cluster).total.by_kind()["lost"] == pytest.approx(lost, abs=0.01)
    ended = decision_records(group(cluster))[-1]
    assert (ended.action, ended.cause, round(ended.lost_gpu_seconds / HOUR)) == ("Ended", "Failed", lost)


def test_records_taken_at_every_pass_add_up_after_the_status_has_forgotten_them():
    cluster, taken = FaultyCluster(*gpu_nodes(2), termination=20), []
    cluster.submit("train", 2, gpus=1)
    cluster.after_each_pass = lambda: taken.extend(usage_records(group(cluster), cluster.now))
    for number in range(MAX_INTERVALS + 4):
        cluster.advance(600)
        cluster.annotate("train", names.RETRY_REQUEST, str(number))
        cluster.restart()
    cluster.advance(600)
    cluster.finish("train")
    cluster.advance(600)

    records, usage = latest(taken), cluster.usage("train")
    assert len(records) == MAX_INTERVALS + 5 and not any(record.open for record in records)
    assert sum(record.held for record in records) == pytest.approx(usage.allocated_gpu_seconds, abs=1)
    assert sum(record.wasted.get("lost", 0) for record in records) == pytest.approx(
        usage.lost_gpu_seconds, abs=1
    )


def test_an_eviction_names_its_gainer_rule_approver_loss_and_recovery():
    cluster = FaultyCluster(
        *gpu_nodes(2),
        priority_class("high", 1000),
        queue("default", evictionMode="Approval", noticeSeconds=30),
    )
    cluster.submit("train", 2, gpus=1, preemptible=True)
    cluster.advance(HOUR)
    cluster.submit("urgent", 2, gpus=1, priority_class_name="high", runs=600)
    cluster.advance(10)
    cluster.annotate("train", names.APPROVED_BY, "ann")
    cluster.annotate("train", names.APPROVAL, cluster.status("train").notice.id)
    cluster.advance(HOUR)

    records = decision_records(group(cluster))
    actions = "Submitted Admitted Proposed Approved Noticed Evicted Admitted Recovered"
    assert [record.action for record in records] == actions.split()
    evicted = records[5]
    assert (evicted.cause, evicted.for_gang, evicted.by) == ("Preempted", "default/urgent", "ann")
    assert "priority" in evicted.rule.lower()
    assert evicted.lost_gpu_seconds == pytest.approx(2 * (HOUR + 40), abs=5)
    assert records[-1].recovery_seconds == pytest.approx(600, abs=5)
