"""Stand-ins: the pods that a gang does not have yet, as admission will make them.

A role's template has had the API server's own defaults applied (`pod_defaults`). What webhooks add shows
only in real pods. So a stand-in is, by preference:

1. a copy of the newest pod of its role;
2. the template, with what the role's pods had gained in an earlier attempt (`status.injected`);
3. the template, with the sidecars' requests and the tolerations that the pods of all other roles gained.

A dry run would be exact, but RBAC cannot grant one without the right to create any pod in any namespace.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, reduce
from operator import and_

import msgspec

from tutti.model.gang import Gang
from tutti.model.gang_status import Injected
from tutti.model.interning import FrozenMap
from tutti.model.needs import Needs
from tutti.model.pod_defaults import extended_tolerations
from tutti.model.pods import Pod
from tutti.model.quantity import capped_amounts, format_quantity
from tutti.model.selectors import LabelSelector, Toleration
from tutti.model.workload import RolePlan

_OF_SIDECARS = ("cpu", "memory", "ephemeral-storage")


def stand_in(gang: Gang, role: RolePlan) -> Pod:
    """A planned pod that stands for each pod of the role that is still to be created."""
    template = role.template
    if pod := _newest(gang, role):
        return replace(template, needs=_copied(pod, template.needs), priority=pod.priority)
    needs = _with_siblings_gains(gang, template.needs)
    if seen := next((each for each in gang.status.injected if each.role == role.name), None):
        requests = Counter(template.needs.requests) + Counter(capped_amounts(seen.requests))
        selector = (
            template.needs.node_selector.requirements + LabelSelector.of(seen.node_selector).requirements
        )
        needs = msgspec.structs.replace(
            needs, requests=FrozenMap(requests), node_selector=LabelSelector(selector)
        )
    return replace(template, needs=needs)


def injected_into(gang: Gang) -> tuple[Injected, ...]:
    """The gang's `status.injected`, brought up to date from the pods that it has."""
    known = {each.role: each for each in gang.status.injected}
    for role, real in _samples(gang):
        planned = role.template.needs
        # A service's pod may differ from its template because the template was edited.
        if role.upfront >= role.count or role.template.endless:
            continue
        requests = Counter(real.requests) - Counter(planned.requests)
        labels = set(real.node_selector.requirements) - set(planned.node_selector.requirements)
        known.pop(role.name, None)
        if requests or labels:
            known[role.name] = Injected(
                role=role.name,
                requests={name: format_quantity(amount) for name, amount in requests.items()},
                node_selector={label.key: label.values[0] for label in sorted(labels)},
            )
    return tuple(known.values())


def shows_extended_toleration(gang: Gang) -> bool:
    """Whether a pod of the gang has gained what the plugin ExtendedResourceToleration adds."""
    if not gang.pods or not (added := _extended_among(gang.pods[-1].needs)):
        return False
    # A service's template may have been edited, and a RuntimeClass adds tolerations of its own.
    templates = (role.template for role in gang.roles if role.name == gang.pods[-1].role)
    return any(
        not (template.endless or template.runtime_class) and added.isdisjoint(template.needs.tolerations)
        for template in templates
    )


@lru_cache(maxsize=256)
def _extended_among(needs: Needs) -> frozenset[Toleration]:
    return frozenset(extended_tolerations(needs)).intersection(needs.tolerations)


def _newest(gang: Gang, role: RolePlan) -> Pod | None:
    pods = (pod for pod in gang.pods if pod.role == role.name)
    return max(pods, key=lambda pod: (not pod.deleting, pod.gated, pod.created), default=None)


def _samples(gang: Gang) -> Iterator[tuple[RolePlan, Needs]]:
    return ((role, pod.needs) for role in gang.roles if (pod := _newest(gang, role)))


def _copied(pod: Pod, template: Needs) -> Needs:
    """The pod's needs, less what is its alone: the node that it is pinned to, and its own volumes."""
    affinity = pod.needs.node_affinity if pod.gated else template.node_affinity
    return msgspec.structs.replace(pod.needs, node_affinity=affinity, volumes=template.volumes)


def _with_siblings_gains(gang: Gang, needs: Needs) -> Needs:
    pairs = [(role.template.needs, real) for role, real in _samples(gang)]
    if not pairs:
        return needs
    gained = reduce(and_, (Counter(real.requests) - Counter(planned.requests) for planned, real in pairs))
    sidecars = Counter({name: gained[name] for name in _OF_SIDECARS})
    tolerations = reduce(and_, (set(real.tolerations) - set(planned.tolerations) for planned, real in pairs))
    return msgspec.structs.replace(
        needs,
        requests=FrozenMap(Counter(needs.requests) + sidecars),
        tolerations=needs.tolerations
        + tuple(each for each in pairs[0][1].tolerations if each in tolerations),
    )
