"""Which members a gang lacks, and at which stage each is stuck."""

import textwrap
from collections import defaultdict

from tutti.model.gang import Gang
from tutti.model.gang_spec import Membership
from tutti.model.gang_status import MAX_NAMED, MissingMembers
from tutti.model.pods import Pod, PodPhase, Trouble
from tutti.policy.quorum import lacking_beside
from tutti.policy.world import World

_IMAGE_REASONS = frozenset(
    {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable"}
)
_STILL_CREATING = ("", "ContainerCreating", "PodInitializing")
_WORDS = {
    "Creation": "not created",
    "Placement": "waiting for room",
    "ClaimAllocation": "at claim allocation",
    "Binding": "at binding",
    "DevicePreparation": "at device preparation",
    "ImagePull": "at image pull",
    "ContainerStart": "at container start",
    "Readiness": "not ready",
    "Rendezvous": "at the rendezvous",
}


def stuck_pods(gang: Gang) -> list[Pod]:
    """Pods that were placed and are not members."""
    members = {pod.uid for pod in gang.running}
    return [pod for pod in gang.placed if pod.uid not in members]


def diagnose(gang: Gang, world: World) -> tuple[MissingMembers, ...]:
    """The missing members, grouped by the stage at which they are stuck, earliest stage first."""
    stuck: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in stuck_pods(gang):
        stuck[_stage_of(pod, gang, world)].append(pod)
    found = [_entry(stage, len(pods), pods) for stage, pods in stuck.items()]
    unplaced = lacking_beside(gang, gang.placed)
    uncreated = unplaced.less(gang.waiting).size
    if unplaced.size > uncreated:
        found.append(_entry("Placement", unplaced.size - uncreated, list(gang.waiting)))
    if uncreated:
        lost = [pod for pod in gang.pods if gang.of_this_attempt(pod) and _is_lost(pod)]
        found.append(_entry("Creation", uncreated, lost))
    return tuple(sorted(found, key=lambda entry: list(_WORDS).index(entry.stage)))


def describe(missing: tuple[MissingMembers, ...]) -> str:
    """The missing members in words: "2 at image pull (train-6: ImagePullBackOff), 1 not created"."""

    def part(entry: MissingMembers) -> str:
        example = ": ".join(
            filter(None, (*entry.pods[:1], textwrap.shorten(entry.detail or "", 160, placeholder=" ...")))
        )
        return f"{entry.count} {_WORDS.get(entry.stage, entry.stage)}" + (f" ({example})" if example else "")

    return ", ".join(map(part, missing))


def is_being_prepared(pod: Pod) -> bool:
    """Whether the kubelet has yet to prepare the pod's devices, volumes and sandbox. Images come after."""
    progress = pod.progress
    creating = (progress.waiting.reason if progress.waiting else "") in _STILL_CREATING
    return pod.phase is PodPhase.PENDING and creating and not progress.sandbox_ready


def _is_lost(pod: Pod) -> bool:
    return pod.phase is PodPhase.FAILED or (pod.deleting and not pod.finished)


def _stage_of(pod: Pod, gang: Gang, world: World) -> str:
    if not pod.node:
        return "Binding" if all(claim.allocation for claim in world.claims_of(pod)) else "ClaimAllocation"
    progress = pod.progress
    reason = progress.waiting.reason if progress.waiting else ""
    if reason in _IMAGE_REASONS:
        return "ImagePull"
    if progress.crashing:
        return "ContainerStart"
    if pod.phase is PodPhase.RUNNING:
        return "Readiness" if gang.spec.membership is Membership.READY else "Rendezvous"
    if is_being_prepared(pod) and world.claims_of(pod):
        return "DevicePreparation"
    return "ImagePull" if reason == "ContainerCreating" and progress.sandbox_ready else "ContainerStart"


def _entry(stage: str, count: int, pods: list[Pod]) -> MissingMembers:
    names = tuple(pod.name for pod in pods[:MAX_NAMED])
    return MissingMembers(stage=stage, count=count, pods=names, detail=trouble_of(pods[0]) if pods else None)


def trouble_of(pod: Pod) -> str | None:
    """What Kubernetes says is wrong with the pod; None if it says nothing."""
    progress = pod.progress
    trouble: Trouble | None = progress.rejected or progress.waiting or (None if pod.node else pod.refusal)
    if trouble and not (pod.finished and trouble is progress.waiting):
        return ": ".join(filter(None, (trouble.reason, trouble.message))).rstrip(". ")
    if progress.evicted:
        return "evicted"
    if pod.deleting:
        return "deleted"
    return f"exit code {progress.exit_codes[0]}" if progress.exit_codes else None
