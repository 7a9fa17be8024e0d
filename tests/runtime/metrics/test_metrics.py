"""Metrics in virtual time, from the states that a PodGroup is stored in."""

import itertools

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tutti.cluster.informer import Informer
from tutti.model.group import PodGroup
from tutti.model.queue import Queue
from tutti.model.raw import format_time
from tutti.model.resources import POD_GROUPS, QUEUES
from tutti.runtime.metrics.registry import Metrics

T0 = 1_800_000_000
ALLOCATED, STRANDED, LOST = (f"tutti_{kind}_gpu_seconds_total" for kind in ("allocated", "stranded", "lost"))


class Rig:
    def __init__(self):
        self.now = 0
        self.groups, self.queues = Informer(POD_GROUPS, PodGroup.from_json), Informer(QUEUES, Queue.from_json)
        self._versions = itertools.count(1)
        self.restart()

    def restart(self):
        self.metrics = Metrics(lambda: T0 + self.now)
        self.stop = self.metrics.follow(self.groups, self.queues)

    def _metadata(self, name, created=0):
        version = str(next(self._versions))
        return {"name": name, "uid": name, "resourceVersion": version, "creationTimestamp": at(created)}

    def store(self, now, name="train", spec=None, created=0, **status):
        self.now = now
        metadata = {**self._metadata(name, created), "namespace": "team"}
        self.groups.observe(
            {"metadata": metadata, "spec": {"minMember": 8, **(spec or {})}, "status": status}
        )

    def store_queue(self, name, **spec):
        self.queues.observe({"metadata": self._metadata(name), "spec": spec})

    def delete_all(self, now):
        self.now = now
        self.groups.clear()

    def samples(self, name, now=None, **labels):
        self.now = self.now if now is None else now
        families = text_string_to_metric_families(self.metrics.render().decode())
        return [
            s for f in families for s in f.samples if s.name == name and labels.items() <= s.labels.items()
        ]

    def read(self, name, now=None, **labels):
        found = self.samples(name, now, **labels)
        assert found, f"no series {name} {labels}"
        return sum(sample.value for sample in found)


def at(seconds):
    return format_time(T0 + seconds)


def usage(gpus, counted_at, allocated=0, stranded=0, lost=0, waited=0):
    totals = {"allocatedGpuSeconds": allocated, "strandedGpuSeconds": stranded, "lostGpuSeconds": lost}
    return {"gpus": gpus, "countedAt": at(counted_at), "waitedSeconds": waited, **totals}


def release(since, cause="PartialStart"):
    return {"cause": cause, "message": "", "since": at(since), "then": "Pending"}


@pytest.fixture
def rig():
    return Rig()


def test_four_workers_that_wait_twenty_minutes_strand_eighty_gpu_minutes(rig):
    rig.store(0, phase="Admitted", usage=usage(4, 0), shortfall={"since": at(0)})
    assert (rig.read(ALLOCATED, 599), rig.read(STRANDED), rig.read("tutti_stranded_gpus")) == (4 * 599, 0, 0)
    shortfall = {"since": at(0), "stranded": True}
    rig.store(600, phase="Admitted", usage=usage(4, 600, 2400, 2400), shortfall=shortfall)
    assert (rig.read(STRANDED, 900), rig.read("tutti_stranded_gpus")) == (3600, 4)
    rig.store(1200, phase="Running", usage=usage(8, 1200, 4800, 4800))
    assert (rig.read(ALLOCATED, 3000) / 60, rig.read(STRANDED) / 60) == (320, 80)
    assert not rig.samples("tutti_gang_stranded")


def test_a_write_that_trails_a_scrape_takes_nothing_back_and_counts_nothing_twice(rig):
    rig.store(0, phase="Running", usage=usage(8, 0))
    assert rig.read(ALLOCATED, 101) == 808
    rig.store(102, phase="Running", usage=usage(1, 100, 800))
    assert rig.read(ALLOCATED) == 808
    assert rig.read(ALLOCATED, 200) == 900


def test_a_deleted_gang_counts_up_to_its_deletion(rig):
    rig.store(0, phase="Running", usage=usage(8, 0))
    rig.delete_all(50)
    assert rig.read(ALLOCATED, 500) == 400
    assert rig.read("tutti_gangs") == 0


def test_a_new_leader_counts_no_history(rig):
    rig.store(0, phase="Running", admittedAt=at(0), retries=2, usage=usage(8, 0, 9000, 500, 700, 30))
    rig.store(0, "old", phase="Succeeded")
    rig.now = 1000
    rig.restart()
    rig.store(1000, "listed-late", phase="Failed", retries=3, usage=usage(0, 10, 9000))
    assert [rig.read(name, 1010) for name in (ALLOCATED, STRANDED, LOST)] == [80, 0, 0]
    for name in ("gangs_finished_total", "retries_total", "time_to_admission_seconds_count"):
        assert rig.read(f"tutti_{name}") == 0


def test_a_standby_exports_no_gang_series_and_does_not_count_the_other_term(rig):
    rig.store(0, phase="Running", usage=usage(1, 0))
    rig.metrics.set_fence_live(True)
    rig.now = 10
    rig.stop()
    assert b"queue=" not in rig.metrics.render()
    assert not rig.samples("tutti_fence_live")
    rig.store(100, phase="Running", usage=usage(1, 100, 100))
    rig.metrics.follow(rig.groups)
    assert rig.read(ALLOCATED, 105) == 15


def test_an_attempt_fills_each_histogram_once(rig):
    rig.store(0, reason="InsufficientCapacity")
    assert rig.read("tutti_waiting_gangs", reason="InsufficientCapacity") == 1
    admitted = {"admittedAt": at(40), "usage": usage(8, 40, waited=40)}
    rig.store(40, phase="Admitted", **admitted)
    rig.store(47, phase="Running", **admitted)
    rig.store(60, phase="Running", message="changed", **admitted)
    rig.store(100, phase="Releasing", retries=1, release=release(100, "MemberLost"), **admitted)
    assert rig.read("tutti_longest_release_seconds", 120) == 20
    rig.store(130, phase="Cancelled", retries=1, usage=usage(0, 130, 720, lost=424, waited=40))
    rig.store(140, phase="Cancelled", retries=1, usage=usage(0, 140, 720, lost=424, waited=40))
    for name, seconds in {
        "time_to_admission": 40,
        "time_to_full_membership": 7,
        "cancel_to_release": 30,
    }.items():
        assert [rig.read(f"tutti_{name}_seconds_{part}") for part in ("count", "sum")] == [1, seconds]
    assert rig.read("tutti_attempts_stopped_total", cause="MemberLost") == 1
    assert rig.read("tutti_gangs_finished_total", outcome="Cancelled") == 1
    assert (rig.read("tutti_retries_total"), rig.read(LOST)) == (1, 424)


@pytest.mark.parametrize("afterwards", ["Pending", "Running", "Cancelled", "deleted"])
def test_a_cancelled_gang_is_named_for_five_minutes(rig, afterwards):
    rig.store(600, phase="Releasing", strandedAt=at(600), release=release(600))
    if afterwards == "deleted":
        rig.delete_all(603)
    else:
        rig.store(603, phase=afterwards, strandedAt=at(600))
    assert rig.read("tutti_gang_stranded", 899, namespace="team", gang="train") == 1
    assert not rig.samples("tutti_gang_stranded", 900)


def test_a_wait_is_counted_from_the_last_release_and_not_while_suspended(rig):
    spec, timeline = {"maxWait": "10m"}, [{"attempt": 1, "stage": "Released", "at": at(5000)}]
    rig.store(5000, spec=spec, reason="Backoff", timeline=timeline)
    rig.store(5000, "paused", spec=spec, reason="Suspended")
    assert rig.read("tutti_overdue_gangs", 5600) == 0
    assert (rig.read("tutti_overdue_gangs", 5601), rig.read("tutti_longest_wait_seconds")) == (1, 601)


def test_a_dry_run_awaits_no_approval(rig):
    notice = {"id": "1", "cause": "Preempted", "forGang": "a/b", "forUid": "b", "since": at(0)}
    backfill = {"passed": "a/b", "passedUid": "b", "until": at(0), "overrun": True}
    rig.store_queue("asks", evictionMode="Approval")
    rig.store_queue("dry", evictionMode="DryRun")
    rig.store(0, "a", {"queue": "asks"}, phase="Running", notice=notice)
    rig.store(0, "approved", {"queue": "asks"}, phase="Running", notice={**notice, "evictAt": at(60)})
    rig.store(0, "b", {"queue": "dry"}, phase="Running", notice=notice, backfill=backfill)
    for name, started in (("proposed", False), ("started", True)):
        rig.store(0, name, {"queue": "asks"}, preemption={"id": "pods-1", "pods": 3, "started": started})
    assert [rig.read("tutti_evictions_awaiting_approval", queue=name) for name in ("asks", "dry")] == [2, 0]
    assert rig.read("tutti_overrunning_gangs", queue="dry") == 1


def test_evictions_are_counted_from_zero(rig):
    rig.store_queue("research")
    names = ("tutti_evictions_total", "tutti_evictions_without_checkpoint_total")
    assert [rig.read(name, queue="research") for name in names] == [0, 0]
    rig.metrics.count_eviction("research", "Reclaimed", checkpointed=True)
    rig.metrics.count_eviction("research", "Preempted", checkpointed=False)
    assert [rig.read(name, queue="research") for name in names] == [2, 1]


def test_a_mistyped_queue_is_forgotten_and_a_stored_one_is_not(rig):
    rig.store_queue("research")
    rig.store(0, spec={"queue": "reserch"})
    rig.delete_all(1)
    assert rig.samples(ALLOCATED, 2, queue="reserch")
    assert {sample.labels["queue"] for sample in rig.samples(ALLOCATED, 4000)} == {"default", "research"}
    assert b"reserch" not in rig.metrics.render()
