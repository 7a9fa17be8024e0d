import pytest

from tutti.model import names
from tutti.model.pods import Pod


def pod(status, **spec):
    metadata = {"uid": "u", "namespace": "default", "name": "p", "labels": {names.POD_GROUP: "g"}}
    spec = {"nodeName": "n", "containers": [{"name": "c"}], **spec}
    return Pod.from_json({"metadata": metadata, "spec": spec, "status": status})


@pytest.mark.parametrize(
    ("phase", "ends", "evicted"),
    [
        ("Succeeded", ["09", "08"], False),
        ("Succeeded", ["09", "10"], True),
        ("Succeeded", ["11"], True),
        ("Succeeded", [], True),
        ("Failed", ["09"], True),
    ],
)
def test_a_pod_that_succeeded_before_a_drain_marked_it_was_not_evicted(phase, ends, evicted):
    mark = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": "2026-01-01T00:00:10Z"}
    containers = [{"state": {"terminated": {"finishedAt": f"2026-01-01T00:00:{end}Z"}}} for end in ends]
    assert pod({"phase": phase, "conditions": [mark], "containerStatuses": containers}).was_evicted is evicted


def test_claim_names_tell_a_claim_that_is_not_made_yet_from_one_that_is_not_needed():
    templated = [{"name": name, "resourceClaimTemplateName": "t"} for name in ("made", "unneeded", "later")]
    status = {
        "resourceClaimStatuses": [{"name": "made", "resourceClaimName": "p-made"}, {"name": "unneeded"}],
        "extendedResourceClaimStatus": {"resourceClaimName": "p-extended"},
    }
    found = pod(status, resourceClaims=[{"name": "named", "resourceClaimName": "shared"}, *templated])
    assert [found.claim_name(ref) for ref in found.needs.claims] == ["shared", "p-made", "", None]
    assert found.resource_claims == ["shared", "p-made", "p-extended"]
