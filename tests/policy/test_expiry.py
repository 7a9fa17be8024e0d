"""When a finished gang's PodGroup may be deleted."""

from dataclasses import replace

import pytest

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.phases import Cause, Phase
from tutti.model.raw import Owner
from tutti.model.workload import Workload
from tutti.policy.expiry import expires_at

JOB = Workload(Owner("batch/v1", "Job", "a", "1"), "default", 1, "job-1", ())
SPEC = PodGroupSpec(min_member=1, ttl_seconds_after_finished=10)
STATUS = PodGroupStatus(phase=Phase.CANCELLED, reason=Cause.REQUESTED, finished_at=100.0)
GROUP = PodGroup(
    "a", "default", "a", 1, 1, 0.0, False, {names.WORKLOAD_ID: JOB.id}, {}, JOB.ref, SPEC, STATUS
)


@pytest.mark.parametrize(
    ("group", "workload", "deadline"),
    [
        pytest.param(GROUP, JOB, 110, id="finished"),
        pytest.param(replace(GROUP, spec=PodGroupSpec(min_member=1)), JOB, None, id="no time to live"),
        pytest.param(replace(GROUP, status=PodGroupStatus()), JOB, None, id="pending"),
        pytest.param(replace(GROUP, annotations={names.RETRY_REQUEST: "1"}), JOB, None, id="retry requested"),
        pytest.param(GROUP, None, None, id="workload not seen yet"),
        pytest.param(GROUP, replace(JOB, deleting=True), None, id="workload being deleted"),
        pytest.param(GROUP, replace(JOB, stoppable=False), 130, id="pods may be recreated"),
        pytest.param(GROUP, replace(JOB, stoppable=False, finished=Phase.FAILED), 110, id="workload ended"),
    ],
)
def test_the_deadline(group, workload, deadline):
    assert expires_at(Gang(group, (), workload)) == deadline
