"""A check that is added to the list binds the attempt, preemption's proof and the forecast."""

from dataclasses import dataclass

import pytest

from tests.support.virtual import VirtualCluster, gpu_nodes
from tutti.model.phases import Reason
from tutti.policy.scheduling.checks import registry
from tutti.policy.scheduling.checks.base import AssignmentCheck, NodeRestriction, UsageLimit
from tutti.policy.scheduling.context import Exclusion
from tutti.policy.scheduling.forecast import forecast
from tutti.policy.scheduling.queued_gang import Rejection
from tutti.policy.verdicts import Wait

CLOSED = Wait(Reason.QUOTA_EXCEEDED, "The added check objects.")


class Gate:
    """Objects to the gang named `urgent` while it is closed."""

    closed = True
    seen = True

    def objects_to(self, request):
        return Gate.closed and request.gang.group.name == "urgent"

    def has_changed(self, world, now):
        changed, self.seen = self.seen != Gate.closed, Gate.closed
        return changed


class AllNodes(Gate, NodeRestriction):
    def applies_to(self, context, request):
        return self.objects_to(request)

    def exclusion(self, context, request, assignment):
        return Exclusion(assignment.nodes, CLOSED) if self.objects_to(request) else None


@dataclass(frozen=True)
class Spent:
    ever = False

    def wait(self, request):
        return CLOSED


class AnyUsage(Gate, UsageLimit):
    def is_configured(self, context):
        return True

    def excess(self, context, request, usage):
        return Spent() if self.objects_to(request) else None


class AnyAssignment(Gate, AssignmentCheck):
    def check(self, context, proposal):
        return Rejection(CLOSED) if self.objects_to(proposal.request) else None


@pytest.fixture(params=[AllNodes, AnyUsage, AnyAssignment])
def cluster(request, monkeypatch):
    monkeypatch.setattr(Gate, "closed", True)
    monkeypatch.setattr(registry, "CHECKS", (*registry.CHECKS, request.param))
    return VirtualCluster(*gpu_nodes(4))


def test_a_check_gives_its_own_reason_and_the_gang_starts_once_it_passes(cluster):
    cluster.submit("urgent", 4, gpus=1)
    status = cluster.status("urgent")
    assert (status.reason, status.message) == (CLOSED.reason, CLOSED.message)
    assert forecast(cluster.world, "urgent", cluster.now).wait.message == CLOSED.message
    Gate.closed = False
    cluster.advance(5)
    assert len(cluster.running("urgent")) == 4


def test_nobody_is_evicted_for_a_gang_that_a_check_would_reject(cluster):
    cluster.submit("victim", 4, gpus=1, preemptible=True)
    cluster.submit("urgent", 4, gpus=1, priority=100)
    cluster.advance(600)
    assert len(cluster.running("victim")) == 4 and cluster.status("victim").notice is None
    Gate.closed = False
    cluster.advance(600)
    assert len(cluster.running("urgent")) == 4
