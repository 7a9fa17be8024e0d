"""Carries out one step of one gang: its effects first, then its status."""

import asyncio
import dataclasses
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator

from tutti.cluster import owners
from tutti.cluster.client import ApiError
from tutti.cluster.evidence.store import save_evidence
from tutti.cluster.informers import Informers
from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.gang_status import StoppedOwner
from tutti.model.phases import Phase
from tutti.model.pods import Pod
from tutti.model.raw import version_of
from tutti.model.resources import POD_GROUPS, PODS
from tutti.policy.lifecycle.steps import (
    Announcement,
    DeletePods,
    Effect,
    Expire,
    ResumeOwners,
    Step,
    StopOwners,
    WarnPods,
)
from tutti.policy.world import claim_names
from tutti.runtime.settings import Settings
from tutti.runtime.tasks import for_each
from tutti.runtime.writers.podgroup_status import StatusWriter

# An effect is asked for until the watch shows its result. It is repeated only after this long.
REPEAT_SECONDS = 10.0
_PROOF_SECONDS = 5.0
_CATCH_UP_SECONDS = 20.0


class OwnerFailed(Exception):
    """One of the owners that were to be resumed cannot run again, so none is."""


class Effects:
    def __init__(self, informers: Informers, status_writer: StatusWriter, settings: Settings) -> None:
        self._informers, self._client, self._status_writer, self._settings = (
            informers,
            informers.client,
            status_writer,
            settings,
        )
        self._done: defaultdict[str, dict[Hashable, float]] = defaultdict(dict)
        self._proven: dict[str, float] = {}

    def outstanding(self, gang: Gang, step: Step) -> list[Effect]:
        """The step's effects, less what was done a moment ago."""
        done, now = self._done.get(gang.uid), time.monotonic()
        if not done:
            return step.effects
        if not step.effects:
            del self._done[gang.uid]
            return []
        found: list[Effect] = []
        for effect in step.effects:
            if isinstance(effect, DeletePods | WarnPods):
                keys = zip(effect.pods, _keys(gang, effect), strict=True)
                if pods := tuple(pod for pod, key in keys if done.get(key, now) <= now):
                    found.append(dataclasses.replace(effect, pods=pods))
            elif any(done.get(key, now) <= now for key in _keys(gang, effect)):
                found.append(effect)
        return found

    async def carry_out(self, gang: Gang, step: Step, effects: list[Effect], decided_at: float) -> bool:
        """Returns whether the gang needs another turn at once, as its step could not be trusted."""
        await self._status_writer.quiesce(gang.uid)
        if not self._status_writer.is_latest(gang.group):
            return True
        if step.disrupts:
            if not self._is_proven(gang, decided_at):
                await self._prove_current(gang)
                return True
            await self._save_evidence(gang, step)
        if step.stops_owners:
            found = await owners.find_owners(self._client, gang)
            stopped = tuple({owner.uid: owner for owner in (*step.status.stopped, *found)}.values())
            step.status = step.status.model_copy(update={"stopped": stopped})
        for effect in effects:
            await self._apply(gang, effect, step)
            # A user who resumes a stopped workload is not overruled.
            again = float("inf") if isinstance(effect, StopOwners) else time.monotonic() + REPEAT_SECONDS
            self._done[gang.uid].update(dict.fromkeys(_keys(gang, effect), again))
        if step.status.phase is Phase.CANCELLED and gang.status.phase is not Phase.CANCELLED:
            await self._give_up(gang, step)
        if step.write_within == 0:
            await self._status_writer.write(gang.group, step)
        return False

    def forget(self, uid: str) -> None:
        self._done.pop(uid, None)
        self._proven.pop(uid, None)

    def _is_proven(self, gang: Gang, decided_at: float) -> bool:
        """Whether the step was decided just after the view was proven current."""
        return 0 <= decided_at - self._proven.pop(gang.uid, float("-inf")) <= _PROOF_SECONDS

    async def _prove_current(self, gang: Gang) -> None:
        """No job is stopped on a stale view: wait until the watch has shown all that a fresh list does."""
        selector = f"{names.POD_GROUP}={gang.group.name}"
        pods = await self._client.items(PODS, gang.group.namespace, labelSelector=selector)
        newest = max((version_of(pod["metadata"]) for pod in pods), default=0)
        try:
            await asyncio.wait_for(self._informers.pods.reached(newest), _CATCH_UP_SECONDS)
        except TimeoutError:
            raise ApiError(0, "the watch of pods is behind") from None
        self._proven[gang.uid] = time.monotonic()

    async def _save_evidence(self, gang: Gang, step: Step) -> None:
        if step.status.admitted_at is None:
            return
        found = (
            self._informers.claims.get(pod.namespace, name) for pod in gang.pods for name in claim_names(pod)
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
                        raise OwnerFailed(f"{owner.kind} {owner.name}")
                for owner in stopped:
                    await owners.resume(client, group.namespace, owner)
            case DeletePods(pods):
                await for_each(pods, self._delete, persist=True)
            case WarnPods(pods, deadline):
                await for_each(pods, lambda pod: self._warn(pod, deadline), persist=True)
            case Expire() if not await self._has_more_to_run(gang):
                if gang.workload:
                    await owners.record_outcome(client, gang.workload, group.name, gang.status.phase)
                await client.delete(POD_GROUPS.path(group.namespace, group.name), group.uid)

    async def _stop(self, gang: Gang, owner: StoppedOwner, step: Step) -> None:
        """An owner that may not be stopped is treated like one that cannot: its pods are deleted instead."""
        try:
            await owners.stop(self._client, gang.group.namespace, owner)
        except ApiError as error:
            if error.transient or error.status in (404, 409):
                raise
            others = tuple(other for other in step.status.stopped if other != owner)
            step.status, step.write_within = step.status.model_copy(update={"stopped": others}), 0.0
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

    async def _has_more_to_run(self, gang: Gang) -> bool:
        """A gang that ends with its pods looks finished between two waves of a Job."""
        if gang.roles or gang.status.reason:
            return False
        found = await owners.find_owners(self._client, gang)
        return not all([await owners.ending_of(self._client, gang.group.namespace, owner) for owner in found])

    async def _delete(self, pod: Pod) -> None:
        await owners.delete_pod(self._client, pod)

    async def _warn(self, pod: Pod, deadline: str | None) -> None:
        patch = {"metadata": {"uid": pod.uid, "annotations": {names.EVICT_AT: deadline}}}
        try:
            self._informers.pods.observe(await self._client.patch(PODS.path(pod.namespace, pod.name), patch))
        except ApiError as error:
            if error.status != 404:
                raise


def _keys(gang: Gang, effect: Effect) -> Iterator[Hashable]:
    match effect:
        case DeletePods(pods):
            yield from (("delete", pod.uid) for pod in pods)
        case WarnPods(pods, deadline):
            yield from (("warn", pod.uid, deadline) for pod in pods)
        case _:
            release = gang.status.release
            yield (effect, gang.status.attempt, release and release.since)
