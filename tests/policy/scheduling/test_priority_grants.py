"""PriorityGrants: whom they lift, when they lapse, and what follows from that."""

from dataclasses import replace

import pytest

from tests.support.objects import priority_class, priority_grant, queue
from tests.support.virtual import VirtualCluster, gpu_nodes
from tutti.model import names
from tutti.model.phases import Reason
from tutti.model.priority_grant import GrantPhase, PriorityGrantStatus
from tutti.model.raw import format_time
from tutti.policy.explaining.analysis import analyse
from tutti.policy.lifecycle.records import decision_records

HOUR = 3600


def capped(*gpus, dra=False, **spec):
    spec = {"maxPriority": 0, "noticeSeconds": 60} | spec
    return VirtualCluster(*gpu_nodes(*gpus or [4], dra=dra), queue("q", **spec), priority_class("high", 1000))


def grant(cluster, name="g", seconds=10 * HOUR, by="lead", **spec):
    raw = priority_grant(name, cluster.now + seconds, **spec)
    raw["metadata"] |= {"creationTimestamp": format_time(cluster.now), "annotations": {names.GRANTED_BY: by}}
    cluster.apply(raw)
    cluster.advance()


def contend(cluster):
    cluster.submit("victim", 4, gpus=1, queue="q", preemptible=True)
    submit_urgent(cluster)


def submit_urgent(cluster, name="urgent", size=4, **spec):
    cluster.submit(name, size, queue="q", priority_class_name="high", **spec or {"gpus": 1})


def decisions(cluster, name="urgent"):
    return [
        each for each in decision_records(cluster.world.gangs[name].group) if each.action.startswith("Grant")
    ]


def test_a_grant_lifts_a_waiting_gang_and_history_says_who_and_why():
    cluster = capped()
    contend(cluster)
    cluster.advance(600)
    assert not cluster.evicted()
    grant(cluster)
    cluster.advance(100)
    assert cluster.evicted() == {"victim"} and cluster.running("urgent")
    (record,) = decisions(cluster)
    assert (record.action, record.by) == ("Granted", "lead")
    assert "from 0 to 1000" in record.message and record.message.endswith("Reason: a deadline")


@pytest.mark.parametrize(
    "terms",
    [
        {"gangs": ["other"]},
        {"namespace": "other"},
        {"queue": "other"},
        {"maxPriority": 0},
        {"by": ""},
        {"seconds": -1},
    ],
    ids=str,
)
def test_a_grant_lifts_nothing_beyond_its_terms(terms):
    cluster = capped()
    grant(cluster, **terms)
    contend(cluster)
    cluster.advance(600)
    assert not cluster.evicted() and not decisions(cluster)


def test_a_grant_is_a_ceiling_and_raises_no_gang_that_asks_for_less():
    cluster = capped(8)
    grant(cluster, gangs=None, maxPriority=500, gpuHours=100)
    cluster.submit("modest", 4, gpus=1, queue="q")
    submit_urgent(cluster, size=2)
    assert cluster.status("modest").priority_grant is None
    assert cluster.status("urgent").priority_grant.priority == 500
    assert cluster.grant_status("g").gpus == 2


def test_a_gang_that_waits_is_told_that_its_grant_has_expired_and_its_notices_are_withdrawn():
    cluster = capped()
    grant(cluster, seconds=30)
    contend(cluster)
    assert cluster.status("victim").notice
    cluster.advance(600)
    assert not cluster.evicted() and not cluster.status("victim").notice
    status = cluster.status("urgent")
    assert status.reason == Reason.INSUFFICIENT_CAPACITY and " PriorityGrant g expired at " in status.message


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("terms", "phase"), [({"seconds": HOUR}, GrantPhase.EXPIRED), ({"gpuHours": 4}, GrantPhase.SPENT)]
)
def test_a_grant_lapses_on_time_with_no_write_before_and_the_gang_runs_on(terms, phase, restart):
    cluster = capped()
    grant(cluster, **terms)
    submit_urgent(cluster, gpus=1, preemptible=True)
    cluster.submit("rival", 4, gpus=1, queue="q")
    cluster.advance(100)
    writes = cluster.status_writes
    if restart:
        cluster.now += 1000
        cluster.restart()
    cluster.advance(HOUR - 101 - 1000 * restart)
    assert cluster.grant_status("g").phase is GrantPhase.ACTIVE and cluster.status_writes == writes
    cluster.advance(2)
    status = cluster.grant_status("g")
    assert (status.phase, status.gpus, round(status.gpu_hours, 2)) == (phase, 0, 4)
    assert [(each.action, each.cause) for each in decisions(cluster)] == [
        ("Granted", ""),
        ("GrantLapsed", phase),
    ]
    cluster.restart()
    cluster.advance(10 * HOUR)
    assert len(cluster.running("urgent")) == 4 and not cluster.evicted()
    assert cluster.grant_status("g") == status and cluster.status("urgent").priority_grant is None


@pytest.mark.parametrize("end", ["expiry", "deletion"])
def test_a_running_gang_falls_back_to_the_ceiling(end):
    cluster = capped()
    grant(cluster, seconds=HOUR)
    submit_urgent(cluster, gpus=1, preemptible=True)
    grant(cluster, "lesser", gangs=["next"], maxPriority=500)
    submit_urgent(cluster, "next")
    cluster.advance(HOUR - 100)
    assert not cluster.evicted()
    if end == "deletion":
        cluster.remove("PriorityGrant", "g")
    cluster.advance(200 if end == "expiry" else 70)
    assert cluster.evicted() == {"urgent"}


@pytest.mark.parametrize("dra", [False, True])
def test_gangs_spend_a_grant_together_also_once_deleted_and_then_the_next(dra):
    cluster, want = capped(8, dra=dra), {"template": "gpu1"} if dra else {"gpus": 1}
    grant(cluster, gangs=None, gpuHours=8)
    grant(cluster, "next", 20 * HOUR, gangs=None)
    submit_urgent(cluster, "first", 4, **want)
    submit_urgent(cluster, "urgent", 2, **want)
    cluster.advance(HOUR)
    cluster.delete("first")
    cluster.advance(1)
    cluster.restart()
    cluster.advance(HOUR - 10)
    assert (cluster.grant_status("g").phase, cluster.grant_status("next").gpus) == (GrantPhase.ACTIVE, 0)
    cluster.advance(20)
    assert (cluster.grant_status("g").phase, cluster.grant_status("next").gpus) == (GrantPhase.SPENT, 2)
    assert cluster.status("urgent").priority_grant.name == "next"


def test_a_start_that_a_killed_leader_did_not_count_is_counted_by_the_next():
    cluster = capped()
    grant(cluster, gpuHours=4)
    submit_urgent(cluster)
    stored = cluster._stored["PriorityGrant", "g"]
    cluster.put(("PriorityGrant", "g"), replace(stored, status=PriorityGrantStatus(phase=GrantPhase.ACTIVE)))
    cluster.now += 2 * HOUR
    cluster.restart()
    cluster.advance()
    assert cluster.grant_status("g").phase is GrantPhase.SPENT


def test_under_dry_run_a_grant_only_says_what_would_go():
    cluster = capped(evictionMode="DryRun")
    grant(cluster)
    contend(cluster)
    cluster.advance(600)
    assert not cluster.evicted() and cluster.status("victim").notice.evict_at is None
    assert "Evicting gang victim would make room" in cluster.status("urgent").message


def test_explain_names_the_lowest_grant_that_would_help():
    cluster = capped(maxPriority=10)
    cluster.apply(priority_class("middle", 300))
    grant(cluster, gangs=["victim"])
    cluster.submit("victim", 4, gpus=1, queue="q", preemptible=True, priority_class_name="middle")
    submit_urgent(cluster)
    found = {each.kind: each for each in analyse(cluster.world, [], "urgent", cluster.now).suggestions}
    assert found["PriorityGrant"].facts == {"queue": "q", "maxPriority": 301}
    assert found["PriorityGrant"].then.reason is Reason.WAITING_FOR_PREEMPTION


@pytest.mark.parametrize(("on", "priority"), [("q", 100), ("department", 1000)])
def test_a_grant_lifts_no_ceiling_above_its_queue(on, priority):
    cluster = capped(parent="department")
    cluster.apply(queue("department", maxPriority=100))
    grant(cluster, queue=on)
    submit_urgent(cluster)
    assert cluster.status("urgent").priority_grant.priority == priority
