"""When an observed gang is stranded, the GPU time that it counts, and what Tutti would have decided."""

import pytest

from tests.support.observed import Scene
from tests.support.virtual import START
from tutti.model.history.records import UsageRecord
from tutti.policy.lifecycle.records import decision_records, usage_records
from tutti.policy.lifecycle.usage import counted_up_to


def gpu_seconds(scene, name, at):
    usage = counted_up_to(scene.look(at)[name].group.status, START + at).usage
    return usage.allocated_gpu_seconds, usage.stranded_gpu_seconds


def test_a_gangs_own_grace_period_comes_before_the_default():
    scene = Scene()
    scene.job("default", "RP")
    scene.job("hasty", "RP", annotations={"tutti.dev/grace-period": "1m"})
    assert [set(scene.stranded(at)) for at in (59, 60, 599, 600)] == [
        set(),
        {"hasty"},
        {"hasty"},
        {"hasty", "default"},
    ]


def test_a_shortfall_counts_from_its_start_and_only_if_it_outlasts_the_grace_period():
    scene = Scene(16)
    _, slow = scene.job("slow", "RRRRPPPP")
    _, quick = scene.job("quick", "RP")
    scene.look(0)
    scene.move(quick[1], "Running", 300)
    scene.look(300)
    scene.look(600)
    for pod in slow[4:]:
        scene.move(pod, "Running", 1200)
    assert scene.stranded(1200) == {}
    assert gpu_seconds(scene, "slow", 3000) == (4 * 1200 + 8 * 1800, 4 * 1200)
    assert gpu_seconds(scene, "quick", 3000) == (300 + 2 * 2700, 0)


def test_a_first_look_dates_a_shortfall_by_the_pods():
    scene = Scene(16)
    _, late = scene.job("late", "PPP")
    scene.move(late[0], "Running", 1000)
    scene.move(late[1], "Running", 2000)
    replaced, _ = scene.job("replaced", "RR", size=3)
    scene.pod("replacement", replaced, phase="Pending", at=3500)
    _, failed = scene.job("failed", "RRR")
    scene.move(failed[0], "Failed", 2500)
    scene.job("uncreated", "RR", size=3)

    found = scene.look(3600)
    since = {name: (each.group.status.shortfall.since - START, each.dated) for name, each in found.items()}
    assert since == {
        "late": (1000, True),
        "replaced": (3500, True),
        "failed": (2500, True),
        "uncreated": (0, False),
    }
    assert gpu_seconds(scene, "late", 3600) == (2600 + 1600, 2600 + 1600)
    assert not found["replaced"].stranded


def test_a_member_that_was_seen_to_go_starts_the_grace_period_then():
    scene = Scene()
    _, pods = scene.job("train", "RRR")
    scene.look(3600)
    scene.remove(pods[0])
    assert [scene.stranded(at) for at in (3601, 4200, 4201)] == [{}, {}, {"train": (2, 3)}]


def test_of_two_jobs_that_block_each_other_tutti_would_have_run_the_older():
    scene = Scene(8)
    scene.job("second", "RRRRPP", at=5)
    scene.job("first", "RRRRPP")
    decisions = {name: each.decision for name, each in scene.look(3600).items()}
    assert (decisions["first"].reason, decisions["second"].reason) == ("Admitted", "InsufficientCapacity")
    assert "2 of 6" in decisions["second"].message


def test_a_job_that_fits_and_does_not_start_gets_its_own_policy():
    scene = Scene()
    scene.job("train", "RRB", annotations={"tutti.dev/on-partial-start": "Cancel"})
    assert "after 10m short of pods, cancelled it" in scene.look(3600)["train"].decision.message


def test_a_look_at_an_unchanged_gang_changes_nothing():
    scene = Scene()
    scene.job("train", "RRP")
    assert scene.look(3600) == scene.look(3700)


class Books:
    """The records that a recorder would have stored."""

    def __init__(self):
        self.stored = {}

    def take(self, scene, at):
        for each in scene.look(at).values():
            records = (*usage_records(each.group, START + at), *decision_records(each.group))
            self.stored |= {record.key: record for record in records}

    @property
    def usage(self):
        return sorted((r for r in self.stored.values() if isinstance(r, UsageRecord)), key=lambda r: r.start)

    @property
    def actions(self):
        return [(r.action, r.cause) for r in self.stored.values() if not isinstance(r, UsageRecord)]


@pytest.mark.parametrize("restart_at", [None, 500, 1200, 2000, 3500])
def test_history_has_each_gpu_second_and_decision_once_wherever_the_observer_restarts(restart_at):
    scene, books = Scene(), Books()
    train, pods = scene.job("train", "RRRR")
    for at in range(0, 4001, 100):
        if at == 1100:
            scene.remove(pods[3])
            pods[3] = scene.pod("replacement", train, phase="Pending", at=at)
        elif at == 3100:
            scene.move(pods[3], "Running", at)
        elif at == 4000:
            for pod in pods:
                scene.move(pod, "Succeeded", at)
        books.take(scene, at)
        if at == restart_at:
            scene.restart([record for record in books.usage if record.open], at)

    assert sum(record.held for record in books.usage) == 4 * 2000 + 3 * 2000
    assert [(r.start - START, r.end - START, r.wasted) for r in books.usage] == [
        (0, 1100, {}),
        (1100, 3100, {"stranded": 6000}),
        (3100, 4000, {}),
    ]
    assert books.actions == [("Stranded", "Admitted"), ("Recovered", ""), ("Ended", "Succeeded")]


def test_no_time_is_counted_twice_when_the_last_leaders_records_cannot_be_read():
    scene = Scene()
    scene.job("train", "RRP")
    scene.restart(None, 3600)
    assert scene.stranded(3600) == {"train": (2, 3)}
    assert gpu_seconds(scene, "train", 3700) == (200, 200)
