"""The simulated kubelet, against the real API server's validation and the real Job controller."""

import pytest

from tests.support import objects as make
from tests.support.waiting import consistently, eventually
from tutti.sandbox.behaviour import Annotations, Behaviour, index_of
from tutti.sandbox.pod_status import Stage

HELPERS = [{"name": "setup", "image": "x"}, {"name": "sidecar", "image": "x", "restartPolicy": "Always"}]
STALLS = {
    Stage.DEVICE_PREPARATION: ("Pending", "ContainerCreating", "FailedPrepareDynamicResources"),
    Stage.IMAGE_PULL: ("Pending", "ImagePullBackOff", "Failed"),
    Stage.CONTAINER_START: ("Pending", "CreateContainerError", "Failed"),
    Stage.CRASH_LOOP: ("Running", "CrashLoopBackOff", "BackOff"),
    Stage.NOT_READY: ("Running", None, "Unhealthy"),
}


def asking(**annotations):
    return {f"sandbox.tutti.dev/{key.replace('_', '-')}": value for key, value in annotations.items()}


def is_ready(status):
    return any(each["type"] == "Ready" and each["status"] == "True" for each in status["conditions"])


async def status_when(plane, pod, holds):
    async def check():
        status = (await plane.get(pod))["status"]
        return holds(status) and status

    return await eventually(check)


async def test_a_pod_stalls_at_each_stage_and_can_go_on(plane):
    plane.kubelet.behaviour = lambda pod: Behaviour(stall=Stage(pod["metadata"]["name"]))
    _, *pods = await plane.apply(
        make.node("n"), *(make.pod(stage, initContainers=HELPERS) for stage in Stage)
    )
    for stage, pod in zip(Stage, pods, strict=True):
        status = await status_when(plane, pod, lambda status: "containerStatuses" in status)
        waiting = status["containerStatuses"][0]["state"].get("waiting", {}).get("reason")
        (event,) = {
            e["reason"] for e in await plane.events(stage) if e["source"].get("component") == "kubelet"
        }
        assert (status["phase"], waiting, event) == STALLS[stage]
        assert not is_ready(status)

        await plane.kubelet.start(pod)
        status = (await plane.get(pod))["status"]
        assert is_ready(status)
        assert list(status["containerStatuses"][0]["state"]) == ["running"]


async def test_pods_finish_fail_and_are_rejected(plane):
    plane.kubelet.behaviour = lambda pod: (
        Behaviour(reject="OutOfcpu") if pod["metadata"]["name"] == "c" else None
    )
    _, good, bad, refused = await plane.apply(
        make.node("n"), *(make.pod(x, initContainers=HELPERS) for x in "abc")
    )
    await eventually(lambda: len(plane.recorder.running()) == 2)
    await plane.kubelet.finish(good)
    await plane.kubelet.fail(bad, 42)
    await plane.kubelet.start(bad)
    for pod, expected in ((good, ("Succeeded", 0)), (bad, ("Failed", 42))):
        status = (await plane.get(pod))["status"]
        assert (
            status["phase"],
            status["containerStatuses"][0]["state"]["terminated"]["exitCode"],
        ) == expected
    status = await status_when(plane, refused, lambda status: status["phase"] == "Failed")
    assert status["reason"] == "OutOfcpu"


async def test_a_terminating_pod_keeps_its_device_while_held(plane):
    plane.kubelet.hold_termination = lambda pod: True
    *_, pod = await plane.apply(*make.dra_nodes(1, 1), make.pod("p", template="gpu"))
    await eventually(plane.recorder.running)
    await plane.delete(pod)
    await eventually(plane.recorder.deleted)
    await consistently(plane.recorder.devices_held, seconds=0.4)
    plane.kubelet.reset()
    await eventually(lambda: not plane.recorder.devices_held() and not plane.recorder.claims())
    assert await plane.get(pod) is None


async def test_annotations_stall_one_index_once_and_finish_the_job(plane):
    annotations = asking(run_for="10ms", stall="Image-Pull", indexes="1", times="1")
    _, job = await plane.apply(make.node("n"), make.job("j", 3, pod_annotations=annotations))

    def phases():
        return {index_of(pod): pod["status"]["phase"] for pod in plane.recorder.pods("j")}

    await eventually(lambda: phases() == {0: "Succeeded", 1: "Pending", 2: "Succeeded"})
    await eventually(lambda: all("containerStatuses" in pod["status"] for pod in plane.recorder.pods("j")))
    await plane.patch(job, {"spec": {"suspend": True}})
    await eventually(lambda: 1 not in phases())
    await plane.patch(job, {"spec": {"suspend": False}})
    await status_when(plane, job, lambda status: status.get("succeeded") == 3)


async def test_an_unreadable_annotation_is_reported_on_the_pod(plane):
    _, pod = await plane.apply(make.node("n"), make.pod("p", annotations=asking(run_for="soon")))

    async def warnings():
        return [
            each["message"]
            for each in await plane.events("p")
            if each["reason"] == "InvalidSandboxAnnotation"
        ]

    assert "sandbox.tutti.dev/run-for is 'soon'" in (await eventually(warnings))[0]
    assert (await plane.get(pod))["status"]["phase"] == "Pending"


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        (asking(start_after="2s", run_for="1m"), Behaviour(start_after=2, run_for=60)),
        (asking(exit_code=" 3 "), Behaviour(run_for=0, exit_code=3)),
        (asking(reject="OutOfcpu"), Behaviour(reject="OutOfcpu")),
        (asking(exit_code="3", indexes="0, 2"), Behaviour()),
    ],
)
def test_annotations_are_read(annotations, expected):
    assert Annotations().behaviour(make.pod("p", annotations=annotations)) == expected


@pytest.mark.parametrize("wrong", [{"stal": "x"}, {"stall": "x"}, {"exit_code": "256"}, {"indexes": "a"}])
def test_wrong_annotations_are_named(wrong):
    (key,) = annotations = asking(**wrong)
    with pytest.raises(ValueError, match=key):
        Annotations().behaviour(make.pod("p", annotations=annotations))
