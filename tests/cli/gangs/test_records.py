"""The commands that read PodGroups' status, against a real API server. The tests write the status."""

import asyncio
import json
import os
import signal
import sys
import time

import yaml

from tests.support.commands import store_group, tenant, tutti
from tests.support.objects import pod_group, queue
from tutti.cli.gangs import user_requests
from tutti.model import names
from tutti.model.raw import format_time

WAITING = {"phase": "Pending", "reason": "InsufficientCapacity", "message": "4 of 8 fit", "queuePosition": 1}
RUNNING = {"phase": "Running", "members": {"running": 8}}


def at(seconds):
    return format_time(1_800_000_000 + seconds)


def notice(for_uid, **more):
    return {"id": "n-1", "cause": "Preempted", "forGang": "ml/big", "forUid": for_uid, "since": at(0), **more}


async def annotations(plane, name, namespace=None):
    return (await plane.get(pod_group(name, 1, namespace=namespace)))["metadata"].get("annotations", {})


async def test_list_shows_members_reason_and_place(plane):
    assert "No gangs" in (await tutti(plane, "list")).err
    other = await plane.new_namespace()
    await store_group(plane, "second", WAITING | {"reason": "BehindOtherGang", "queuePosition": 2})
    await store_group(plane, "first", WAITING)
    await store_group(plane, "stuck", {"phase": "Admitted", "shortfall": {"since": at(0), "stranded": True}})
    await store_group(plane, "theirs", RUNNING, namespace=other)

    said = await tutti(plane, "list", kubeconfig=await tenant(plane, "list"))
    assert [line.split()[0] for line in said.out.splitlines()] == ["NAME", "stuck", "first", "second"]
    assert said.row("second")[1:6] == ["default", "Pending", "0/8", "2", "1"]
    assert (said.row("first")[-1], said.row("stuck")[-1]) == ("InsufficientCapacity", "Stranded")
    assert (await tutti(plane, "-A", "list")).row(other)[1:5] == ["theirs", "default", "Running", "8/8"]
    data = (await tutti(plane, "list", "-n", other, "-o", "json")).data
    assert [item["name"] for item in data["items"]] == ["theirs"]
    assert yaml.safe_load((await tutti(plane, "list", "-n", other, "-o", "yaml")).out) == data


async def test_refusals_give_cause_and_fix(plane):
    await store_group(plane, "train", WAITING)
    await store_group(plane, "train", WAITING, namespace=await plane.new_namespace())
    reader = await tenant(plane, "get", "list")
    for args, kubeconfig, words in (
        (["timeline", "trian"], None, "no gang trian in namespace test-"),
        (["timeline", "trian"], None, "did you mean train?"),
        (["timeline", "train", "-A"], None, "choose one with -n"),
        (["timeline", "a\x1b[2J"], None, "cannot be a gang's name"),
        (["list", "-A"], reader, "ask an administrator"),
        (["list", "--watch"], reader, "cannot watch"),
        (["cancel", "train"], reader, "cannot patch"),
    ):
        assert words in (await tutti(plane, *args, kubeconfig=kubeconfig, code=2)).err


async def test_watch_prints_each_change_and_ends_on_interrupt(plane):
    await store_group(plane, "train", WAITING)
    config, pipe = await tenant(plane, "list", "watch"), asyncio.subprocess.PIPE
    command = [sys.executable, "-m", "tutti", "list", "-w", "--kubeconfig", config]
    text = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe)
    data = await asyncio.create_subprocess_exec(*command, "-o", "json", stdout=pipe, stderr=pipe)
    try:
        assert b"REASON" in await text.stdout.readline()
        assert b"Pending" in await text.stdout.readline()
        assert json.loads(await data.stdout.readline())["phase"] == "Pending"
        await plane.patch(pod_group("train", 8), {"status": RUNNING}, "status")
        assert (await text.stdout.readline()).split()[2:4] == [b"Running", b"8/8"]
        assert json.loads(await data.stdout.readline())["phase"] == "Running"
        await plane.delete(pod_group("train", 8))
        assert b"(deleted)" in await text.stdout.readline()
    finally:
        text.send_signal(signal.SIGINT)
        data.kill()
        await data.communicate()
    assert (await text.communicate(), text.returncode) == ((b"", b""), 130)


async def test_names_are_completed_from_the_cluster(plane):
    await store_group(plane, "train", WAITING)
    await store_group(plane, "sweep", WAITING)
    words = ["_TUTTI_COMPLETE=complete_bash", "COMP_WORDS=tutti explain tr", "COMP_CWORD=2"]
    done = await plane.run("env", *words, os.path.join(os.path.dirname(sys.executable), "tutti"))
    assert done.stdout.split() == ["train"], done.stderr


async def test_timeline_points_at_the_slow_stage_and_member(plane):
    entries = [
        {"attempt": 1, "stage": "Submitted", "at": at(0)},
        {"attempt": 1, "stage": "Admitted", "at": at(3600)},
        {"attempt": 1, "stage": "Bound", "at": at(3602)},
        {"attempt": 1, "stage": "Started", "at": at(3662), "firstAt": at(3612), "slowest": "train-5"},
        {"attempt": 1, "stage": "Cancelled", "at": at(3670), "detail": "[red]lost\x1b[0m"},
        {"attempt": 2, "stage": "Submitted", "at": at(3675)},
    ]
    await store_group(plane, "train", {"phase": "Pending", "attempt": 2, "timeline": entries})
    said = await tutti(plane, "timeline", "train")
    started = " ".join(said.row("Started"))
    assert started == "Started +1h1m 1m █░░░░░░░ slowest stage; train-5 came 50s after the first"
    assert said.row("Admitted")[-1].endswith("»")
    assert "[red]lost\\x1b[0m" in said.out and "Attempt 2" in said.out
    first = (await tutti(plane, "timeline", "train", "-o", "json")).data["attempts"][0]
    assert first["slowestStage"] == "Started"
    assert [stage["seconds"] for stage in first["stages"]] == [0, 3600, 2, 60, 8]


async def test_report_reads_the_stored_usage(plane):
    usage = {"allocatedGpuSeconds": 36000, "strandedGpuSeconds": 3600, "lostGpuSeconds": 7200}
    await store_group(plane, "train", {"phase": "Succeeded", "usage": usage}, costCenter="speech")
    said = await tutti(plane, "report", "--rate", "2.5")
    assert said.row("speech")[1:10] == [
        "10.00",
        "7.00",
        "1.00",
        "2.00",
        "0.00",
        "0.00",
        "70.0%",
        "25.00",
        "7.50",
    ]
    assert f"1 gang in namespace {plane.namespace}, from 20" in said.out and "incomplete" not in said.out
    assert (await tutti(plane, "report", "-o", "json")).data["total"]["completedJobs"] == 1
    assert '"speech"' in (await tutti(plane, "report", "-o", "csv")).out
    assert (await tutti(plane, "report", "-o", "html")).out.startswith("<!doctype html>")
    for rate in ("-1", "nan", "inf"):
        assert "--rate" in (await tutti(plane, "report", f"--rate={rate}", code=2)).err


async def test_cancel_and_retry_replace_each_other_when_no_operator_answers(plane, monkeypatch):
    monkeypatch.setattr(user_requests, "ANSWER_SECONDS", 0)
    await store_group(plane, "train", WAITING)
    assert "already waiting" in (await tutti(plane, "retry", "train")).out
    assert await annotations(plane, "train") == {}
    assert "has not acted" in (await tutti(plane, "cancel", "train")).err
    assert list(await annotations(plane, "train")) == [names.CANCEL_REQUEST]
    await tutti(plane, "retry", "train")
    assert list(await annotations(plane, "train")) == [names.RETRY_REQUEST]

    await store_group(plane, "later", WAITING | {"retryAt": format_time(time.time() + 600)})
    await tutti(plane, "retry", "later")
    assert list(await annotations(plane, "later")) == [names.RETRY_REQUEST]

    await store_group(plane, "done", {"phase": "Succeeded"})
    assert "nothing to cancel" in (await tutti(plane, "cancel", "done")).out
    assert "submit the job again" in (await tutti(plane, "retry", "done", code=2)).err
    assert await annotations(plane, "done") == {}


async def test_approve_reaches_the_victims_of_that_gang_and_no_other(plane, monkeypatch):
    monkeypatch.setattr(user_requests, "ANSWER_SECONDS", 0)
    other = await plane.new_namespace()
    await plane.apply(queue("trial", evictionMode="DryRun"))
    uid = (await store_group(plane, "big", WAITING))["metadata"]["uid"]
    assert "no eviction" in (await tutti(plane, "approve", "big", code=2)).err
    await store_group(plane, "near", RUNNING | {"notice": notice(uid)})
    await store_group(plane, "far", RUNNING | {"notice": notice(uid, id="n-2")}, namespace=other)
    await store_group(plane, "unrelated", RUNNING | {"notice": notice("another", id="n-3")})
    await store_group(plane, "dry", RUNNING | {"notice": notice("another")}, queue="trial")

    assert (await tutti(plane, "approve", "big")).out.count("Approved") == 2
    assert await annotations(plane, "near") == {names.APPROVAL: "n-1"}
    assert await annotations(plane, "far", other) == {names.APPROVAL: "n-2"}
    assert await annotations(plane, "unrelated") == {}
    await tutti(plane, "approve", "unrelated")
    assert await annotations(plane, "unrelated") == {names.APPROVAL: "n-3"}
    assert "DryRun" in (await tutti(plane, "approve", "dry", code=2)).err
