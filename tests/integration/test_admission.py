"""Gangs start whole or not at all, and say why they wait."""

import json

from tests.support.invariants import allocation_of, holds
from tests.support.objects import (
    claim,
    claim_template,
    device,
    device_class,
    dra_nodes,
    gang_job,
    job,
    manifest,
    node,
    pod,
    pod_group,
    request,
    resource_slice,
)
from tests.support.waiting import consistently, eventually

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


async def test_a_gang_with_only_claims_holds_nothing_until_all_of_it_fits(cluster):
    other = job("other", 4, template="gpu")
    await cluster.apply(*dra_nodes(2, 4), other)
    await eventually(lambda: len(cluster.recorder.running("other")) == 4)

    await cluster.apply(gang_job("train", 8, template="gpu"))
    status = await cluster.until("train", phase="Pending", reason="InsufficientCapacity")

    assert "4 of 8" in status["message"]
    assert not cluster.recorder.ever_bound("train")
    assert not holds(cluster.recorder)
    await cluster.delete(other)
    status = await cluster.until("train", phase="Running")
    assert status["members"]["running"] == 8
    stages = [entry["stage"] for entry in status["timeline"]]
    assert stages == ["Submitted", "Admitted", "ClaimsAllocated", "Bound", "Started"]
    for bound in cluster.recorder.ever_bound("train"):
        assert bound["spec"]["nodeName"] == bound["metadata"]["annotations"]["tutti.dev/node"]


async def test_each_change_of_reason_is_one_event_on_the_group_and_one_on_the_job(cluster):
    await cluster.apply(node("small", gpus=2), gang_job("train", 4, gpus=1))
    await cluster.until("train", reason="InsufficientCapacity")
    await cluster.apply(node("smaller", gpus=1))
    await cluster.apply(node("last", gpus=1))
    await cluster.until("train", phase="Running")

    async def ours():
        events = [e for e in await cluster.events("train") if e["source"].get("component") == "tutti"]
        assert sum(event["reason"] == "Admitted" for event in events) == 2
        return events

    events = await eventually(ours)
    warnings = sorted((e["involvedObject"]["kind"], e["reason"]) for e in events if e["type"] == "Warning")
    assert warnings == [("Job", "InsufficientCapacity"), ("PodGroup", "InsufficientCapacity")]


async def test_pods_may_come_before_their_group_and_mix_both_kinds_of_gpu(cluster):
    await cluster.apply(*dra_nodes(1, 2), node("both", gpus=2), resource_slice("both", 2))
    await cluster.apply(*(pod(f"w{i}", group="mix", template="gpu", gpus=1) for i in range(2)))
    await eventually(lambda: len(cluster.recorder.gated("mix")) == 2)

    await cluster.apply(pod_group("mix", 2))

    await cluster.until("mix", phase="Running")
    assert {bound["spec"]["nodeName"] for bound in cluster.recorder.bound("mix")} == {"both"}


async def test_an_elastic_gang_starts_at_its_minimum_and_grows(cluster):
    await cluster.apply(*dra_nodes(1, 3), gang_job("train", 5, {"min-member": 2}, template="gpu"))
    await eventually(lambda: len(cluster.recorder.running("train")) == 3)
    assert (await cluster.until("train", phase="Running"))["attempt"] == 1

    await cluster.apply(node("more"), resource_slice("more", 2))

    await eventually(lambda: len(cluster.recorder.running("train")) == 5)


async def test_enough_workers_do_not_make_up_for_a_missing_master(cluster):
    roles = [{"name": "master", "minMember": 1}, {"name": "worker", "minMember": 2}]
    workers = [pod(f"w{i}", group="train", labels={"tutti.dev/role": "worker"}, gpus=1) for i in range(4)]
    master = pod("m", group="train", labels={"tutti.dev/role": "master"}, nodeSelector={"head": "yes"})
    await cluster.apply(node("gpus", gpus=8), pod_group("train", 3, roles=roles), master, *workers)
    await cluster.until("train", reason="NoMatchingNodes")
    assert not cluster.recorder.ever_bound()

    await cluster.apply(node("head", labels={"head": "yes"}))

    await eventually(lambda: len(cluster.recorder.running("train")) == 5)


async def test_a_job_with_more_completions_than_parallelism_runs_to_its_end(cluster):
    waves = gang_job("waves", 2, template="gpu", job_spec={"completions": 5})
    waves["spec"]["template"]["metadata"]["annotations"] = {"sandbox.tutti.dev/run-for": "200ms"}
    await cluster.apply(*dra_nodes(1, 2), waves)

    status = await cluster.until("waves", phase="Succeeded")

    assert (status["attempt"], len(cluster.recorder.ever_bound("waves"))) == (1, 5)


async def test_a_lost_pod_is_replaced_within_the_attempt(cluster):
    await cluster.apply(*dra_nodes(2, 2), gang_job("train", 3, template="gpu", job_spec={"backoffLimit": 5}))
    await cluster.until("train", phase="Running")
    lost = cluster.recorder.running("train")[0]["metadata"]["name"]

    await cluster.kubectl("patch", "pod", lost, "--type=merge", "-p", '{"metadata":{"finalizers":null}}')
    await cluster.kubectl("delete", "pod", lost)

    await eventually(lambda: len(cluster.recorder.ever_bound("train")) == 4)
    await eventually(lambda: len(cluster.recorder.running("train")) == 3)
    assert (await cluster.status("train"))["attempt"] == 1


async def test_a_release_keeps_the_pods_own_affinity_and_waits_for_other_gates(cluster):
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]} for zone in "ab"]
    own = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    gated = pod("w1", group="train", affinity=own, schedulingGates=[{"name": "example.com/quota"}])
    await cluster.apply(node("n", labels={"zone": "b"}), pod_group("train", 2))
    await cluster.apply(pod("w0", group="train", affinity=own), gated)
    await cluster.until("train", reason="WaitingForMembers")
    assert not cluster.recorder.ever_bound()

    await cluster.patch(gated, {"spec": {"schedulingGates": [{"name": "tutti.dev/gang"}]}})

    await cluster.until("train", phase="Running")
    pin = [{"key": "metadata.name", "operator": "In", "values": ["n"]}]
    pinned = (await cluster.get(gated))["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert pinned == [term | {"matchFields": pin} for term in terms]


async def test_members_share_one_claim_and_it_is_freed_after_them(cluster):
    train = gang_job("train", 3, claim="shared")
    await cluster.apply(*dra_nodes(2, 1), claim("shared"), train)
    await cluster.until("train", phase="Running")
    assert len({bound["spec"]["nodeName"] for bound in cluster.recorder.bound("train")}) == 1
    assert allocation_of(cluster.recorder, "shared") == ["gpu-0"]

    await cluster.delete(train)

    await eventually(lambda: not cluster.recorder.devices_held())


async def test_followers_start_beside_the_pod_they_have_affinity_to(cluster):
    near = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"part": "server"}}}
    followers = [
        pod(f"a{i}", group="g", gpus=1, affinity={"podAffinity": {REQUIRED: [near]}}) for i in range(3)
    ]
    await cluster.apply(node("small", gpus=1), node("large", gpus=3), pod_group("g", 4))

    await cluster.apply(*followers, pod("server", group="g", labels={"part": "server"}))

    await cluster.until("g", phase="Running")
    assert {bound["spec"]["nodeName"] for bound in cluster.recorder.bound("g")} == {"large"}


async def test_the_large_gpu_goes_to_the_pod_that_needs_it(cluster):
    large = "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('60Gi')) >= 0"
    devices = [device("large"), device("small", memory="40Gi")]
    await cluster.apply(device_class(), node("n"), resource_slice("n", devices), pod_group("g", 2))
    await cluster.apply(claim_template(), claim_template("large", request(cel=large)))

    await cluster.apply(pod("any", group="g", template="gpu"), pod("picky", group="g", template="large"))

    await cluster.until("g", phase="Running")
    assert allocation_of(cluster.recorder, "picky") == ["large"]


async def test_bad_input_blocks_only_its_own_gang(cluster):
    broken = claim_template("broken", request(cel="device.attributes['gpu.nvidia.com'].nosuch == 1"))
    await cluster.apply(*dra_nodes(1, 4), broken, claim_template("classless", request(device_class="absent")))
    causes = {"broken": "nosuch", "classless": "absent", "missing": "missing"}
    await cluster.apply(*(gang_job(name, 2, template=name) for name in causes))
    await cluster.apply(gang_job("absurd", 2, cpu="1e60"), gang_job("good", 4, template="gpu"))

    await cluster.until("good", phase="Running")

    for name, cause in {**causes, "absurd": "cpu"}.items():

        async def names_the_cause(name=name, cause=cause):
            assert cause in (await cluster.status(name)).get("message", "")
            return True

        await eventually(names_the_cause)
    await consistently(lambda: len(cluster.recorder.ever_bound()) == 4, seconds=0.5)


async def test_only_pods_that_a_controller_makes_lose_their_field_managers(cluster):
    await cluster.apply(gang_job("train", 1), pod("bare", group="g"))
    (made,) = await eventually(lambda: cluster.recorder.pods("train"))

    assert "managedFields" not in (await cluster.get(pod(made["metadata"]["name"])))["metadata"]
    assert (await cluster.get(pod("bare")))["metadata"]["managedFields"]
    labelled = manifest("v1", "Pod", made["metadata"]["name"], labels={"team": "a"})
    await cluster.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(labelled))
    assert (await cluster.get(pod(made["metadata"]["name"])))["metadata"]["managedFields"]
