"""A field that a newer Kubernetes client brings must be judged, and listed in `api_fields.yaml`."""

import re
from pathlib import Path

import pytest
import yaml
from kubernetes import client

import tutti
from tests.fit.bench import dra_fleet, pods
from tests.support import objects as make
from tutti.fit.demand import Unknown

LISTED = yaml.safe_load(Path(__file__).with_name("api_fields.yaml").read_text())
KINDS = (
    *("V1Pod", "V1Node", "V1ResourceSlice", "V1DeviceClass", "V1DeviceTaintRule"),
    *("ResourceV1ResourceClaim", "V1ResourceClaimTemplate"),
)
ENVELOPE = {"apiVersion", "kind", "metadata"}
# Tutti copies the first as it is, and tells the fields of the second apart by their values.
READ_WITHOUT_A_NAME = {"V1OpaqueDeviceConfiguration", "V1DeviceAttribute"}


def listed(type_name, *groups):
    entry = LISTED.get(type_name, {})
    return [field for group in groups for field in entry.get(group, "").split()]


def schema():
    """The fields of each type that can be reached from the kinds through modelled fields."""
    found, waiting = {}, list(KINDS)
    while waiting:
        name = waiting.pop()
        model = getattr(client, name)
        types = {model.attribute_map[attribute]: str(of) for attribute, of in model.openapi_types.items()}
        found[name] = sorted(types.keys() - ENVELOPE)
        for field in listed(name, "modelled"):
            waiting += [
                inner for inner in re.findall(r"\w*V1\w+", types.get(field, "")) if inner not in found
            ]
    return found


def test_each_field_is_listed_exactly_once():
    groups = ("modelled", "irrelevant", "unknown", "limit")
    assert {name: sorted(listed(name, *groups)) for name in LISTED} == schema()


def test_the_source_names_each_modelled_field():
    source = "".join(path.read_text() for path in Path(tutti.__path__[0]).rglob("*.py"))
    names = set(re.findall(r'"(\w+)"', source))
    modelled = {field for name in LISTED.keys() - READ_WITHOUT_A_NAME for field in listed(name, "modelled")}
    assert modelled - names == set()


@pytest.mark.parametrize(("name", "field"), [(name, f) for name in LISTED for f in listed(name, "unknown")])
def test_a_field_that_is_listed_as_unknown_answers_so(name, field):
    used, bench = {field: [{"name": "any"}]}, dra_fleet(1)
    option = {"name": "first", **make.request(**used)["exactly"]}
    bench.put(
        {
            "V1Device": make.resource_slice("n0", [make.device("gpu-0", **used)]),
            "V1ExactDeviceRequest": make.claim_template("gpu", make.request(**used)),
            "V1DeviceSubRequest": make.claim_template("gpu", {"name": "gpu", "firstAvailable": [option]}),
        }[name]
    )
    answer = bench.ask(pods(1, template="gpu"))
    assert isinstance(answer, Unknown) and field in answer.message
