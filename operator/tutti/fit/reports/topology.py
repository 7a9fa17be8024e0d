"""The recheck of a placement's topology, as node labels and the gang's spec may have changed since."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from tutti.fit.demand import Demand
from tutti.fit.search.problem import most_common_domain
from tutti.model.nodes import Node
from tutti.model.placement import Assignment
from tutti.model.ranks import Ranks


def topology_failure(
    nodes: Mapping[str, Node], demand: Demand, assignments: Sequence[Assignment]
) -> str | None:
    """Why the assignments break the demand's required topology or its segments; None if they do not."""
    if key := demand.required_topology:
        home = most_common_domain(nodes, demand.beside, key)
        domains = {nodes[each.node].labels.get(key) for each in assignments}
        if None in domains or len(domains | ({home} if home else set())) > 1:
            return f"its nodes no longer share one {key}"
    if (key := demand.segment_topology) and demand.ranks:

        def domain_of(name: str) -> str | None:
            return nodes[name].labels.get(key) if name in nodes else None

        if _splits_a_segment(demand.ranks, demand.segment_size, assignments, domain_of):
            return f"the nodes of one of its segments no longer share one {key}"
    return None


def _splits_a_segment(
    ranks: Ranks, size: int, assignments: Sequence[Assignment], domain_of: Callable[[str], str | None]
) -> bool:
    new = {each.pod.uid for each in assignments}
    before = ranks.assign((), size, domain_of)
    after = ranks.with_placed((each.pod, each.node) for each in assignments).assign((), size, domain_of)
    added = [(rank, each) for rank, each in after.placed if each.uid in new]
    homes = {**after.homes, **before.homes}
    for rank, each in added:
        domain = domain_of(each.node)
        if domain is None or (each.number is not None and domain != homes[rank.segment(size)]):
            return True
    # Pods without an index form segments wherever they are, so a split shows as one segment too many.
    begun = Counter(each.sequence for each in after.homes) - Counter(each.sequence for each in before.homes)
    pods = Counter(rank.sequence for rank, _ in added)
    unindexed = {rank.sequence for rank, each in added if each.number is None}
    return any((begun[sequence] - 1) * size >= pods[sequence] for sequence in unindexed)
