"""The webhook on the Eviction API, which puts a drain off while a gang has notice.

An Eviction has none of its pod's labels, so the API server asks about every pod. The webhook fails open.
"""

import asyncio
from collections.abc import Callable

from tutti.cluster.informers import Informers
from tutti.cluster.workloads.paths import dig
from tutti.model.raw import Json
from tutti.policy.planner.actions import EvictionAnswered
from tutti.policy.planner.events import EvictionRequested
from tutti.runtime.webhooks.gating import NOT_SYSTEM
from tutti.runtime.webhooks.hooks import Allowed, Hook, Refusal

_TIMEOUT_SECONDS = 3
_RULE = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"], "operations": ["CREATE"]}

HOOK = Hook(
    "evictions",
    mutating=False,
    settings={
        "rules": [_RULE | {"scope": "Namespaced"}],
        "namespaceSelector": {"matchExpressions": [NOT_SYSTEM]},
        "failurePolicy": "Ignore",
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": _TIMEOUT_SECONDS,
    },
    leader_only=True,
)


class EvictionReviews:
    def __init__(self, informers: Informers, ask: Callable[[EvictionRequested], None]) -> None:
        self._informers, self._ask = informers, ask
        self._answers: dict[str, asyncio.Future[str]] = {}

    async def review(self, request: Json) -> Allowed:
        pod = self._informers.pods.get(request["namespace"], request["name"])
        options = dig(request, "object", "deleteOptions", default={})
        if pod is None or not pod.gang or request.get("dryRun") or options.get("dryRun"):
            return Allowed()
        if dig(options, "preconditions", "uid") not in (None, pod.uid):
            return Allowed()
        answer = self._answers[request["uid"]] = asyncio.get_running_loop().create_future()
        self._ask(EvictionRequested(request["uid"], pod))
        try:
            refusal = await asyncio.wait_for(answer, _TIMEOUT_SECONDS - 0.5)
        except TimeoutError:
            return Allowed()
        finally:
            del self._answers[request["uid"]]
        if refusal:
            # As for a PodDisruptionBudget, so that `kubectl drain` and autoscalers ask again.
            raise Refusal(refusal, 429)
        return Allowed()

    def deliver(self, answer: EvictionAnswered) -> None:
        if (waiting := self._answers.get(answer.id)) and not waiting.done():
            waiting.set_result(answer.refusal)
