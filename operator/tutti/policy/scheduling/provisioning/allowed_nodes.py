"""Which kinds of node an order may ask for, and which flavors it counts against.

The autoscaler chooses the pool. So an order leaves out the labels on which a node restriction would refuse
the gang, and counts against every flavor that is left.
"""

from collections.abc import Iterable, Mapping

from tutti.model.selectors import NodeSelector
from tutti.policy.scheduling.amounts import Amounts, overlap, pool_of
from tutti.policy.scheduling.provisioning.pod_sets import Wanted
from tutti.policy.scheduling.requests.levels import Levels

Selectors = tuple[NodeSelector, ...]

# A pod has one list of terms, which is the product of the selectors' lists.
_MOST_TERMS = 64


def selectors_for(wanted: Wanted, required: Iterable[NodeSelector]) -> Selectors:
    """Those of the `required` selectors that the gang's own labels do not settle."""
    found, terms = [], 1
    for selector in dict.fromkeys(required):
        if not _is_met(selector, wanted.labels) and terms * len(selector.terms) <= _MOST_TERMS:
            found.append(selector)
            terms *= len(selector.terms)
    return tuple(found)


def charge(levels: Levels, wanted: Wanted, selectors: Selectors) -> Amounts:
    """The gang's need, on each flavor that its nodes may turn out to have."""
    own = pool_of(wanted.labels)
    possible = (
        flavor
        for flavor in levels.flavor_keys
        if overlap(own, flavor) is not None and NodeSelector.outside(flavor) not in selectors
    )
    return levels.on_flavors(wanted.need, possible)


def describe(selectors: Selectors) -> str:
    """A sentence, since an autoscaler's refusal would not show these causes. Empty if there are none."""
    listed = "; ".join(map(str, selectors[:3])) + ("; ..." if selectors[3:] else "")
    return f"Because of quota or Reservations, it asks only for nodes with {listed}." if selectors else ""


def _is_met(selector: NodeSelector, labels: Mapping[str, str]) -> bool:
    return any(all(r.key in labels and r.matches(labels) for r in term.labels) for term in selector.terms)
