"""An elastic gang whose pods meet at the first of them: no other pod makes up for that one."""

from dataclasses import replace

import pytest

from tests.support.faulty import IMAGE_PULL, FaultyCluster
from tests.support.virtual import gpu_nodes, role
from tests.support.workloads import example
from tutti.cluster.workloads.submission import describe
from tutti.model.phases import Phase

FIRST = "train-worker-0"


class Numbered(FaultyCluster):
    """The controller of `train` numbers its pods, and makes none of those in `withheld`."""

    withheld = ()

    def train(self, **spec):
        worker = replace(role("worker", 4, gpus=1), essential_pod=FIRST)
        return self.submit("train", roles=[worker], min_member=2, **spec)

    def names(self):
        return sorted(pod.name for pod in self.running("train"))

    def withhold(self, *names):
        job, self.withheld = self.jobs["train"], names
        for pod in [pod for pod in job.pods.values() if pod.name in names]:
            self.delete_pod(job, pod)
        self._control(job)
        self.advance(5)

    def _put_pod(self, job, pod):
        if job.name == "train" and pod.name == pod.uid:
            taken = {other.name for other in job.pods.values()}.union(self.withheld)
            free = sorted({f"train-worker-{index}" for index in range(4)} - taken)
            if not free:
                return
            pod = replace(pod, name=free[0])
        super()._put_pod(job, pod)


def test_the_gang_does_not_start_without_it():
    cluster = Numbered(*gpu_nodes(2))
    cluster.withheld = (FIRST,)
    cluster.train()
    cluster.advance(30)
    assert not cluster.placed("train")
    assert FIRST in cluster.status("train").message

    cluster.withhold()
    assert cluster.names() == [FIRST, "train-worker-1"]


@pytest.mark.parametrize("gpus", [2, 3])
def test_a_waiting_pod_does_not_take_its_place(gpus):
    cluster = Numbered(*gpu_nodes(gpus))
    cluster.train()
    cluster.advance(5)
    before = cluster.names()

    cluster.withhold(FIRST)
    cluster.withhold()

    assert cluster.names() == before
    assert cluster.status("train").attempt == 1


def test_the_gang_is_not_whole_while_it_is_stuck():
    cluster = Numbered(*gpu_nodes(4))
    cluster.stuck = lambda job, number: IMAGE_PULL if number == 0 else None
    cluster.train()
    cluster.advance(30)
    assert len(cluster.running("train")) == 3
    assert cluster.status("train").phase is not Phase.RUNNING

    cluster.start("train")
    cluster.advance(5)
    assert cluster.status("train").phase is Phase.RUNNING


def test_it_is_never_evicted_as_surplus():
    cluster = Numbered(*gpu_nodes(4))
    cluster.stuck = lambda job, number: IMAGE_PULL if (job, number) == ("train", 0) else None
    cluster.train(preemptible=True)
    cluster.submit("urgent", 1, gpus=1, priority=100)
    cluster.advance(60)

    assert cluster.running("urgent")
    assert sorted(pod.name for pod in cluster.placed("train")) == [FIRST, "train-worker-1", "train-worker-2"]


@pytest.mark.parametrize(
    ("kind", "elastic", "expected"),
    [
        ("pytorchjob", None, []),
        ("pytorchjob", {"minReplicas": 2}, ["pytorchjob-worker-0"]),
        ("pytorchjob", {"minReplicas": 2, "rdzvHost": "etcd"}, []),
        ("jaxjob", None, ["jaxjob-worker-0"]),
        ("paddlejob", None, ["paddlejob-worker-0"]),
        ("xgboostjob", None, []),
    ],
)
def test_which_kinds_have_one(kind, elastic, expected):
    (raw,) = example(kind)
    raw["spec"]["elasticPolicy"] = elastic
    assert [each.essential_pod for each in describe(raw).gangs[0].roles if each.essential_pod] == expected
