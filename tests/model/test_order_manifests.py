"""What the objects of an order keep of the members, and what they leave out."""

from tests.support import objects
from tests.support.virtual import value_of
from tutti.model import names
from tutti.model.needs import Needs
from tutti.model.provisioning.api import Provisioning
from tutti.model.provisioning.manifests import (
    claim_copy,
    claim_sources,
    placeholder_pods,
    provisioning_request,
)
from tutti.model.provisioning.orders import Order, PodSet
from tutti.model.ranks import Rank
from tutti.model.selectors import NodeSelector

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def member(name="w", **spec):
    return value_of(objects.pod(name, group="train", labels={"app": "train"}, **spec))


def order(*pod_sets, method="Placeholders", **fields):
    spec = Provisioning(method=method, **fields.pop("spec", {}))
    return Order("id1", "ml", "train", "uid", spec, pod_sets, **fields)


def placeholders(*args, **fields):
    return list(placeholder_pods(order(*args, **fields), "home", "pause"))


def among(*values):
    expression = {"key": "zone", "operator": "In", "values": list(values)}
    return NodeSelector.from_json({"nodeSelectorTerms": [{"matchExpressions": [expression]}]})


def test_a_placeholder_needs_what_its_member_does_and_has_none_of_its_labels():
    tolerations = [{"key": "gpu", "operator": "Exists"}]
    pod = member(gpus=2, cpu="1500m", memory="1Gi", nodeSelector={"model": "a"}, tolerations=tolerations)
    (made,) = placeholders(PodSet((pod,), pod.needs), pool={"pool": "b"})

    needs = Needs.from_pod(made)
    assert (needs.requests, needs.tolerations) == (pod.needs.requests, pod.needs.tolerations)
    assert made["spec"]["nodeSelector"] == {"model": "a", "pool": "b"}
    assert made["metadata"]["labels"][names.PLACEHOLDER_FOR] == "train"
    assert not made["metadata"]["labels"].keys() & pod.labels.keys()


def test_a_node_must_match_the_affinity_the_volumes_and_the_order():
    pod = member()
    (made,) = placeholders(
        PodSet((pod,), pod.needs, (among("a", "b"), among("b", "c"))), avoided_hosts=("bad",)
    )
    affinity = Needs.from_pod(made).node_affinity
    matching = [
        (zone, host)
        for zone in "abc"
        for host in ("good", "bad")
        if affinity.matches(host, {"zone": zone, names.HOSTNAME: host})
    ]
    assert matching == [("b", "good")]


def test_rules_among_members_hold_among_placeholders_and_keep_no_other_pod_away():
    def term(app):
        return {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": app}}}

    pod = member(affinity={"podAntiAffinity": {REQUIRED: [term("train"), term("other")]}})
    one, two = placeholders(PodSet((pod, pod), pod.needs))

    (apart,) = Needs.from_pod(one).anti_affinity
    assert (apart.topology_key, apart.selector.matches(two["metadata"]["labels"])) == ("zone", True)


def test_a_host_port_becomes_one_placeholder_to_a_node():
    raw = objects.pod("w")
    raw["spec"]["containers"][0]["ports"] = [{"containerPort": 1, "hostPort": 1}]
    pod = value_of(raw)
    needs = Needs.from_pod(placeholders(PodSet((pod,), pod.needs))[0])
    assert (needs.ports, [each.topology_key for each in needs.anti_affinity]) == ((), [names.HOSTNAME])


def test_each_segment_keeps_together_by_itself():
    pod = member()
    segments = [PodSet((pod, pod), pod.needs, segment=Rank("w", first)) for first in (0, 2)]
    made = placeholders(*segments, segment_label="rack")
    (together,) = Needs.from_pod(made[0]).affinity
    assert [together.selector.matches(each["metadata"]["labels"]) for each in made] == [
        True,
        True,
        False,
        False,
    ]


def test_a_claim_that_members_share_is_one_copy_without_its_config():
    pod = member(claim="shared")
    placed = order(PodSet((pod, pod), pod.needs))
    (ref,) = claim_sources(placed)
    copy = claim_copy(placed, "home", ref, objects.claim("shared", config=[{"opaque": {}}]))

    assert copy["spec"] == objects.claim("shared")["spec"]
    used = {Needs.from_pod(each).claims[0].claim_name for each in placeholder_pods(placed, "home", "pause")}
    assert used == {copy["metadata"]["name"]}


def test_a_request_has_the_queues_class_and_one_pod_set_for_equal_pods():
    pod = member(gpus=8)
    settings = {"class_name": "queued-provisioning.gke.io", "parameters": {"maxRunDurationSeconds": "600"}}
    templates, request = provisioning_request(
        order(PodSet((pod,) * 3, pod.needs), method="ProvisioningRequest", spec=settings), "pause"
    )
    assert request["spec"] == {
        "provisioningClassName": "queued-provisioning.gke.io",
        "parameters": {"maxRunDurationSeconds": "600"},
        "podSets": [{"podTemplateRef": {"name": templates[0]["metadata"]["name"]}, "count": 3}],
    }
    assert {each["metadata"]["ownerReferences"][0]["uid"] for each in (*templates, request)} == {"uid"}
