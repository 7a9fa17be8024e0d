"""Tutti against what Kubernetes' own allocator and CEL answered. `make reference` records the answers."""

import os

import pytest

from tests.fit.reference import allocator_cases, cel_cases, verdicts

CASES = int(os.environ.get("TUTTI_FIT_CASES", "1000"))


def test_the_verdicts_are_those_of_these_cases():
    assert verdicts.recorded()["digest"] == verdicts.digest(), "run `make reference`"


@pytest.mark.parametrize("name", allocator_cases.DIRECTED)
def test_a_directed_case(name):
    expected = verdicts.recorded()["directed"][name] == "true"
    assert bool(allocator_cases.allocate(allocator_cases.DIRECTED[name])) == expected


def test_random_cases():
    letters = "".join(verdicts.recorded()["random"])[:CASES]
    ours = [bool(allocator_cases.allocate(allocator_cases.random_case(seed))) for seed in range(len(letters))]
    assert [seed for seed, letter in enumerate(letters) if ours[seed] != (letter == "t")] == []
    assert len(ours) / 5 < sum(ours) < len(ours) * 4 / 5


def test_selectors():
    recorded = cel_cases.recorded()
    assert {text: verdict for text, verdict in recorded.items() if not cel_cases.agrees(text, verdict)} == {}
    assert set(recorded.values()) == {"true", "false", "error", "rejected"}
