import math

from tutti.policy.backoff import doubled


def test_a_wait_doubles_up_to_its_limit():
    assert [doubled(3, times, 20) for times in range(-1, 5)] == [3, 3, 6, 12, 20, 20]


def test_any_number_of_doublings_gives_a_finite_wait():
    assert math.isfinite(doubled(3, 10**6))
