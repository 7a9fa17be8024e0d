"""Finds jobs that no gang would ever look at: left stopped by a deleted PodGroup, or never labelled."""

import asyncio
from collections.abc import Callable
from functools import partial

from tutti.cluster import owners
from tutti.cluster.client import ApiError
from tutti.cluster.events import Events
from tutti.cluster.informers import Informers
from tutti.cluster.workloads.catalog import adapter_for, adapter_of_id
from tutti.cluster.workloads.paths import labels_of
from tutti.model import names
from tutti.model.group import PodGroup
from tutti.model.phases import Phase
from tutti.model.workload import Workload
from tutti.runtime.tasks import retry_transient

PODS_AWAITED_SECONDS = 5.0
DELEGATE_AWAITED_SECONDS = 15.0


class UnmanagedWorkloads:
    def __init__(
        self,
        informers: Informers,
        events: Events,
        tasks: asyncio.TaskGroup,
        has_pods: Callable[[PodGroup], bool],
    ) -> None:
        self._informers, self._events, self._tasks, self._has_pods = informers, events, tasks, has_pods
        self._new: dict[str, set[str]] = {}
        """By namespace, the PodGroups that its next search is for."""

    def expect_pods(self, group: PodGroup) -> None:
        """If a new hand-written PodGroup gets no pods, resume owners that one of its name left stopped.

        Such owners are not watched, so they have to be searched for.
        """
        if not adapter_of_id(group.labels.get(names.WORKLOAD_ID, "")) and self._is_empty(group):
            if group.namespace not in self._new:
                self._tasks.create_task(self._resume_owners(group.namespace))
            self._new.setdefault(group.namespace, set()).add(group.name)

    async def _resume_owners(self, namespace: str) -> None:
        """Search once for all the PodGroups that came together, after each has had time to get pods."""
        await asyncio.sleep(PODS_AWAITED_SECONDS / 2)
        new, client = self._new.pop(namespace), self._informers.client
        await asyncio.sleep(PODS_AWAITED_SECONDS / 2)
        if not any(self._is_empty(self._informers.groups.get(namespace, name)) for name in new):
            return
        due = [
            owner
            for (name, workload_id), owner in await owners.stopped_in(client, namespace)
            if (group := self._informers.groups.get(namespace, name))
            and name in new
            and self._is_empty(group)
            and group.labels.get(names.WORKLOAD_ID) == workload_id
        ]
        resumptions = (retry_transient(partial(owners.resume, client, namespace, owner)) for owner in due)
        await asyncio.gather(*resumptions, return_exceptions=True)

    def _is_empty(self, group: PodGroup | None) -> bool:
        if group is None or group.deleting or self._has_pods(group):
            return False
        return group.status.phase is Phase.PENDING and not group.status.stopped

    def expect_delegate(self, workload: Workload, latest: Callable[[], Workload | None]) -> None:
        """Post a warning if the workload's delegate, such as a TrainJob's JobSet, was created unlabelled.

        The webhook that labels a delegate fails open, and one without labels is not watched.
        """
        adapter = adapter_for(workload.ref.api_version, workload.ref.kind)
        if not adapter or not adapter.delegate:
            return
        resource = adapter.delegate.resource

        async def warn_if_unlabelled() -> None:
            while True:
                await asyncio.sleep(DELEGATE_AWAITED_SECONDS)
                now = latest()
                if not now or now.gangs or now.finished or now.outcome:
                    return
                try:
                    raw = await self._informers.client.get(resource.path(now.namespace, now.ref.name))
                except ApiError:
                    continue
                if raw and labels_of(raw).get(names.WORKLOAD_ID) != now.id:
                    message = (
                        f"Its {resource.kind} was created while Tutti did not answer, so its pods are not a "
                        f"gang and may start in part; delete the {now.ref.kind} and create it again"
                    )
                    self._events.post(now.namespace, now.ref, "NotGated", message, warning=True)
                    return

        self._tasks.create_task(warn_if_unlabelled())
