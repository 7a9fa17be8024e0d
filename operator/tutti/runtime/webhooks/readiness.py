"""Proof that the API server really calls Tutti's webhooks.

Each configuration has one webhook that matches only a labelled dry run. The API server loads a configuration
whole, so if it calls that webhook, it calls the others at the same address.
"""

import asyncio

from tutti.cluster.client import ApiError, Client
from tutti.model.raw import Json
from tutti.model.resources import CONFIG_MAPS
from tutti.runtime.webhooks.hooks import Allowed, Hook, Refusal, Review

LABEL = "tutti.dev/webhook-check"
ANSWER = "both of Tutti's webhook configurations were called"
NOT_LOADED = "the API server has not loaded Tutti's webhook configurations"

_SETTINGS = {
    "rules": [
        {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
    ],
    "objectSelector": {"matchExpressions": [{"key": LABEL, "operator": "Exists"}]},
    "matchConditions": [{"name": "dry-run", "expression": "request.dryRun"}],
    # So that the caller is told why the call failed.
    "failurePolicy": "Fail",
    "timeoutSeconds": 3,
}
HOOKS = [Hook("check-mutating", True, _SETTINGS), Hook("check-validating", False, _SETTINGS)]


async def _mark(_: Json) -> Allowed:
    return Allowed([{"op": "add", "path": "/data", "value": {"mutated": "true"}}])


async def _answer(request: Json) -> Allowed:
    if request["object"].get("data"):
        raise Refusal(ANSWER)
    return Allowed()


REVIEWS: dict[str, Review] = {"check-mutating": _mark, "check-validating": _answer}


async def webhook_problem(client: Client, namespace: str) -> str:
    """Why the API server does not reach the webhooks, or "" if it does. Stores nothing."""
    metadata = {"namespace": namespace, "generateName": "tutti-check-", "labels": {LABEL: "true"}}
    try:
        await client.create(CONFIG_MAPS, {"metadata": metadata}, dryRun="All")
    except ApiError as error:
        return "" if ANSWER in error.message else error.message
    return NOT_LOADED


async def await_webhooks(client: Client, namespace: str, seconds: float, streak: int = 1) -> str:
    """Returns "" once `streak` checks in a row have passed, or the last problem when time runs out."""
    problem, passed, delay = "no check was answered in time", 0, 0.02
    try:
        async with asyncio.timeout(seconds):
            while passed < streak:
                if found := await webhook_problem(client, namespace):
                    problem, passed, delay = found, 0, min(delay * 1.5, 1)
                    await asyncio.sleep(delay)
                else:
                    passed += 1
    except TimeoutError:
        return problem
    return ""
