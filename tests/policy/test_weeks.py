"""Seeded days under random trees of queues. `make soak` plays whole weeks of many more seeds."""

import pytest

from tests.support.weeks import Week
from tutti.policy.scheduling.deadlines import registry
from tutti.policy.scheduling.preemption.reclaim import Reclaim
from tutti.policy.scheduling.quota.limits import Quota


@pytest.mark.parametrize("seed", [4, 7])
def test_no_sharing_rule_is_broken(seed):
    week = Week(seed).play(days=2)
    assert week.reclaims and not week.violations


@pytest.mark.parametrize(
    ("target", "name", "broken", "violation"),
    [
        (Quota, "excesses", lambda *_: iter(()), "over its limit"),
        (Reclaim, "is_possible", lambda _: False, "waited for its guarantee"),
        (registry, "SOURCES", (), "outside its window"),
    ],
)
def test_the_checks_catch_a_broken_build(monkeypatch, target, name, broken, violation):
    monkeypatch.setattr(target, name, broken)
    weeks = (Week(seed).play(days=2) for seed in (7, 4, 6))
    assert any(violation in what for week in weeks for _, what in week.violations)
