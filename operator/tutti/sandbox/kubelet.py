"""One simulated kubelet for all nodes. It runs no container; it reports what a real one would."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial

from tutti.cluster.client import STRATEGIC, ApiError, Client
from tutti.model.raw import Json, format_time
from tutti.model.resources import EVENTS, PODS
from tutti.sandbox import pod_status
from tutti.sandbox.behaviour import Annotations, Behaviour
from tutti.sandbox.follow import Follower
from tutti.sandbox.pod_status import Report, Stage

SIGTERM_EXIT_CODE = 143
Reporter = Callable[[Json, str], Report]


@dataclass
class _Life:
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)
    scripted: bool = True
    """False once a method or a deletion has taken the pod over from its behaviour."""
    ended: bool = False
    terminating: bool = False


class Kubelet:
    def __init__(self, client: Client) -> None:
        self.behaviour: Callable[[Json], Behaviour | None] = lambda pod: None
        """Asked once for each pod, when it is bound. None leaves the choice to the pod's annotations."""
        self.hold_termination: Callable[[Json], bool] = lambda pod: False
        """A deleted pod stays Terminating for as long as this holds."""
        self._client = client
        self._annotations = Annotations()
        self._lives: dict[str, _Life] = {}
        self._pods = Follower(client, PODS, self._on_pod, fieldSelector="spec.nodeName!=")
        self._tasks: set[asyncio.Task[None]] = set()

    def reset(self) -> None:
        self.behaviour = lambda pod: None
        self.hold_termination = lambda pod: False

    async def run(self) -> None:
        try:
            await self._pods.run()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def start(self, pod: Json) -> None:
        await self._take_over(pod, pod_status.running)

    async def stall(self, pod: Json, stage: Stage) -> None:
        await self._take_over(pod, partial(pod_status.stalled, stage=Stage(stage)))

    async def finish(self, pod: Json) -> None:
        await self.fail(pod, exit_code=0)

    async def fail(self, pod: Json, exit_code: int = 1) -> None:
        await self._take_over(pod, partial(pod_status.finished, exit_code=exit_code))

    async def reject(self, pod: Json, reason: str = "UnexpectedAdmissionError") -> None:
        await self._take_over(pod, partial(pod_status.rejected, reason=reason))

    async def _take_over(self, pod: Json, reporter: Reporter) -> None:
        life = self._lives.setdefault(pod["metadata"]["uid"], _Life())
        life.scripted = False
        await self._report(pod, life, reporter)

    def _on_pod(self, pod: Json, gone: bool) -> None:
        uid, deleted = pod["metadata"]["uid"], "deletionTimestamp" in pod["metadata"]
        is_new = uid not in self._lives
        life = self._lives.setdefault(uid, _Life())
        life.ended |= gone or pod["status"].get("phase") in ("Succeeded", "Failed")
        if gone:
            del self._lives[uid]
        elif deleted and not life.terminating:
            life.terminating, life.scripted = True, False
            self._spawn(self._terminate(pod, life))
        elif is_new and not life.ended:
            self._spawn(self._live(pod, life))

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _live(self, pod: Json, life: _Life) -> None:
        async def after(seconds: float, reporter: Reporter) -> None:
            await asyncio.sleep(seconds)
            if life.scripted:
                await self._report(pod, life, reporter)

        behaviour = self.behaviour(pod) or await self._annotated(pod)
        if behaviour.ignore:
            return
        if behaviour.reject:
            await after(0, partial(pod_status.rejected, reason=behaviour.reject))
        elif behaviour.stall:
            await after(behaviour.start_after, partial(pod_status.stalled, stage=Stage(behaviour.stall)))
        else:
            await after(behaviour.start_after, pod_status.running)
            if behaviour.run_for is not None:
                await after(behaviour.run_for, partial(pod_status.finished, exit_code=behaviour.exit_code))

    async def _annotated(self, pod: Json) -> Behaviour:
        try:
            return self._annotations.behaviour(pod)
        except ValueError as error:
            await self._warn(pod, "InvalidSandboxAnnotation", f"The pod was not started: {error}")
            return Behaviour(ignore=True)

    async def _terminate(self, pod: Json, life: _Life) -> None:
        uid = pod["metadata"]["uid"]
        while uid in self._lives and self.hold_termination(pod):
            await asyncio.sleep(0.1)
        await self._report(pod, life, partial(pod_status.finished, exit_code=SIGTERM_EXIT_CODE))
        await _retry_transient(lambda: self._client.delete(_path(pod), uid, gracePeriodSeconds=0))

    async def _report(self, pod: Json, life: _Life, reporter: Reporter) -> None:
        uid = pod["metadata"]["uid"]
        async with life.writing:
            if life.ended:
                return
            report = reporter(self._pods.objects.get(uid, pod), format_time(time.time()))
            life.ended = report.final
            # The UID keeps the status off a newer pod of the same name.
            patch = {"metadata": {"uid": uid}, "status": report.status}
            for reason, message in report.warnings:
                await self._warn(pod, reason, message)
            await _retry_transient(lambda: self._client.patch(_path(pod, "status"), patch, STRATEGIC))

    async def _warn(self, pod: Json, reason: str, message: str) -> None:
        metadata, now = pod["metadata"], format_time(time.time())
        about = {key: metadata[key] for key in ("namespace", "name", "uid")}
        event = {
            "metadata": {"namespace": about["namespace"], "name": f"{about['uid']}.{time.time_ns():x}"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
            "source": {"component": "kubelet", "host": pod["spec"].get("nodeName", "")},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        await _retry_transient(lambda: self._client.create(EVENTS, event))


def _path(pod: Json, subresource: str = "") -> str:
    return PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"], subresource)


async def _retry_transient(write: Callable[[], Awaitable[object]]) -> None:
    """Write through an outage. A pod or namespace that is gone, going or replaced needs no write."""
    while True:
        try:
            await write()
            return
        except ApiError as error:
            if error.status in (403, 404, 409) or "metadata.uid" in error.message:
                return
            if not error.transient:
                raise
        await asyncio.sleep(0.3)
