"""What other schedulers' PodGroups and pods need beyond a derived PodGroup."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace

import structlog

from tutti.cluster.client import STRATEGIC, ApiError
from tutti.cluster.events import Events
from tutti.cluster.informers import Informers
from tutti.cluster.workloads.adoption import GroupAdapter
from tutti.cluster.workloads.catalog import GROUP_ADAPTERS, group_adapter_for
from tutti.cluster.workloads.foreign_queues import Cap, read_caps
from tutti.model import names
from tutti.model.pods import Pod
from tutti.model.raw import Owner
from tutti.model.resources import PODS
from tutti.model.updates import updated
from tutti.model.workload import GangPlan, Workload
from tutti.runtime.webhooks.pods import REPLACE

log = structlog.get_logger()

GROUPING_SECONDS = 60
"""How long a pod waits for its own scheduler to put it in a group."""
RETRY_SECONDS = 2
CAPS_SECONDS = 10
"""How long one listing of another scheduler's queues serves."""
_PREEMPTIBLE_KEYS = {
    adapter.id: adapter.preemptible_key for adapter in GROUP_ADAPTERS if adapter.preemptible_key
}


class Adoptions:
    def __init__(self, informers: Informers, events: Events, tasks: asyncio.TaskGroup) -> None:
        self._informers, self._events, self._tasks = informers, events, tasks
        self._writes: dict[str, asyncio.Task[None]] = {}
        """Writes that are delayed or being retried, by the UID of their pod or group."""
        self._preemptible: defaultdict[tuple[str, str], Counter[bool]] = defaultdict(Counter)
        """For each gang, how many of its pods say that they are preemptible, and how many do not."""
        self._caps: dict[str, tuple[float, asyncio.Task[dict[str, Cap]]]] = {}
        """For each adapter's id, its latest listing of queues and when that began."""

    def mode(self, namespace: str) -> str:
        """The value of the namespace's adoption label, or "" if it has none."""
        known = self._informers.namespaces.get("", namespace)
        return known.labels.get(names.ADOPT, "") if known else ""

    def resolve(self, workload: Workload, plan: GangPlan) -> GangPlan:
        """The plan, with what depends on the cluster's queues and on the gang's pods."""
        spec = plan.spec
        if self._informers.queues.get("", spec.queue) is None:
            spec = updated(spec, queue=names.DEFAULT_QUEUE)
        if "preemptible" not in plan.spec.model_fields_set:
            counts = self._preemptible.get((workload.namespace, plan.name))
            spec = updated(spec, preemptible=bool(counts and not counts[False]))
        return replace(plan, spec=spec)

    def warn_of_lost_cap(self, workload: Workload, gang: str) -> None:
        """Post an Event on a newly adopted group if its own scheduler's queue has a cap, and Tutti's none."""
        name = next(plan.spec.queue for plan in workload.gangs if plan.name == gang)
        own = self._informers.queues.get("", name)
        found = group_adapter_for(workload.ref.api_version, workload.ref.kind)

        async def warn(adapter: GroupAdapter) -> None:
            if (cap := (await self._recent_caps(adapter)).get(name)) and (message := cap.lost(own)):
                self._events.post(workload.namespace, workload.ref, "QuotaNotApplied", message, warning=True)

        if found and found[0].queues and not (own and own.spec.limit):
            self._tasks.create_task(warn(found[0]))

    def _recent_caps(self, adapter: GroupAdapter) -> asyncio.Task[dict[str, Cap]]:
        async def read() -> dict[str, Cap]:
            try:
                return await read_caps(self._informers.client, adapter)
            except Exception as error:  # A warning is not worth the controller, whose task group this is in.
                log.warning("queues cannot be read", scheduler=adapter.title, cause=str(error))
                return {}

        if adapter.id not in self._caps or time.monotonic() > self._caps[adapter.id][0] + CAPS_SECONDS:
            self._caps[adapter.id] = time.monotonic(), self._tasks.create_task(read())
        return self._caps[adapter.id][1]

    def pod_changed(self, old: Pod | None, new: Pod | None) -> bool:
        """Returns whether the plan of the pod's gang may have changed."""
        if new and new.gated and not new.gang:
            self._start(new.uid, lambda: self._ungate(new), delay=GROUPING_SECONDS)
        elif old and old.gated and not old.gang:
            self._cancel(old.uid)
        before, after = _says_preemptible(old), _says_preemptible(new)
        pod = new or old
        if pod is None or before == after:
            return False
        name = (pod.namespace, pod.gang)
        self._preemptible[name].subtract([] if before is None else [before])
        self._preemptible[name].update([] if after is None else [after])
        if not self._preemptible[name].total():
            del self._preemptible[name]
        return True

    def unblock_controller(self, group: Workload, parent: Workload | None) -> None:
        """Let a controller create its pods, if they are not going to the scheduler that it waits for."""
        self._cancel(group.uid)
        roles = [role for plan in parent.gangs for role in plan.roles] if parent else []
        bypassed = bool(roles) and all(role.template.scheduler == names.DEFAULT_SCHEDULER for role in roles)
        found = group_adapter_for(group.ref.api_version, group.ref.kind)
        if found and group.awaits_scheduler and (bypassed or self.mode(group.namespace) == REPLACE):
            client, where = self._informers.client, (group.namespace, group.ref.name, group.version)
            self._start(group.uid, lambda: found[0].let_pods_come(client, *where))

    async def _ungate(self, pod: Pod) -> None:
        gates = [{"$patch": "delete", "name": names.GATE}]
        change = {"metadata": {"uid": pod.uid}, "spec": {"schedulingGates": gates}}
        await self._informers.client.patch(PODS.path(pod.namespace, pod.name), change, STRATEGIC)
        message = (
            f"Nothing put this pod in a PodGroup within {GROUPING_SECONDS} s, so it is scheduled alone; "
            f"put {names.MIN_MEMBER} on its workload to make it a gang"
        )
        self._events.post(
            pod.namespace, Owner("v1", "Pod", pod.name, pod.uid), "NoGroup", message, warning=True
        )

    def _start(self, uid: str, write: Callable[[], Awaitable[None]], delay: float = 0) -> None:
        async def keep_trying() -> None:
            await asyncio.sleep(delay)
            while True:
                try:
                    await asyncio.shield(write())
                    break
                except ApiError as error:
                    # The object has changed or gone, and the watch is about to say so.
                    if error.status in (404, 409):
                        break
                    log.warning("adopted object cannot be written", uid=uid, cause=str(error))
                await asyncio.sleep(RETRY_SECONDS)
            del self._writes[uid]

        if uid not in self._writes:
            self._writes[uid] = self._tasks.create_task(keep_trying())

    def _cancel(self, uid: str) -> None:
        if task := self._writes.pop(uid, None):
            task.cancel()


def _says_preemptible(pod: Pod | None) -> bool | None:
    """Whether the pod says that it is preemptible. None if its scheduler has no label for that."""
    key = pod and _PREEMPTIBLE_KEYS.get(pod.labels.get(names.WORKLOAD_ID, ""))
    return pod.labels.get(key, "").lower() == "true" if pod and key else None
