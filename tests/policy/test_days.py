"""Short seeded days of a shared cluster, and that each of their checks can fail. `make soak` has more."""

import pytest

from tests.support.days.virtual import VirtualDay
from tutti.policy.lifecycle import services
from tutti.policy.planner.nominations import Nominations
from tutti.policy.scheduling.cycle_throttle import CycleThrottle
from tutti.policy.scheduling.preemption import notices


@pytest.mark.parametrize("seed", [2, 7])
def test_a_day_breaks_no_invariant(seed):
    day = VirtualDay(seed).play(hours=1.5)

    assert (day.checks.violations, day.unfinished) == ([], {})
    assert (
        day.checks.tally["evictions followed by the start"] and day.checks.tally["edits of a running service"]
    )


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(26, id="gangs start beside a preemptor's terminating victims"),
        pytest.param(43, id="a new leader has yet to prove a preemptor's room"),
        pytest.param(61, id="a new leader undoes a preemptor's placement"),
        pytest.param(40, id="a stranded service's replacement is never created"),
        pytest.param(96, id="room that is kept for a replacement is named"),
    ],
)
def test_room_goes_to_the_gang_that_it_is_due_to(seed):
    assert VirtualDay(seed).play(hours=3).checks.violations == []


def hold_no_room(patch):
    patch.setattr(Nominations, "decide", lambda *_: [])
    patch.setattr(notices, "is_held", lambda *_: True)


def overlook_freed_capacity(patch):
    patch.setattr(CycleThrottle, "observe_cluster", lambda *_, **__: None)


def overlook_edits(patch):
    patch.setattr(services, "rollout_of", lambda _: None)


@pytest.mark.parametrize(
    ("fault", "seed", "violation"),
    [
        (hold_no_room, 2, "eviction in vain"),
        (overlook_freed_capacity, 12, "wait beside idle GPUs"),
        (overlook_edits, 20, "serving pod stopped"),
    ],
)
def test_a_broken_build_is_caught(monkeypatch, fault, seed, violation):
    fault(monkeypatch)

    found = VirtualDay(seed).play(hours=1.5, until=violation).checks.violations

    assert any(each.startswith(violation) for each in found)
