"""Finds the pod for which kube-scheduler preempted another."""

import asyncio

from tutti.cluster.client import ApiError, Client
from tutti.model.pods import PREEMPTION, Pod
from tutti.model.resources import EVENTS

# The scheduler posts its Event after it has deleted the victim.
_PAUSES = (0.1, 0.3, 1.0, 2.0, 4.0)


def is_preempted(pod: Pod) -> bool:
    """Whether the pod is a member that a scheduler has marked as its victim."""
    return pod.progress.eviction is not None and pod.progress.eviction.reason == PREEMPTION


async def find_preemptor(client: Client, victim: Pod) -> str:
    """The preemptor's namespace and name; empty if no Event gives them.

    The victim's condition names only the scheduler, and the Event's message only the preemptor's UID. The
    name is in the Event's `related`.
    """
    selector = f"involvedObject.uid={victim.uid},reason=Preempted"
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        try:
            events = await client.items(EVENTS, victim.namespace, fieldSelector=selector)
        except ApiError:
            continue
        for event in events:
            if (related := event.get("related") or {}).get("name"):
                return f"{related.get('namespace', '')}/{related['name']}"
    return ""
