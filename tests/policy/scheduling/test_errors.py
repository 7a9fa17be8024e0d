"""An exception while one gang is scheduled leaves nothing of that gang behind, and the gang is retried."""

from dataclasses import replace

import pytest

from tests.support import objects
from tests.support.virtual import VirtualCluster, gpu_nodes, role
from tutti.policy.scheduling import scheduler, tuning
from tutti.policy.scheduling.backfill.passing import Protections
from tutti.policy.scheduling.preemption.notices import Notices
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.held_capacity import HeldCapacity
from tutti.policy.world import World


@pytest.fixture
def errors(monkeypatch):
    """Takes the errors out of each plan, so that the same scheduler carries on."""
    found, plan = [], scheduler.Scheduler.plan

    def without_errors(*arguments):
        result = plan(*arguments)
        found.extend(key for key, _ in result.errors)
        return replace(result, errors=[])

    monkeypatch.setattr(scheduler.Scheduler, "plan", without_errors)
    return found


def fail_once_after(monkeypatch, owner, name, when=lambda *_: True):
    original = getattr(owner, name)

    def failing(*arguments, **options):
        result = original(*arguments, **options)
        if when(*arguments):
            monkeypatch.setattr(owner, name, original)
            raise ZeroDivisionError
        return result

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize(
    "step",
    [
        (World, "begin"),
        (HeldCapacity, "record_admission"),
        (QueueUsage, "refresh", lambda usage: "bad" in usage.holders),
        (Protections, "promise"),
    ],
    ids=lambda step: step[1],
)
def test_a_half_made_admission_frees_its_nodes_and_quota(monkeypatch, errors, step):
    cluster = VirtualCluster(*gpu_nodes(4), objects.queue("default", limit={objects.GPU: "4"}))
    fail_once_after(monkeypatch, *step)
    roles = [role("worker", 2, gpus=1), role("launcher", 1, after_running=["worker"], gpus=1)]
    cluster.submit("bad", roles=roles, settle=False)
    cluster.submit("good", 4, gpus=1)
    assert errors == ["default/bad"] and "ZeroDivisionError" in cluster.status("bad").message
    assert len(cluster.running("good")) == 4 and not cluster.world.in_flight
    cluster.finish("good")
    cluster.advance(tuning.ERROR_RETRY_SECONDS + 1)
    assert len(cluster.running("bad")) == 3


def test_a_half_made_preemption_leaves_no_notice(monkeypatch, errors):
    cluster = VirtualCluster(*gpu_nodes(4))
    cluster.submit("victim", 4, gpus=1, preemptible=True)
    fail_once_after(monkeypatch, Notices, "issue")
    cluster.submit("bad", 4, gpus=1, priority=100)
    assert errors == ["default/bad"] and cluster.status("victim").notice is None
    cluster.advance(600)
    assert len(cluster.running("bad")) == 4


def test_a_gang_whose_request_raised_is_retried_although_nothing_changes(monkeypatch, errors):
    cluster = VirtualCluster(*gpu_nodes(4))
    with monkeypatch.context() as patch:
        patch.setattr(scheduler, "request_of", lambda *_: 1 / 0)
        cluster.submit("bad", 4, gpus=1)
        cluster.advance(5)
    assert set(errors) == {"default/bad"} and not cluster.running("bad")
    cluster.advance(tuning.ERROR_RETRY_SECONDS)
    assert len(cluster.running("bad")) == 4
