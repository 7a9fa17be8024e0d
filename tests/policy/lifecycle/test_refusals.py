"""Nodes whose kubelet refuses pods, and members that are refused while a volume is being made."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.support import objects
from tests.support.faulty import FaultyCluster
from tests.support.virtual import NAMESPACE, VirtualCluster, gpu_nodes, value_of
from tutti.model import names
from tutti.model.gang_status import MAX_REFUSING_NODES
from tutti.model.pods import PodPhase, Progress, Trouble
from tutti.model.raw import format_time
from tutti.model.volumes import StorageClass, VolumeClaim


class RefusingCluster(VirtualCluster):
    def __init__(self, *manifests, refusing):
        self.refusing, self.refusals = set(refusing), Counter()
        super().__init__(*manifests)

    def _put_pod(self, job, pod):
        if pod.node in self.refusing and job.pods[pod.uid].gated:
            self.refusals[pod.node] += 1
            assert self.refusals.total() < 500, "failed pods pile up"
            trouble = Trouble("UnexpectedAdmissionError", "no healthy devices")
            pod = replace(
                pod, phase=PodPhase.FAILED, progress=Progress(rejected=trouble, bound_at=self.now // 1)
            )
        super()._put_pod(job, pod)


def outgrown(*gpus):
    """A gang that has two pods on node n0, and wants a third where all other nodes refuse."""
    cluster = RefusingCluster(*gpu_nodes(2), refusing={f"bad{n}" for n in range(len(gpus))})
    cluster.submit("serve", 3, gpus=1, min_member=2)
    cluster.apply(*gpu_nodes(*gpus, prefix="bad"))
    return cluster


@pytest.mark.parametrize("failovers", [False, True])
def test_growth_tries_a_refusing_node_ever_more_rarely_and_uses_it_once_it_works(failovers):
    cluster, tries = outgrown(2), []
    for seconds in (4, 10, 20, 40, 80):
        cluster.advance(seconds)
        tries.append(cluster.refusals["bad0"])
        if failovers:
            job = cluster.jobs["serve"]
            for pod in [pod for pod in job.pods.values() if pod.finished]:
                cluster.delete_pod(job, pod)
            cluster.restart()
    cluster.advance(0.5)
    assert tries == [1, 2, 3, 4, 5]
    status = cluster.status("serve")
    assert "Node bad0 refused its pods (UnexpectedAdmissionError: no healthy devices)" in status.message
    assert format_time(status.refusing_nodes[0].retry_at) in status.message

    cluster.refusing.clear()
    cluster.advance(2)
    assert (len(cluster.running("serve")), cluster.status("serve").attempt) == (3, 1)


def test_a_healthy_node_is_used_during_the_backoff():
    cluster = outgrown(2)
    cluster.advance(100)
    cluster.apply(*gpu_nodes(1, prefix="new"))
    cluster.advance(1)
    assert cluster.nodes("serve") == {"n0", "new0"}


def test_replacements_and_new_attempts_share_the_backoff():
    cluster = RefusingCluster(*gpu_nodes(2), refusing=())
    job = cluster.submit("train", 2, gpus=1, grace_period="1m", backoff="1s", max_retries=50)
    cluster.refusing.add("n0")
    cluster.delete_pod(job, cluster.running("train")[0])

    cluster.advance(300)

    status = cluster.status("train")
    # One pod at 0, 5, 15 and 35 seconds, and then both at 75 and 155.
    assert (cluster.refusals["n0"], status.reason) == (8, "Backoff")
    assert "Node n0 refused" in status.message

    cluster.refusing.clear()
    cluster.annotate("train", names.RETRY_REQUEST, "now")
    cluster.advance(1)
    assert len(cluster.running("train")) == 2


def test_a_fault_on_more_nodes_than_the_status_holds_is_backed_off_from_too():
    cluster = outgrown(*[1] * (MAX_REFUSING_NODES + 6))
    cluster.advance(4)
    assert cluster.refusals.total() == MAX_REFUSING_NODES
    assert "64 nodes have refused" in cluster.status("serve").message


def test_a_refused_pod_is_dated_by_its_start_time():
    status = {"phase": "Failed", "reason": "OutOfcpu", "startTime": format_time(1000)}
    raw = objects.pod("worker", group="train", nodeName="n0") | {"status": status}
    assert value_of(raw).progress.bound_at == 1000


def refused_with_a_volume(selected_node):
    cluster = FaultyCluster(*gpu_nodes(4))
    cluster.put(("StorageClass", "disk"), StorageClass("disk", waits_for_pod=True))
    put_claim(cluster, selected_node)
    refused = iter([{"node": "", "refusal": Trouble("Unschedulable", "no storage")}])
    cluster.stuck = lambda job, number: next(refused, None)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    cluster.submit("train", 1, gpus=1, volumes=volumes, grace_period="1h", on_partial_start="Cancel")
    return cluster


def put_claim(cluster, selected_node):
    claim = VolumeClaim(NAMESPACE, "data", storage_class="disk", selected_node=selected_node)
    cluster.put(("PersistentVolumeClaim", "data"), claim)


@pytest.mark.parametrize(("selected_node", "seconds"), [("", 10), ("n0", 610)])
def test_only_a_volume_that_is_being_made_excuses_a_refusal_and_not_for_ever(selected_node, seconds):
    cluster = refused_with_a_volume(selected_node)
    cluster.advance(seconds - 1)
    assert cluster.status("train").phase == "Admitted"
    cluster.advance(2)
    assert cluster.status("train").reason == "MemberRefused"


def test_the_excuse_ends_when_the_provisioner_gives_up():
    cluster = refused_with_a_volume("n0")
    cluster.advance(100)
    put_claim(cluster, "")
    cluster.advance(21)
    assert cluster.status("train").reason == "MemberRefused"
