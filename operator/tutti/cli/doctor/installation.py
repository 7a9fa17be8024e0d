"""Checks of Tutti itself: its CRDs, its replicas, its webhooks, and its rights and the user's."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tutti import __version__
from tutti.cli.common import NOT_INSTALLED
from tutti.cli.doctor.findings import Finding, Findings, Level
from tutti.cli.output import age
from tutti.cluster.client import ApiError, Client
from tutti.cluster.lease import LEASE_NAME
from tutti.cluster.served import serves
from tutti.cluster.workloads.paths import dig
from tutti.model import resources
from tutti.model.crds import custom_resource_definitions
from tutti.model.raw import Json, Resource, parse_time
from tutti.model.wording import out_of, some
from tutti.runtime.install.permissions import ACCESS_REVIEWS, DEPLOYMENTS, cluster_rules, namespace_rules
from tutti.runtime.protocol.fence import fence_problem
from tutti.runtime.startup import LOCAL_NAMESPACE
from tutti.runtime.webhooks import registration
from tutti.runtime.webhooks.readiness import webhook_problem

OWN_ACCESS_REVIEWS = Resource(
    ACCESS_REVIEWS.api_version, "SelfSubjectAccessReview", "selfsubjectaccessreviews", namespaced=False
)
RENEWAL_SECONDS = 6
_START = "Install the Helm chart, or start `tutti run --local`."


@dataclass(frozen=True)
class Home:
    """Where the operator runs."""

    namespace: str
    local: bool

    @property
    def logs(self) -> str:
        return (
            "the output of `tutti run --local`"
            if self.local
            else f"`kubectl logs -n {self.namespace} deploy/tutti`"
        )


async def find_home(client: Client) -> Home | None:
    stored = await client.get(resources.MUTATING_WEBHOOKS.path(name=registration.NAME))
    if not stored or not stored.get("webhooks"):
        return None
    service = stored["webhooks"][0]["clientConfig"].get("service")
    return Home(service["namespace"], False) if service else Home(LOCAL_NAMESPACE, True)


async def crds(client: Client) -> Findings:
    kinds = (resources.POD_GROUPS, resources.QUEUES)
    if missing := [kind.kind for kind in kinds if not await serves(client, kind)]:
        yield Finding(Level.FAILED, f"No CRD for {' and '.join(missing)}", f"First {NOT_INSTALLED}.")
        return
    yield Finding(Level.OK, f"PodGroup and Queue are served ({resources.POD_GROUPS.api_version})")
    for wanted in custom_resource_definitions():
        stored = await client.get(resources.CRDS.path(name=wanted["metadata"]["name"])) or {}
        if lacking := sorted(set(_fields(wanted)) - set(_fields(stored))):
            how = f"is older than this command: it lacks {some(lacking)}" if stored else "is not installed"
            text = f"The CRD {wanted['metadata']['name']} {how}"
            yield Finding(Level.WARNING, text, "Upgrade the chart, or apply this version's crds/.")


def _fields(definition: Json) -> Iterator[str]:
    for version in definition.get("spec", {}).get("versions") or ():
        for part, schema in version["schema"]["openAPIV3Schema"].get("properties", {}).items():
            yield from (f"{part}.{name}" for name in schema.get("properties") or ())


async def operator(client: Client) -> Findings:
    home = await find_home(client)
    if home is None:
        yield Finding(Level.FAILED, "Tutti's webhooks are not registered, so jobs start ungated", _START)
        return
    yield await _leader(client, home)
    if home.local:
        yield Finding(Level.OK, f"It runs locally; this command is version {__version__}")
    elif deployment := await client.get(DEPLOYMENTS.path(home.namespace, registration.NAME)):
        for finding in _replicas(deployment, home):
            yield finding
    else:
        text = (
            f"The webhooks point at namespace {home.namespace}, which has no Deployment {registration.NAME}"
        )
        yield Finding(Level.FAILED, text, "Install the Helm chart again.")


async def _leader(client: Client, home: Home) -> Finding:
    """A renewal that is seen to happen proves a leader, whatever the clocks say."""

    async def read() -> Json:
        return (await client.get(resources.LEASES.path(home.namespace, LEASE_NAME)) or {}).get("spec") or {}

    first, deadline = await read(), time.monotonic() + RENEWAL_SECONDS
    while time.monotonic() < deadline:
        await asyncio.sleep(0.25)
        if (spec := await read()) != first and spec.get("holderIdentity"):
            return Finding(Level.OK, f"The leader is {spec['holderIdentity']}")
    last = (
        f" (last renewed {age(time.time() - parse_time(first['renewTime']))} ago)"
        if "renewTime" in first
        else ""
    )
    return Finding(
        Level.FAILED, f"Nothing renews the Lease{last}, so no gang is admitted", f"Read {home.logs}."
    )


def _replicas(deployment: Json, home: Home) -> Iterator[Finding]:
    wanted, ready = (
        deployment["spec"].get("replicas", 1),
        deployment.get("status", {}).get("readyReplicas", 0),
    )
    text = f"{out_of(ready, wanted, 'replica', 'are ready')} in namespace {home.namespace}"
    if not ready or ready < wanted:
        fix = f"See `kubectl describe pods -n {home.namespace}`."
        yield Finding(Level.WARNING if ready else Level.FAILED, text, fix)
    elif wanted == 1:
        yield Finding(Level.WARNING, text, "Run two, or gangs cannot be submitted while it restarts.")
    else:
        yield Finding(Level.OK, text)
    version = deployment["metadata"].get("labels", {}).get("app.kubernetes.io/version", "unknown")
    text = f"The operator is version {version}, and this command {__version__}"
    if version == __version__:
        yield Finding(Level.OK, text)
    else:
        yield Finding(
            Level.WARNING, text, "Use the same version of both, or `explain` and `fit` may differ from it."
        )


async def webhooks(client: Client) -> Findings:
    if not await _may(client, _action("create", resources.CONFIG_MAPS, client.namespace)):
        text = f"Not checked: the test is a dry run of creating a ConfigMap in namespace {client.namespace}"
        yield Finding(Level.UNKNOWN, text, "Pass -n with a namespace where you may do that.")
    elif not (problem := await webhook_problem(client, client.namespace)):
        yield Finding(Level.OK, "The API server reaches Tutti's webhooks")
    elif "has not loaded" in problem:
        yield Finding(Level.FAILED, "The API server calls none of Tutti's webhooks", _START)
    elif ".tutti.dev" not in problem:
        yield Finding(Level.UNKNOWN, f"Not checked: {problem}", "Pass -n with another namespace.")
    else:
        fix = "Check that the operator runs, and that no firewall or NetworkPolicy is in the way."
        yield Finding(Level.FAILED, f"The API server cannot reach the webhooks: {problem}", fix)


async def fence(client: Client) -> Findings:
    if not await serves(client, resources.CLAIMS) or not (home := await find_home(client)):
        return
    if not await _may(client, _action("create", resources.CLAIMS, home.namespace)):
        text = f"Not checked: the test is a dry run of creating a ResourceClaim in {home.namespace}"
        yield Finding(Level.UNKNOWN, text, "Run it as a cluster administrator.")
    elif await _only_pins(client, home):
        text = "holdDevices is off, so gangs are only pinned"
        yield Finding(Level.NOTE, text, "Turn it on, or another pod can take a device as a gang starts.")
    elif problem := await fence_problem(client, home.namespace):
        text = f"Devices cannot be held, so gangs are only pinned: {problem}"
        yield Finding(
            Level.FAILED, text, f"Check that the replicas can reach each other, and read {home.logs}."
        )
    else:
        yield Finding(Level.OK, "The leader's fence answers, so devices can be held")


async def _only_pins(client: Client, home: Home) -> bool:
    deployment = None if home.local else await client.get(DEPLOYMENTS.path(home.namespace, registration.NAME))
    containers = dig(deployment, "spec", "template", "spec", "containers", default=())
    return any("--no-hold-devices" in (container.get("args") or ()) for container in containers)


async def operator_rights(client: Client) -> Findings:
    home = await find_home(client)
    if home is None or home.local:
        return
    deployment = await client.get(DEPLOYMENTS.path(home.namespace, registration.NAME)) or {}
    pod = deployment.get("spec", {}).get("template", {}).get("spec", {})
    user = f"system:serviceaccount:{home.namespace}:{pod.get('serviceAccountName', registration.NAME)}"
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{home.namespace}", "system:authenticated"]
    actions = [action for rule in cluster_rules() for action in _actions_of(rule)]
    actions += [a | {"namespace": home.namespace} for rule in namespace_rules() for a in _actions_of(rule)]
    if denied := await _denied(client, actions, {"user": user, "groups": groups}):
        fix = "Upgrade the chart, or grant these to it."
        yield Finding(Level.FAILED, f"{user} may not: {some(denied, 8)}", fix)
    else:
        yield Finding(Level.OK, f"{user} has all {len(actions)} rights that the operator uses")


async def own_rights(client: Client) -> Findings:
    here = client.namespace
    seen = (resources.NODES, resources.PODS, resources.SLICES, resources.CLAIMS, resources.POD_GROUPS)
    uses = {
        "list, explain, timeline and report": [
            _action(v, resources.POD_GROUPS, here) for v in ("get", "list")
        ],
        "cancel and retry": [_action("patch", resources.POD_GROUPS, here)],
        "fit, inventory and explain's suggestions": [_action("list", kind) for kind in seen],
    }
    lacking = {commands: await _denied(client, actions) for commands, actions in uses.items()}
    for commands, denied in lacking.items():
        if denied:
            text = f"You cannot use {commands} in namespace {here}; you may not: {some(denied, 5)}"
            yield Finding(Level.WARNING, text, "Ask an administrator for those rights.")
    if not any(lacking.values()):
        yield Finding(
            Level.OK, f"You may read and cancel gangs in namespace {here}, and see the cluster's devices"
        )


def _action(verb: str, kind: Resource, namespace: str = "") -> Json:
    return {"verb": verb, "group": kind.group, "resource": kind.plural, "namespace": namespace}


def _actions_of(rule: Json) -> Iterator[Json]:
    for group in rule["apiGroups"]:
        for resource, _, part in (each.partition("/") for each in rule["resources"]):
            for name in rule.get("resourceNames") or [""]:
                for verb in rule["verbs"]:
                    yield {
                        "verb": verb,
                        "group": group,
                        "resource": resource,
                        "subresource": part,
                        "name": name,
                    }


async def _may(client: Client, action: Json, subject: Json | None = None) -> bool:
    review = {"metadata": {}, "spec": {"resourceAttributes": action, **(subject or {})}}
    return bool(
        (await client.create(ACCESS_REVIEWS if subject else OWN_ACCESS_REVIEWS, review))["status"]["allowed"]
    )


async def _denied(client: Client, actions: list[Json], subject: Json | None = None) -> list[str]:
    """As `get/list pods`."""
    answers = await asyncio.gather(*(_may(client, each, subject) for each in actions), return_exceptions=True)
    verbs = defaultdict(list)
    for action, allowed in zip(actions, answers, strict=True):
        if isinstance(allowed, ApiError):
            raise allowed
        if allowed is not True:
            name = ".".join(filter(None, (action["resource"], action["group"])))
            verbs["/".join(filter(None, (name, action.get("subresource"))))].append(action["verb"])
    return [f"{'/'.join(dict.fromkeys(missing))} {name}" for name, missing in verbs.items()]
