import math

import pytest

from tests.fit.bench import dra_fleet, parse, pods
from tests.fit.selector_cases import DEVICE, SELECTORS
from tests.support import objects as make
from tutti.fit.budget import Budget
from tutti.fit.demand import Demand, Invalid, NoFit, Unknown
from tutti.fit.devices.cel import Selector

(GPU,) = parse(make.resource_slice("n0", [DEVICE])).devices
FURTHER = {
    "semver('v1.2', true) == semver('1.2.0+build') && !isSemver('1.2')": True,
    "semver('1.0.0-alpha.10').isGreaterThan(semver('1.0.0-alpha.9'))": True,
    "isQuantity('1e999999999') && !isQuantity('many')": True,
    "sets.contains([1, 2], [2]) && [1, 2].isSorted() && [1, 2].sum() == 3": True,
    "quantity('many').sign() == 0": "not a quantity",
    "quantity('1').compareTo(semver('1.0.0')) == 0": "expected a quantity",
    "['a.io', device.driver].all(domain, !has(device.capacity[domain].cores))": True,
    "cel.bind(all, device.attributes, !has(all['a.io'].model))": True,
    "device.driver in ['a.io'] || 'a.io' in device.attributes": False,
    "device.driver": "not true or false",
}


@pytest.mark.parametrize(("expression", "expected"), [*SELECTORS.items(), *FURTHER.items()])
def test_a_selector_gives(expression, expected):
    verdict = Selector(expression).test(GPU, Budget(0))
    assert verdict is expected if isinstance(expected, bool) else expected in verdict


@pytest.mark.parametrize(
    ("expression", "per_device"),
    [
        ("device.attributes['a'].type == 'gpu' && device.attributes['a']['b'].size() > 1", False),
        ("cel.bind(a, device.attributes['a'], a.model == 'x')", False),
        ("device.attributes['a'].parentUUID == 'x'", True),
        ("device.attributes['a']['uu' + 'id'] == 'x'", True),
        ("size(device.attributes['a']) > 3", True),
        ("device.attributes['a'].size() > 3", True),
    ],
)
def test_only_selectors_that_might_read_an_identity_run_for_each_device(expression, per_device):
    assert Selector(expression).per_device is per_device


def test_a_selector_that_would_run_for_long_is_stopped():
    row = str(list(range(100)))
    bench = dra_fleet(1)
    bench.put(
        make.claim_template("slow", make.request(cel=f"{row}.all(a, {row}.all(b, {row}.all(c, true)))"))
    )
    bench.meter.longest_call = math.inf
    answer = bench.place(Demand(tuple(pods(1, template="slow")), 1), 100_000)
    assert isinstance(answer, Invalid) and "budget" in answer.message


def test_a_selector_for_each_of_many_devices_is_finished_over_several_tries():
    bench = dra_fleet(*[8] * 100)
    ids = ["GPU-n7-3", *"ab" * 60]
    cel = f"{ids}.exists(id, id == device.attributes['gpu.nvidia.com'].uuid)"
    bench.put(make.claim_template("one", make.request(cel=cel)))
    answers = [bench.ask(pods(2, template="one")) for _ in range(6)]
    assert isinstance(answers[0], Unknown) and isinstance(answers[-1], NoFit)
    assert bench.where(pods(1, template="one")) == ["n7"]


def test_bad_syntax_is_invalid():
    bench = dra_fleet(1)
    bench.put(make.claim_template("bad", make.request(cel="device.driver ==")))
    assert isinstance(bench.ask(pods(1, template="bad")), Invalid)


TWENTY = str(list(range(20)))
COSTLY = {
    "nested loops": f"{TWENTY}.all(a, {TWENTY}.all(b, {TWENTY}.all(c, quantity('1').sign() > 0)))",
    "doubled string": "cel.bind(s, 'ab', " + "cel.bind(s, s + s, " * 40 + "s.size() > 0" + ")" * 41,
    "doubled list": "cel.bind(s, [1], " + "cel.bind(s, [s, s], " * 20 + "s == s" + ")" * 21,
    "replacing": "'aaaaaaaaaa'" + ".replace('a', 'aaaaaaaaaa')" * 9 + ".size() > 0",
    "range": "lists.range(9000).all(a, a in lists.range(9000))",
    "computed range": "lists.range(size(device.driver) * 600).distinct().size() > 0",
    "second variable": "[['a']]" + ".transformList(i, v, v + v + v + v)" * 12 + ".size() > 0",
    "parsing": f"{TWENTY}.all(a, {TWENTY}.all(b, [1, 2, 3, 4].all(c, isCIDR(device.driver))))",
    "finding": f"{TWENTY}.all(a, {TWENTY}.all(b, device.driver.findAll('.').size() > 0))",
    "split": f"cel.bind(l, '{'a' * 90}'.split(''), l.all(a, l.all(b, sets.contains(l, l))))",
}


@pytest.mark.parametrize("expression", COSTLY.values(), ids=COSTLY)
def test_an_evaluation_that_may_take_long_is_not_begun(expression):
    bench = dra_fleet(8)
    bench.put(make.claim_template("costly", make.request(cel=expression)))
    answer = bench.ask(pods(1, template="costly"))
    assert isinstance(answer, Unknown) and answer.out_of_budget


def test_a_costly_device_class_does_not_hold_up_the_totals():
    bench, costly = dra_fleet(8), make.device_class()
    costly["metadata"]["name"] = "costly"
    costly["spec"] = {"selectors": [{"cel": {"expression": COSTLY["replacing"]}}]}
    bench.put(costly)
    assert bench.capacity({})["costly.deviceclass.resource.k8s.io/devices"] == 8000
    assert bench.free({})[f"{make.DRIVER}.deviceclass.resource.k8s.io/devices"] == 8000
