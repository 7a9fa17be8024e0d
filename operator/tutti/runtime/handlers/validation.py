"""Warns whoever writes a PodGroup or Queue that is valid, but does not do what was meant.

What makes one invalid is in the CRD's schema, which the API server enforces even while Tutti is down. These
checks need other objects, which may yet be created, so they never deny.
"""

from typing import Any

import kopf

from tutti.model import names
from tutti.model.queue import Queue, QueueSpec, QueueState
from tutti.model.resources import POD_GROUPS, QUEUES
from tutti.runtime.handlers.registry import Context, admission

_ADVISORY: dict[str, Any] = {
    "mutating": False,
    "matchConditions": [
        {"name": "spec-is-written", "expression": "oldObject == null || object.?spec != oldObject.?spec"}
    ],
    "failurePolicy": "Ignore",
    "timeoutSeconds": 2,
}
# Tutti itself writes the derived ones, so nobody would read the warning.
_NOT_DERIVED = {"matchExpressions": [{"key": names.WORKLOAD_ID, "operator": "DoesNotExist"}]}


@admission("podgroups", POD_GROUPS, objectSelector=_NOT_DERIVED, **_ADVISORY)
async def validate_pod_group(
    context: Context, namespace: str, spec: kopf.Spec, warnings: list[str], **_: Any
) -> None:
    name = spec.get("queue") or names.DEFAULT_QUEUE
    if name == names.DEFAULT_QUEUE and (home := context.informers.namespaces.get("", namespace)):
        name = home.queue or name
    queue = context.informers.queues.get("", name)
    if queue.spec.state is QueueState.OPEN if queue else name == names.DEFAULT_QUEUE:
        return
    # The same `kubectl apply` may just have created or opened the Queue.
    raw = await context.client.get(QUEUES.path(name=name))
    if raw is None and name != names.DEFAULT_QUEUE:
        warnings.append(f"the Queue {name} does not exist; the gang waits until it is created")
    elif raw and Queue.from_json(raw).spec.state is QueueState.CLOSED:
        warnings.append(f"the Queue {name} is closed; it admits no gang until it is opened")


@admission("queues", QUEUES, **_ADVISORY)
async def validate_queue(context: Context, spec: kopf.Spec, warnings: list[str], **_: Any) -> None:
    queue, nodes = QueueSpec.model_validate(dict(spec)), context.informers.nodes
    if queue.namespace_selector is None:
        warnings.append(
            "no namespace may submit gangs without spec.namespaceSelector; {} allows all, "
            "and a parent needs none"
        )
    # The same `kubectl apply` may just have created the parent.
    if queue.parent not in (None, names.DEFAULT_QUEUE) and not await context.client.get(
        QUEUES.path(name=queue.parent)
    ):
        warnings.append(f"the parent {queue.parent} does not exist; the queue admits no gang until it does")
    warnings.extend(queue.name_problems())
    wanted = (queue.node_selector or {}).items() if not queue.provisioning else None
    if wanted and nodes.synced.is_set() and not any(wanted <= node.labels.items() for node in nodes.values()):
        warnings.append("spec.nodeSelector matches no node; the queue's gangs wait until one does")
