"""Carries out one step of one gang: its effects first, then its status."""

import dataclasses
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import assert_never

import structlog

from tutti.cluster import owners
from tutti.cluster.client import STRATEGIC, ApiError
from tutti.cluster.confirmation import Confirmations
from tutti.cluster.events import Events
from tutti.cluster.evidence.store import save_evidence
from tutti.cluster.informers import Informers
from tutti.model.gang import Gang
from tutti.model.gang_status import StoppedOwner
from tutti.model.phases import Phase
from tutti.model.pods import Pod
from tutti.model.raw import Owner, format_time
from tutti.model.resources import PODS
from tutti.model.updates import updated
from tutti.policy.lifecycle.steps import (
    AnnotatePods,
    Announcement,
    DeletePods,
    Effect,
    PreemptPods,
    ResumeOwners,
    Step,
    StopOwners,
)
from tutti.policy.planner.actions import CarryOutStep
from tutti.policy.planner.events import StepEnded, StepResult
from tutti.runtime.settings import Settings
from tutti.runtime.tasks import for_each
from tutti.runtime.writers.podgroup_status import StatusWriter

log = structlog.get_logger()

_PROOF_SECONDS = 5.0


class _OwnerFailed(Exception):
    """One of the owners that were to be resumed cannot run again, so none is."""


class Effects:
    def __init__(
        self,
        informers: Informers,
        status_writer: StatusWriter,
        events: Events,
        settings: Settings,
        check_webhooks: Callable[[], Awaitable[None]],
    ) -> None:
        """`check_webhooks` records an outage if the API server cannot call the webhooks."""
        self._check_webhooks = check_webhooks
        self._confirmations = Confirmations(informers)
        self._informers, self._client = informers, informers.client
        self._status_writer, self._events, self._settings = status_writer, events, settings
        self._proven: dict[str, float] = {}

    async def carry_out(self, action: CarryOutStep, decided_at: float) -> StepEnded:
        """Never raises. `decided_at` is the monotonic time at which the step's pass began."""
        gang, failed_owner = action.gang, ""
        applied: list[Effect] = []
        try:
            result = await self._carry_out(action, decided_at, applied)
        except _OwnerFailed as failed:
            result, failed_owner = StepResult.STALE, str(failed)
        except ApiError as error:
            result = StepResult.UNAVAILABLE if error.transient else StepResult.FAILED
            if error.status == 409:
                result = StepResult.CONFLICT
            elif error.status != 404:
                log.warning("step not carried out", gang=gang.key, cause=error.message)
        except Exception:
            result = StepResult.FAILED
            log.exception("step not carried out", gang=gang.key)
        if self._status_writer.latest(gang.group) is None:
            self.forget(gang.uid)
        return StepEnded(gang.uid, result, tuple(applied), failed_owner)

    async def _carry_out(self, action: CarryOutStep, decided_at: float, applied: list[Effect]) -> StepResult:
        gang, step = action.gang, action.step
        await self._status_writer.quiesce(gang.uid)
        if not self._status_writer.is_latest(gang.group):
            return StepResult.STALE
        if (step.disrupts or _preempts(action.effects)) and not self._is_proven(gang, decided_at):
            await self._prove_current(gang, step)
            return StepResult.STALE
        if step.disrupts:
            await self._save_evidence(gang, step)
        if step.stops_owners:
            found = await owners.find_owners(self._client, gang)
            stopped = tuple({owner.uid: owner for owner in (*step.status.stopped, *found)}.values())
            step.status = updated(step.status, stopped=stopped)
        for effect in action.effects:
            await self._apply(gang, effect, step)
            applied.append(effect)
        if action.cancels:
            await self._give_up(gang, step)
        if step.write_within == 0:
            await self._status_writer.write(gang.group, step)
        return StepResult.DONE

    def forget(self, uid: str) -> None:
        self._proven.pop(uid, None)

    def _is_proven(self, gang: Gang, decided_at: float) -> bool:
        """Whether the step was decided just after the view was proven current."""
        return 0 <= decided_at - self._proven.pop(gang.uid, float("-inf")) <= _PROOF_SECONDS

    async def _prove_current(self, gang: Gang, step: Step) -> None:
        """No job is stopped on a stale view: the step is decided again once the watches have caught up."""
        if step.status.notice and step.status.handled_eviction != gang.status.handled_eviction:
            key = step.status.notice.for_gang
            await (self._confirmations.of_preemptor(key) if key else self._confirmations.of_cluster())
        if _preempts(step.effects):
            await self._confirmations.of_preemptor(gang.key)
        await self._confirmations.of_gang(gang)
        await self._check_webhooks()
        self._proven[gang.uid] = time.monotonic()

    async def _save_evidence(self, gang: Gang, step: Step) -> None:
        if step.status.admitted_at is None:
            return
        found = (
            self._informers.claims.get(pod.namespace, name)
            for pod in gang.pods
            for name in pod.resource_claims
        )
        claims = list({claim.uid: claim for claim in found if claim}.values())
        decided = dataclasses.replace(gang, group=dataclasses.replace(gang.group, status=step.status))
        settings = dataclasses.asdict(self._settings)
        await save_evidence(self._client, decided, claims, settings, supersede=step.stops_owners)

    async def _apply(self, gang: Gang, effect: Effect, step: Step) -> None:
        client, group = self._client, gang.group
        match effect:
            case StopOwners(stopped):
                for owner in stopped:
                    await self._stop(gang, owner, step)
                await for_each(owners.pods_to_delete(gang), self._delete, persist=True)
            case ResumeOwners(stopped):
                for owner in () if gang.roles else stopped:
                    if await owners.ending_of(client, group.namespace, owner) is Phase.FAILED:
                        raise _OwnerFailed(f"{owner.kind} {owner.name}")
                for owner in stopped:
                    await owners.resume(client, group.namespace, owner)
            case DeletePods(pods) if _ends_for_good(gang):
                # Its Job cannot be stopped. Unless that counts a failure, it would try again for ever.
                await for_each(pods, self._delete_as_failed, persist=True)
            case DeletePods(pods):
                await for_each(pods, self._delete, persist=True)
            case PreemptPods(pods):
                await for_each(pods, lambda pod: self._preempt(pod, gang), persist=True)
            case AnnotatePods(pods, key, value):
                await for_each(pods, lambda pod: self._annotate(pod, key, value), persist=True)
            case _:
                assert_never(effect)

    async def _stop(self, gang: Gang, owner: StoppedOwner, step: Step) -> None:
        """An owner that may not be stopped is treated like one that cannot: its pods are deleted instead."""
        try:
            await owners.stop(self._client, gang.group.namespace, owner)
        except ApiError as error:
            if error.transient or error.status in (404, 409):
                raise
            others = tuple(other for other in step.status.stopped if other != owner)
            step.status, step.write_within = updated(step.status, stopped=others), 0.0
            message = f"{owner.kind} {owner.name} cannot be stopped, so its pods are deleted: {error.message}"
            step.announcements.append(Announcement("StopRefused", message, warning=True))

    async def _give_up(self, gang: Gang, step: Step) -> None:
        for owner in step.status.stopped:
            try:
                await owners.give_up(self._client, gang.group.namespace, owner)
            except ApiError as error:
                if error.transient or error.status in (404, 409):
                    raise
                message = f"{owner.kind} {owner.name} cannot be ended, so it stays suspended: {error.message}"
                step.announcements.append(Announcement("StopRefused", message, warning=True))

    async def _delete(self, pod: Pod) -> None:
        await owners.delete_pod(self._client, pod)

    async def _delete_as_failed(self, pod: Pod) -> None:
        await self._client.delete(PODS.path(pod.namespace, pod.name), pod.uid)

    async def _preempt(self, pod: Pod, gang: Gang) -> None:
        """Mark and delete the pod as kube-scheduler does, so that its Job's failure policy sees the same."""
        message = f"Preempted by Tutti for gang {gang.key}, whose pods have a higher priority."
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": message,
            "lastTransitionTime": format_time(int(time.time())),
        }
        patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
        try:
            await self._client.patch(PODS.path(pod.namespace, pod.name, "status"), patch, STRATEGIC)
        except ApiError as error:
            if error.status == 404 or (error.status in (409, 422) and "uid" in error.message.lower()):
                return
            raise
        await self._delete(pod)
        self._events.post(pod.namespace, Owner("v1", "Pod", pod.name, pod.uid), "Preempted", message)

    async def _annotate(self, pod: Pod, key: str, value: str | None) -> None:
        patch = {"metadata": {"uid": pod.uid, "annotations": {key: value}}}
        try:
            self._informers.pods.observe(await self._client.patch(PODS.path(pod.namespace, pod.name), patch))
        except ApiError as error:
            if error.status != 404:
                raise


def _ends_for_good(gang: Gang) -> bool:
    """Whether a gang of one is being cancelled, as opposed to evicted."""
    return (
        gang.is_single_pod and gang.status.release is not None and gang.status.release.then is Phase.CANCELLED
    )


def _preempts(effects: Iterable[Effect]) -> bool:
    return any(isinstance(effect, PreemptPods) for effect in effects)
