"""How much of its namespace's ResourceQuotas a gang holds for waiting pods, and how much it needs."""

import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tutti.model.gang import Gang
from tutti.model.phases import Phase
from tutti.model.pods import Pod
from tutti.model.quantity import capped_quantity
from tutti.model.resource_quotas import Charged
from tutti.policy.quorum import due_counts
from tutti.policy.quota_ledger import Charges, Limit
from tutti.policy.scheduling.requests.stages import (
    PlannedStage,
    counts_to_come,
    lacking_now,
    plan_stages,
)
from tutti.policy.world import World


@dataclass(frozen=True)
class GangCharges:
    held: Charges
    """For the gang's waiting pods and their claims."""
    need: Charges
    """For the members that are still to be placed, in the stage that needs most."""

    @property
    def lacking(self) -> Charges:
        return self.need - self.held


def charges_of(world: World, gang: Gang) -> GangCharges:
    ledger, namespace = world.quota_ledger, gang.group.namespace

    def total(pods: Iterable[Pod]) -> Charges:
        return ledger.charges(namespace, (item for pod in pods for item in ledger.made_for(pod)))

    need: Charges = Counter()
    pods: list[Pod] = []
    for stage in unplaced_stages(gang):
        pods = [pod for pod in (*pods, *stage.pods) if pod.role not in stage.ended]
        need |= total(pods) - total(pod for pod in gang.placed if pod.role in stage.ended)
    record = gang.status.quota_yield
    comes_back = record and (record.resumed or gang.status.stopped)
    if (
        record
        and comes_back
        and not gang.waiting
        and (not gang.roles or record.basis == basis_of(world, gang))
    ):
        # The pods that it had are a better guide than templates, which lack what webhooks add.
        hard = ledger.hard(namespace)
        stored = {
            Limit(*key.split("/", 1)): capped_quantity(n) for key, n in record.needs.items() if "/" in key
        }
        need |= Counter({limit: amount for limit, amount in stored.items() if limit in hard})
    held = ledger.charges(namespace, (item for pod in gang.waiting for item in _existing(world, pod)))
    return GangCharges(held, need)


def unplaced_stages(gang: Gang) -> list[PlannedStage]:
    """The members that the gang's minimum still needs: its waiting pods, and stand-ins for the rest."""
    lacking = lacking_now(gang)
    chosen: list[Pod] = []
    others: list[Pod] = []
    by_role = Counter(lacking.roles)
    for pod in gang.waiting:
        by_role[pod.role] -= 1
        (chosen if by_role[pod.role] >= 0 else others).append(pod)
    absent = +by_role
    chosen += others[: lacking.size - sum(lacking.roles.values())]
    rest = lacking.size - len(chosen) - absent.total()
    if not gang.roles:
        return [PlannedStage((*chosen, *_copies(gang, absent, rest)))]
    made = Counter(pod.role for pod in (*gang.live, *gang.succeeded))
    for name, due in due_counts(gang).items():
        more = max(0, min(rest, due - made[name] - absent[name]))
        absent[name] += more
        rest -= more
    if gang.status.phase is not Phase.RUNNING or gang.status.reserved:
        absent.update(counts_to_come(gang, lacking))
    first, *later = plan_stages(gang, +absent)
    return [replace(first, pods=(*chosen, *first.pods)), *later]


def basis_of(world: World, gang: Gang) -> str:
    """A hash of what a user can edit to change the gang's needs or prospects."""
    queue = world.queues.get(gang.spec.queue)
    roles = [(role.name, role.count, repr(world.quota_ledger.made_for(role.template))) for role in gang.roles]
    return f"{zlib.crc32(repr((gang.spec.to_json(), queue and queue.generation, roles)).encode()):08x}"


def _copies(gang: Gang, by_role: Counter[str], of_any_role: int) -> list[Pod]:
    """Without templates, an absent member is taken to be like another of its role, or else like any."""
    pods = gang.live or gang.pods
    if not pods:
        return []
    samples = {pod.role: pod for pod in pods}
    wanted = [*(samples.get(role, pods[-1]) for role in by_role.elements()), *[pods[-1]] * of_any_role]
    return [replace(pod, uid=f"{gang.uid}/absent/{index}", planned=True) for index, pod in enumerate(wanted)]


def _existing(world: World, pod: Pod) -> list[Charged]:
    """The pod, and those of its own claims that exist."""
    claims = (world.claims.get((pod.namespace, name)) for _, name in pod.claim_names)
    volumes = (ref.claim_name(pod.name) for ref in pod.needs.volumes if ref.ephemeral)
    storage = (world.quota_ledger.storage.get((pod.namespace, name)) for name in volumes)
    return [pod.needs, *(claim.spec for claim in claims if claim), *filter(None, storage)]
