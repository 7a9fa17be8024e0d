"""The statuses and Events that a kubelet reports, for each way that a pod can fare."""

from dataclasses import dataclass
from enum import StrEnum

from tutti.model.raw import Json


class Stage(StrEnum):
    """Where a pod can get stuck."""

    DEVICE_PREPARATION = "device-preparation"
    IMAGE_PULL = "image-pull"
    CONTAINER_START = "container-start"
    CRASH_LOOP = "crash-loop"
    NOT_READY = "not-ready"


@dataclass(frozen=True)
class Report:
    status: Json
    warnings: tuple[tuple[str, str], ...] = ()
    """The reason and message of each Event."""

    @property
    def final(self) -> bool:
        return self.status["phase"] in ("Succeeded", "Failed")


def running(pod: Json, now: str) -> Report:
    return Report(_status(pod, now, "Running", {"running": {"startedAt": now}}, ready=True))


def finished(pod: Json, now: str, exit_code: int) -> Report:
    ending = _ended(exit_code, _start_time(pod, now), now)
    return Report(_status(pod, now, "Failed" if exit_code else "Succeeded", ending, sandbox=False))


def rejected(pod: Json, now: str, reason: str) -> Report:
    cause = "the simulated kubelet was told to refuse it"
    status = {"phase": "Failed", "reason": reason, "message": f"Pod was rejected: {cause}", "startTime": now}
    return Report(status, ((reason, cause),))


def stalled(pod: Json, now: str, stage: Stage) -> Report:
    container = pod["spec"]["containers"][0]
    match stage:
        case Stage.DEVICE_PREPARATION:
            status = _status(pod, now, "Pending", _waiting("ContainerCreating"), sandbox=False)
            cause = "Failed to prepare dynamic resources: NodePrepareResources failed: simulated fault"
            return Report(status, (("FailedPrepareDynamicResources", cause),))
        case Stage.IMAGE_PULL:
            image = container.get("image", "")
            state = _waiting("ImagePullBackOff", f'Back-off pulling image "{image}"')
            causes = (f'Failed to pull image "{image}": simulated fault', "Error: ImagePullBackOff")
            return Report(_status(pod, now, "Pending", state), tuple(("Failed", cause) for cause in causes))
        case Stage.CONTAINER_START:
            cause = "failed to create the container: simulated fault"
            status = _status(pod, now, "Pending", _waiting("CreateContainerError", cause))
            return Report(status, (("Failed", f"Error: {cause}"),))
        case Stage.CRASH_LOOP:
            cause = f"back-off 10s restarting failed container={container['name']}"
            status = _status(pod, now, "Running", _waiting("CrashLoopBackOff", cause))
            for each in status["containerStatuses"]:
                each.update(restartCount=1, lastState=_ended(1, now, now))
            return Report(status, (("BackOff", f"Back-off restarting failed container {container['name']}"),))
        case Stage.NOT_READY:
            status = _status(pod, now, "Running", {"running": {"startedAt": now}})
            return Report(status, (("Unhealthy", "Readiness probe failed: simulated fault"),))


def _waiting(reason: str, message: str = "") -> Json:
    return {"waiting": {"reason": reason, "message": message}}


def _ended(exit_code: int, start: str, end: str) -> Json:
    reason = "Error" if exit_code else "Completed"
    return {"terminated": {"exitCode": exit_code, "reason": reason, "startedAt": start, "finishedAt": end}}


def _start_time(pod: Json, now: str) -> str:
    return str(pod.get("status", {}).get("startTime") or now)


def _status(pod: Json, now: str, phase: str, state: Json, ready: bool = False, sandbox: bool = True) -> Json:
    start = _start_time(pod, now)
    initializers = pod["spec"].get("initContainers") or []
    blocked = phase == "Pending" and not sandbox
    done = state if blocked else _ended(0, start, start)
    conditions = {
        "PodReadyToStartContainers": sandbox,
        "Initialized": not (blocked and initializers),
        "ContainersReady": ready,
        "Ready": ready,
        "PodScheduled": True,
    }
    before = {each["type"]: each["status"] for each in pod.get("status", {}).get("conditions") or ()}
    return {
        "phase": phase,
        "startTime": start,
        # A strategic merge keeps the conditions left out, and with them their transition times.
        "conditions": [
            {"type": name, "status": str(holds), "lastTransitionTime": now}
            for name, holds in conditions.items()
            if name != "PodScheduled" or before.get(name) != "True"
        ],
        "initContainerStatuses": [
            _container(each, state, ready)
            if each.get("restartPolicy") == "Always"
            else _container(each, done, not blocked)
            for each in initializers
        ],
        "containerStatuses": [_container(each, state, ready) for each in pod["spec"]["containers"]],
    }


def _container(container: Json, state: Json, ready: bool) -> Json:
    return {
        "name": container["name"],
        "image": container.get("image", ""),
        "imageID": "",
        "state": state,
        "ready": ready,
        "started": "running" in state,
        "restartCount": 0,
    }
