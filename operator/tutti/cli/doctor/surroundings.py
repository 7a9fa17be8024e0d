"""Checks of what Tutti finds around it: Kubernetes, device drivers, priorities, and other schedulers."""

import asyncio
import re
from collections import Counter, defaultdict

from tutti.cli.doctor.findings import Finding, Findings, Level
from tutti.cluster.client import Client
from tutti.cluster.served import serves
from tutti.cluster.workloads.catalog import RESOURCES
from tutti.fit.devices.allocations import Pool
from tutti.model import names, resources
from tutti.model.devices import Slice
from tutti.model.nodes import Node
from tutti.model.priorities import PriorityClass
from tutti.model.quantity import UNIT
from tutti.model.raw import Resource
from tutti.model.version import KubernetesVersion
from tutti.model.wording import plural, some

OLDEST_WITH_DRA = (1, 34)
NEWEST_TESTED = (1, 34)
"""The newest Kubernetes on which the tests have passed."""

_ADOPT = f"To let Tutti admit its gangs, label their namespace {names.ADOPT}=true (or =replace)."
_OTHERS = {
    Resource("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups"): ("Volcano", _ADOPT),
    Resource("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"): ("Coscheduling", _ADOPT),
    Resource("scheduling.run.ai/v2alpha2", "PodGroup", "podgroups"): ("KAI Scheduler", _ADOPT),
    Resource("kueue.x-k8s.io/v1beta1", "Workload", "workloads"): (
        "Kueue",
        "Keep quotas in one of the two. Tutti never suspends a job that Kueue manages; it deletes its pods.",
    ),
}


async def kubernetes(client: Client) -> Findings:
    version = (await client.call("GET", "/version")).get("gitVersion", "unknown")
    yield Finding(Level.OK, f"Kubernetes {version} at {client.server}")
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if release > NEWEST_TESTED:
        tested = ".".join(map(str, NEWEST_TESTED))
        text = f"Kubernetes {version} is newer than {tested}, the newest that Tutti was tested with"
        yield Finding(Level.WARNING, text, "Try it with `tutti doctor --matrix`, and look for a newer Tutti.")
    if await serves(client, resources.CLAIMS):
        yield Finding(Level.OK, f"DRA is served ({resources.CLAIMS.api_version})")
    else:
        old = release < OLDEST_WITH_DRA
        fix = "Upgrade to Kubernetes 1.34 or later" if old else f"Enable {resources.CLAIMS.api_version}"
        text = f"{resources.CLAIMS.api_version} is not served, so only device-plugin GPUs are counted"
        yield Finding(Level.WARNING, text, f"{fix} if your jobs use ResourceClaims.")
    served = await asyncio.gather(*(serves(client, resource) for resource in RESOURCES))
    kinds = {resource.kind for resource, there in zip(RESOURCES, served, strict=True) if there}
    yield Finding(Level.OK, f"Workload kinds: {', '.join(sorted(kinds))}")


async def devices(client: Client) -> Findings:
    found = []
    if await serves(client, resources.SLICES):
        slices = [Slice.from_json(raw) for raw in await client.items(resources.SLICES)]
        found += _drivers(slices, KubernetesVersion.from_json(await client.call("GET", "/version")))
        if slices and not await client.items(resources.DEVICE_CLASSES):
            fix = "Install the classes that come with the driver."
            found.append(Finding(Level.FAILED, "No DeviceClass exists, so no claim can be allocated", fix))
    found += _plugins([Node.from_json(raw) for raw in await client.items(resources.NODES)])
    fix = "Install a DRA driver or a device plugin. Gangs that need only CPU and memory work without one."
    if all(finding.level is not Level.OK for finding in found):
        found.append(Finding(Level.WARNING, "No node offers any device", fix))
    for finding in found:
        yield finding


def _drivers(slices: list[Slice], version: KubernetesVersion | None) -> list[Finding]:
    pools: defaultdict[str, defaultdict[str, list[Slice]]] = defaultdict(lambda: defaultdict(list))
    for each in slices:
        pools[each.driver][each.pool].append(each)
    found = []
    for driver, by_name in sorted(pools.items()):
        newest = {name: Pool.of(parts, version) for name, parts in sorted(by_name.items())}
        usable = {name: sum(map(len, pool.by_reach.values())) for name, pool in newest.items()}
        count, fix = sum(usable.values()), "Read the driver's log on those nodes."
        text = f"DRA driver {driver}: {plural(count, 'device')} in {plural(len(newest), 'pool')}"
        found.append(Finding(Level.OK, text) if count else Finding(Level.WARNING, text, fix))
        for fault in sorted({pool.fault for pool in newest.values() if pool.fault}):
            spoiled = [name for name, pool in newest.items() if pool.fault == fault]
            found.append(
                Finding(Level.WARNING, f"DRA driver {driver} {fault}, which spoils {some(spoiled)}", fix)
            )
        if partial := [name for name, pool in newest.items() if not pool.complete and not pool.fault]:
            text = f"DRA driver {driver} has published only part of its ResourceSlices for {some(partial)}"
            found.append(Finding(Level.WARNING, text, fix))
    return found


def _plugins(nodes: list[Node]) -> list[Finding]:
    totals: Counter[str] = Counter()
    for node in nodes:
        totals.update({name: amount // UNIT for name, amount in node.allocatable.items() if "/" in name})
    return [Finding(Level.OK, f"Extended resource {name}: {n}") for name, n in sorted(totals.items()) if n]


async def priorities(client: Client) -> Findings:
    stored = await client.items(resources.PRIORITY_CLASSES)
    classes = [PriorityClass.from_json(raw) for raw in stored]
    # A pod with no class has priority 0 and may preempt, which matters once there are classes below that.
    lowest = min((0, *(each.value for each in classes)))
    preempting = [
        each.name
        for each in classes
        if each.may_preempt and each.value > lowest and not each.name.startswith("system-")
    ] + ["(pods with no class)"] * (lowest < 0 and not any(raw.get("globalDefault") for raw in stored))
    if preempting:
        yield Finding(
            Level.WARNING,
            f"Members may make kube-scheduler evict single pods, with priority class: {some(preempting, 8)}",
            "Give gangs' pods a class with `preemptionPolicy: Never`, and rank the gang itself with the "
            f"annotation {names.PREFIX}priority-class.",
        )
    else:
        yield Finding(Level.OK, "No priority class lets a member preempt single pods")


async def other_schedulers(client: Client) -> Findings:
    groups = {group["name"] for group in (await client.call("GET", "/apis")).get("groups") or ()}
    present = [(name, kind.group, fix) for kind, (name, fix) in _OTHERS.items() if kind.group in groups]
    for name, group, fix in present:
        yield Finding(Level.NOTE, f"{name}'s API is installed ({group})", fix)
    # Some schedulers, such as YuniKorn, have no API of their own.
    theirs = f"spec.schedulerName!={names.DEFAULT_SCHEDULER},status.phase!=Succeeded,status.phase!=Failed"
    pods = client.pages(resources.PODS.path(), fieldSelector=theirs)
    schedulers = Counter([pod["spec"]["schedulerName"] async for page in pods for pod in page.items])
    for name, count in sorted(schedulers.items()):
        yield Finding(
            Level.WARNING,
            f"The scheduler {name} has {plural(count, 'pod')}; it does not see the CPU, memory and "
            "plugin GPUs that Tutti holds for a gang",
            f"Give it nodes of its own, or label its namespaces {names.ADOPT}=replace.",
        )
    if not present and not schedulers:
        yield Finding(Level.OK, "No other gang scheduler is present")
