"""Changes to a gang's pods that open more nodes to them."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import msgspec

from tutti.fit.demand import Demand
from tutti.model.needs import Needs
from tutti.model.pods import Pod
from tutti.model.selectors import LabelSelector, Taint, Toleration, untolerated
from tutti.policy.explaining.what_if import Change, Suggestion, WhatIf, with_plan

MOST_TRIED = 8
# Taints with this prefix report a node's condition, so tolerating them is never suggested.
_CONDITIONS = "node.kubernetes.io/"


def tolerate(what_if: WhatIf, demand: Demand) -> Iterator[Suggestion]:
    tolerations = {pod.needs.tolerations for pod in demand.pods}
    barriers = Counter(
        tuple(taint for taint in node.taints if any(untolerated([taint], each) for each in tolerations))
        for node in what_if.world.simulator.nodes.values()
        if not any(taint.key.startswith(_CONDITIONS) for taint in node.taints)
    )
    for taints, _ in barriers.most_common(MOST_TRIED):
        if taints and what_if.helps(change := _with_needs(what_if, _tolerating(taints))):
            yield Suggestion("Tolerate", {"taints": list(map(str, taints))}, change)
            return


def drop_selector(what_if: WhatIf, demand: Demand) -> Iterator[Suggestion]:
    keys = {each.key for pod in demand.pods for each in pod.needs.node_selector.requirements}
    for key in sorted(keys)[:MOST_TRIED]:
        if what_if.helps(change := _with_needs(what_if, _ignoring(key))):
            yield Suggestion("DropNodeSelector", {"label": key}, change)


def _tolerating(taints: tuple[Taint, ...]) -> Callable[[Needs], Needs]:
    more = tuple(Toleration(taint.key, "Equal", taint.value, taint.effect) for taint in taints)
    return lambda needs: msgspec.structs.replace(needs, tolerations=needs.tolerations + more)


def _ignoring(key: str) -> Callable[[Needs], Needs]:
    def edit(needs: Needs) -> Needs:
        kept = tuple(each for each in needs.node_selector.requirements if each.key != key)
        return msgspec.structs.replace(needs, node_selector=LabelSelector(kept))

    return edit


def _with_needs(what_if: WhatIf, edit: Callable[[Needs], Needs]) -> Change:
    """The change that edits the needs of the waiting pods, and of those that later stages will make."""

    def edited(pod: Pod) -> Pod:
        return replace(pod, needs=edit(pod.needs))

    gang = what_if.gang
    roles = tuple(replace(role, template=edited(role.template)) for role in gang.roles)
    return [*((pod, edited(pod)) for pod in gang.waiting), *with_plan(gang, roles=roles)]
