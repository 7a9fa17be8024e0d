"""Members that are also in one of Kubernetes' own PodGroups, which 1.34 does not have."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.fit.bench import dra_fleet, pods
from tests.support import objects as make
from tests.support.virtual import VirtualCluster, gpu_nodes, value_of
from tutti.cluster.client import ApiError
from tutti.cluster.workloads.foreign.native import ADAPTER
from tutti.fit.demand import Placed
from tutti.model.phases import Phase
from tutti.runtime.webhooks.pods import review_pod

IN_GROUP = {"schedulingGroup": {"podGroupName": "native"}}
TOPOLOGY = {"schedulingConstraints": {"topology": [{"key": "rack"}]}}


def serving(version, spec):
    async def get(path):
        if spec is ApiError:
            raise ApiError(503, "unavailable")
        return (
            {"spec": spec}
            if path == f"/apis/scheduling.k8s.io/{version}/namespaces/a/podgroups/native"
            else None
        )

    return SimpleNamespace(client=SimpleNamespace(get=get))


@pytest.mark.parametrize(
    ("version", "spec", "leaves"),
    [
        ("v1beta1", {"schedulingPolicy": {"basic": {}}, "disruptionMode": {"single": {}}}, True),
        ("v1alpha2", {"schedulingPolicy": {"gang": {"minCount": 4}}, "disruptionMode": "Pod"}, True),
        ("v1beta1", {"resourceClaims": [{"name": "channel"}]}, False),
        ("v1beta1", {"disruptionMode": {"all": {}}}, False),
        ("v1beta1", TOPOLOGY, False),
        ("v1beta1", ApiError, False),
        ("absent", {}, False),
    ],
)
async def test_a_member_leaves_a_group_that_would_only_hold_it_back(version, spec, leaves):
    request = {"namespace": "a", "object": make.pod("p", group="train", **IN_GROUP)}
    patch = (await review_pod(serving(version, spec), request)).patch
    assert ({"op": "remove", "path": "/spec/schedulingGroup"} in patch) is leaves


def test_an_adopted_group_keeps_its_topology():
    (fields,) = ADAPTER.gangs({"metadata": {"name": "native"}, "spec": TOPOLOGY}).values()
    assert fields["topology"] == {"required": "rack"}


def test_members_that_stay_in_their_group_are_ungated_only_all_at_once():
    cluster = VirtualCluster(*gpu_nodes(4))
    cluster.submit("train", 6, min_member=2, gpus=1, **IN_GROUP)
    cluster.advance(60)
    assert cluster.status("train").phase is Phase.PENDING
    cluster.apply(*gpu_nodes(2, prefix="new"))
    cluster.advance(60)
    assert len(cluster.running("train")) == 6


@pytest.mark.parametrize("size", [4, 300])
def test_a_claim_made_for_the_whole_group_is_allocated_once(size):
    bench = dra_fleet(1)
    bench.put(make.node("n0", pods=500))
    owner = {"apiVersion": "scheduling.k8s.io/v1beta1", "kind": "PodGroup", "name": "native", "uid": "g"}
    claim = make.claim("native-gpu-x")
    claim["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    bench.put(claim)
    members = [
        replace(pod, claim_names=((pod.needs.claims[0].name, "native-gpu-x"),))
        for pod in pods(size, template="gpu", **IN_GROUP)
    ]
    answer = bench.ask(members)
    assert isinstance(answer, Placed)
    assert len({hold.allocation.devices for each in answer.assignments for hold in each.claims}) == 1
    assert value_of(claim).of_native_group
