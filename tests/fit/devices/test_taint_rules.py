import pytest

from tests.fit.bench import BIG, devices_of, dra_fleet, pods
from tests.support import objects as make


def rule(selector, effect="NoSchedule"):
    spec = {"deviceSelector": selector, "taint": {"key": "example.com/broken", "effect": effect}}
    return make.manifest("resource.k8s.io/v1", "DeviceTaintRule", "broken", spec=spec)


@pytest.mark.parametrize(
    ("taint", "left"),
    [
        (rule({"driver": make.DRIVER, "pool": "n0", "device": "gpu-0"}), 3),
        (rule({"device": "gpu-0"}, "NoExecute"), 2),
        (rule({"pool": "n1"}), 2),
        (rule({"driver": "other.example.com"}), 4),
        (rule({}), 0),
        (rule({}, "None"), 4),
        (rule(None), 4),
        (rule({"deviceClassName": make.DRIVER, "pool": "n0"}), 2),
        (rule({"deviceClassName": "missing"}), 4),
        (rule({"selectors": [{"cel": {"expression": f"!({BIG})"}}]}), 4),
        (rule({"selectors": [{"cel": {"expression": BIG}}]}), 0),
    ],
)
def test_a_rule_takes_what_it_selects_out_of_service_while_it_exists(taint, left):
    bench, members = dra_fleet(2, 2), pods(5, template="gpu")
    assert bench.refusal(members).fitting == 4
    bench.put(taint)
    assert bench.refusal(members).fitting == left
    bench.remove("DeviceTaintRule", "broken")
    assert bench.refusal(members).fitting == 4


def test_a_rule_covers_later_slices_and_can_be_tolerated():
    bench = dra_fleet(0)
    tolerant = make.request(tolerations=[{"key": "example.com/broken", "operator": "Exists"}])
    bench.put(rule({}), make.resource_slice("n0", 1), make.claim_template("tolerant", tolerant))
    assert "taint" in bench.refusal(pods(1, template="gpu")).message
    assert devices_of(bench.assignments(pods(1, template="tolerant"))[0]) == ["gpu-0"]


def test_a_rule_that_comes_before_the_commit_fails_the_recheck():
    bench = dra_fleet(1)
    bench.assume("1-a", bench.assignments(pods(1, template="gpu")))
    bench.put(rule({"device": "gpu-0"}))
    assert "has the taint example.com/broken" in bench.verify("1-a")
