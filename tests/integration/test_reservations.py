"""Reservations against the real API server and scheduler."""

import time

import pytest

from tests.support.commands import tutti
from tests.support.objects import gang_job, node, pod, queue, reservation
from tests.support.waiting import eventually
from tutti.cluster.client import ApiError
from tutti.model.raw import parse_time
from tutti.model.reservation import Reservation

NOON = 1_800_014_400


def changed(**spec):
    made = reservation("bad", NOON, NOON + 60)
    made["spec"] = {key: value for key, value in (made["spec"] | spec).items() if value is not None}
    return made


async def test_a_reservation_that_cannot_be_meant_is_refused(plane):
    for spec, named in [
        ({"end": "2027-01-15T11:00:00Z"}, "end must be after start"),
        ({"end": "2027-01-15T13:00:00+01:00"}, "end must be after start"),
        ({"start": "Tuesday"}, "spec.start"),
        ({"start": "2027-01-15T11:00:00"}, "spec.start"),
        ({"start": "0000-01-15T11:00:00Z"}, "start"),
        ({"start": "2027-01-15t11:00:00z"}, "start"),
        ({"nodeSelector": None}, "spec.nodeSelector"),
        ({"queues": ["Team A"]}, "spec.queues"),
    ]:
        with pytest.raises(ApiError, match=named):
            pytest.fail(f"{await plane.apply(changed(**spec))} was accepted")
    await plane.apply(made := changed(start="2027-01-15T06:00:00-05:00"))
    assert Reservation.from_json(await plane.get(made)).spec.start == NOON - 3600


async def test_nodes_are_cleared_for_a_team_and_opened_again(cluster):
    guest = gang_job("guest", 2, {"queue": "guests", "preemptible": "true"}, gpus=2)
    queues = queue("team"), queue("guests", noticeSeconds=1, evictionMode="Approval")
    await cluster.apply(node("n0", gpus=4), *queues, guest, pod("notebook"))
    await cluster.until("guest", phase="Running")
    kept = reservation("demo", time.time() + 10, time.time() + 7200, "n0", queues=["team"], reason="launch")
    await cluster.apply(kept)

    async def in_the_way(expected):
        status = (await cluster.get(kept)).get("status") or {}
        return {each["name"]: each["reason"] for each in status.get("obstacles", ())} == expected

    async def proposed():
        return (await cluster.status("guest")).get("notice")

    await eventually(lambda: in_the_way({"guest": "AwaitsApproval", "notebook": "OrdinaryPod"}))
    await eventually(proposed)
    row = (await cluster.kubectl("get", "reservations", "demo", "--no-headers")).split()
    assert row[4:] == ['["team"]', "1", "2", "True"]
    assert "Reservation demo: launch" in (await tutti(cluster, "approve", "guest")).out
    status = await cluster.until("guest", phase="Pending", reason="Reserved")
    assert ("Evicted", "Reserved") in [(d["action"], d.get("cause")) for d in status["history"]["decisions"]]
    await eventually(lambda: in_the_way({"notebook": "OrdinaryPod"}))

    async def estimated():
        return (await cluster.status("guest")).get("estimatedStart")

    assert 0 <= parse_time(await eventually(estimated)) - parse_time(kept["spec"]["end"]) <= 120
    assert (await tutti(cluster, "list")).row("NAME")[-2] == "STARTS"
    text = (await tutti(cluster, "explain", "guest")).out
    assert "It should start by" in text
    assert "Queue guests is among the queues of Reservation demo." in text
    await cluster.apply(own := gang_job("own", 4, {"queue": "team"}, gpus=1))
    await cluster.until("own", phase="Running")
    await cluster.delete(own, kept)
    await cluster.until("guest", phase="Running")
