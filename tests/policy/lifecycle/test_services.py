"""A service is not stopped because its owner changes it. In a rollout, the test is the controller."""

from dataclasses import replace

import pytest

from tests.support.objects import priority_class
from tests.support.virtual import VirtualCluster, gpu_nodes, role
from tutti.model.phases import Cause, Phase
from tutti.model.pods import PodPhase
from tutti.model.updates import updated
from tutti.model.workload import Rollout, Strategy


class Services(VirtualCluster):
    """The job `serve` is a service."""

    rollout = Rollout("v1", Strategy.POD_BY_POD, outdated=False)

    def serve(self, size, **options):
        return self.submit("serve", roles=[self._role(size, 1, options.pop("ordered", False))], **options)

    def scale(self, size):
        job = self.jobs["serve"]
        job.roles = (replace(job.roles[0], count=size, upfront=1 if job.roles[0].one_by_one else size),)
        job.spec = updated(job.spec, min_member=size)
        self._put_workload(job)
        self.advance(1)

    def edit(self, revision, gpus=1):
        job = self.jobs["serve"]
        self.rollout = replace(self.rollout, revision=revision, outdated=True)
        job.roles = (self._role(job.roles[0].count, gpus),)
        self._put_workload(job)
        self.advance(0.1)

    def drop(self, count, revision):
        job = self.jobs["serve"]
        for pod in [pod for pod in job.pods.values() if pod.labels["pod-template-hash"] == revision][:count]:
            self.delete_pod(job, pod)
        self._report()
        self.advance(0.1)

    def _role(self, size, gpus, ordered=False):
        plan = role("worker", size, gpus=gpus, upfront=1 if ordered else size)
        labels = plan.template.labels | {"pod-template-hash": self.rollout.revision}
        return replace(plan, one_by_one=ordered, template=replace(plan.template, labels=labels))

    def _report(self):
        job = self.jobs["serve"]
        outdated = any(pod.labels["pod-template-hash"] != self.rollout.revision for pod in job.pods.values())
        if outdated != self.rollout.outdated:
            self.rollout = replace(self.rollout, outdated=outdated)
            self._put_workload(job)

    def _control(self, job):
        plan = job.roles[0]
        if plan.one_by_one and not job.suspended:
            if len(self.running(job.name)) == len(job.pods) < plan.count:
                self._create_pod(job, plan)
            return
        super()._control(job)
        if job.name == "serve":
            self._report()

    def put(self, key, value):
        super().put(key, replace(value, rollout=self.rollout) if key == ("Job", "serve") else value)


def reasons(job):
    return {event.reason for event in job.events}


@pytest.mark.parametrize("ordered", [False, True])
def test_the_pods_of_a_scale_up_wait_together_and_the_old_ones_serve_on(ordered):
    c = Services(*gpu_nodes(4))
    c.serve(3, ordered=ordered, grace_period="10s")
    c.scale(6)
    c.restart()
    c.advance(100)
    assert (len(c.running("serve")), c.status("serve").shortfall) == (3, None)
    assert "its other pods wait" in c.status("serve").message

    c.apply(*gpu_nodes(2, prefix="new"))
    c.advance(10)
    assert (len(c.running("serve")), c.status("serve").members.minimum, c.status("serve").attempt) == (
        6,
        6,
        1,
    )


def test_a_scale_up_that_cannot_fit_beside_its_own_pods_blocks_nobody():
    c = Services(*gpu_nodes(4))
    c.serve(3)
    c.scale(5)
    c.submit("small", 1, gpus=1)
    c.advance(5)
    assert (len(c.running("serve")), len(c.running("small"))) == (3, 1)


def test_a_lost_member_is_replaced_while_a_scale_up_waits():
    c = Services(*gpu_nodes(3))
    job = c.serve(3, grace_period="10s")
    c.scale(8)
    c.advance(20)
    c.delete_pod(job, c.running("serve")[0])
    c.advance(100)
    assert (len(c.running("serve")), c.status("serve").attempt) == (3, 1)


def test_a_scale_up_preempts_as_a_start_would():
    c = Services(*gpu_nodes(4), priority_class("high", 1000))
    c.serve(2, priority_class_name="high")
    c.submit("batch", 2, gpus=1, preemptible=True)
    c.scale(4)
    c.advance(600)
    assert (len(c.running("serve")), c.evicted()) == (4, {"batch"})


def test_a_revision_that_never_fits_raises_the_alert_and_a_rollback_heals_it():
    c = Services(*gpu_nodes(4))
    job = c.serve(4, grace_period="10s", on_partial_start="Cancel")
    c.edit("v2", gpus=16)
    c.drop(2, "v1")
    c.restart()
    c.advance(100)
    assert len(c.running("serve")) == 2
    assert c.status("serve").shortfall.stranded

    c.edit("v1")
    c.drop(1, "v2")
    assert len(c.running("serve")) == 3, "a replacement does not wait for the pod that cannot fit"
    c.drop(1, "v2")
    c.advance(10)
    status = c.status("serve")
    assert (status.attempt, status.shortfall, status.service.changing_since) == (1, None, None)
    assert not job.suspended


def test_once_the_change_is_over_a_lost_member_counts_again():
    c = Services(*gpu_nodes(2))
    job = c.serve(2, grace_period="10s", on_partial_start="Cancel")
    c.edit("v2")
    c.drop(2, "v1")
    c.advance(30)
    job.frozen = True
    c.drop(1, "v2")
    c.advance(30)
    assert (c.status("serve").phase, c.status("serve").reason) == (Phase.CANCELLED, Cause.MEMBER_LOST)


def test_a_recreated_service_starts_whole_at_its_new_size():
    c = Services(*gpu_nodes(3))
    c.rollout = replace(c.rollout, strategy=Strategy.ALL_AT_ONCE)
    job = c.serve(2, grace_period="10s")
    c.scale(4)
    c.edit("v2")
    c.drop(4, "v1")
    c.advance(100)
    assert not c.running("serve")
    assert not job.suspended
    c.apply(*gpu_nodes(1, prefix="new"))
    c.advance(10)
    assert len(c.running("serve")) == 4


def test_a_waiting_service_is_corrected_by_an_edit_and_spends_no_retry():
    c = Services(*gpu_nodes(1))
    job = c.serve(4)
    c.edit("v2", gpus=0)
    c.advance(5)
    assert {pod.labels["pod-template-hash"] for pod in c.running("serve")} == {"v2"}
    assert (len(c.running("serve")), c.status("serve").retries, c.status("serve").attempt) == (4, 0, 1)
    assert Cause.REVISED in reasons(job)


def test_a_failing_new_revision_sets_off_no_policy():
    c = Services(*gpu_nodes(3))
    job = c.serve(3, policies=[{"event": "PodFailed", "action": "Cancel"}])
    c.advance(60)
    c.edit("v2")
    c.drop(1, "v1")
    c._put_pod(job, replace(c.running("serve")[-1], phase=PodPhase.FAILED))
    c.advance(5)
    assert c.status("serve").phase is Phase.RUNNING


def disown(c, name):
    c.remove("Job", name)
    c.put(("PodGroup", name), replace(c._stored["PodGroup", name], owner=None))


def test_a_gang_that_lost_its_owner_still_starts():
    c = VirtualCluster(*gpu_nodes(1))
    c.submit("train", 2, gpus=1)
    disown(c, "train")
    c.apply(*gpu_nodes(1, prefix="new"))
    c.advance(5)
    assert len(c.running("train")) == 2


def test_a_gang_that_lost_its_owner_and_its_pods_ends():
    c = VirtualCluster(*gpu_nodes(1))
    job = c.submit("train", 2, gpus=1, grace_period="10s")
    disown(c, "train")
    job.frozen = True
    for pod in list(job.pods.values()):
        c.delete_pod(job, pod)
    c.advance(30)
    assert c.status("train").phase is Phase.FAILED


def test_a_written_pod_group_remembers_succeeded_pods_through_a_long_wait():
    c = VirtualCluster(*gpu_nodes(4), priority_class("high", 1000))
    job = c.submit("train", 4, gpus=1, preemptible=True, grace_period="10s")
    job.roles = (role("worker", 2, gpus=1),)
    # Without an owner, the PodGroup says nothing of what the Job has left to run.
    c.put(("PodGroup", "train"), replace(c._stored["PodGroup", "train"], owner=None))
    done = c.running("train")[:2]
    for pod in done:
        c._put_pod(job, replace(pod, phase=PodPhase.SUCCEEDED))
    c.advance(5)
    for pod in done:
        c.delete_pod(job, job.pods[pod.uid])
    c.submit("urgent", 4, gpus=1, priority_class_name="high", runs=300)
    c.advance(200)
    c.restart()
    c.advance(400)
    assert (len(c.running("train")), c.status("train").attempt) == (2, 2)
    assert Cause.YIELDED not in reasons(job)
