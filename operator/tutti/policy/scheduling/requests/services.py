"""How a service that is being changed asks for its new pods. `lifecycle.services` follows the change."""

from dataclasses import replace

from tutti.model.gang import Gang
from tutti.model.phases import Phase
from tutti.model.revisions import has_mixed_revisions, revision_of, rollout_of
from tutti.model.updates import updated
from tutti.model.workload import Strategy
from tutti.policy.quorum import minimum_in_force, stated_minimum


def awaits_revision(gang: Gang) -> bool:
    """Whether placing the gang's gated pods now could make a minimum of pods that are about to go."""
    rollout, service = rollout_of(gang), gang.status.service
    if rollout is None:
        return False
    if rollout.strategy is Strategy.ALL_AT_ONCE and has_mixed_revisions(gang):
        return True
    pending = gang.status.phase is Phase.PENDING
    return pending and service is not None and rollout.is_newer_than(service.revision)


def scaled_up(gang: Gang) -> Gang | None:
    """The gang with its new minimum in force, if the pods of a scale-up are to be admitted together."""
    if gang.status.service is None or minimum_in_force(gang) == stated_minimum(gang):
        return None
    rollout = rollout_of(gang)
    if rollout and rollout.strategy is Strategy.POD_BY_POD and rollout.outdated:
        return None  # The controller makes further pods only as the first ones start.
    return replace(gang, group=replace(gang.group, status=updated(gang.status, service=None)))


def replaces_singly(gang: Gang) -> bool:
    """Whether each missing member may be placed by itself, so that one that does not fit holds back none."""
    service = gang.status.service
    if service is None or service.changing_since is None or gang.status.phase is not Phase.RUNNING:
        return False
    rollout = rollout_of(gang)
    if rollout is None or rollout.strategy is Strategy.ALL_AT_ONCE:
        return False
    return bool(gang.placed) or len({revision_of(pod) for pod in gang.waiting}) > 1
