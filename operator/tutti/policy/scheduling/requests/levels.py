"""The levels of the queue tree: what each queue, with all its descendants, is guaranteed and may hold."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from tutti.model.quantity import format_quantity
from tutti.model.queue_rules import BorrowingWindow, Budget
from tutti.model.queue_tree import Fault, TreeQueue
from tutti.policy.scheduling.amounts import (
    Amounts,
    Pool,
    amounts_of,
    beyond,
    describe,
    flavor_key,
    is_flavor_key,
    largest,
    main_resources,
    pool_of,
    resource_of,
    total,
)

TOP = ""
"""The parent of the levels that have none."""


@dataclass(frozen=True)
class Level:
    """A queue together with its descendants. Amounts include flavor keys.

    The gangs that run in a parent queue itself form a further level below it, which is guaranteed nothing.
    """

    name: str
    parent: str = TOP
    pool: Pool = ()
    weight: int = 1
    guaranteed: Amounts = field(default_factory=dict)
    """What it may reclaim. Of a resource that its Queue does not name, the sum of its children's."""
    promised: Amounts = field(default_factory=dict)
    """What others must leave for it: also what is guaranteed only on a flavor, or only to a child."""
    limit: Amounts = field(default_factory=dict)
    guaranteed_flavors: tuple[Pool, ...] = ()
    """The flavors whose keys are in `guaranteed`, apart from one that has all its nodes."""
    budget: Budget | None = None
    windows: tuple[BorrowingWindow, ...] = ()
    fault: Fault | None = None
    """Set if it or an ancestor promises more than it has. Then nothing is reclaimed for it."""

    @property
    def queue(self) -> str:
        """The Queue's name, for messages."""
        return self.name.removesuffix("/")

    def covers(self, used: Amounts, need: Amounts) -> bool:
        """Whether the guarantee covers `need` on top of `used`."""
        for name, most in self.guaranteed.items():
            if name in need and used.get(name, 0) + need[name] > most:
                return False
        return bool(self.guaranteed) and any(
            name in self.guaranteed or self.flavors_holding(name, need) for name in main_resources(need)
        )

    def flavors_holding(self, resource: str, usage: Amounts) -> list[str]:
        """The keys of its guaranteed flavors on which all that `usage` has of a resource lies, if it does."""
        keys = [flavor_key(resource, flavor) for flavor in self.guaranteed_flavors]
        held = [key for key in keys if key in self.guaranteed and usage.get(key)]
        return held if sum(usage[key] for key in held) >= usage.get(resource, 0) else []


class Levels:
    """All levels, made once for each version of the tree."""

    def __init__(self, tree: Mapping[str, TreeQueue]) -> None:
        self.flavor_keys: dict[Pool, dict[str, str]] = {}
        """For each flavor's nodes, the flavor key of each resource that any queue names on them."""
        for flavor in (flavor for queue in tree.values() for flavor in queue.spec.flavors or ()):
            pool, named = pool_of(flavor.node_selector), (*(flavor.guaranteed or ()), *(flavor.limit or ()))
            self.flavor_keys.setdefault(pool, {}).update({name: flavor_key(name, pool) for name in named})
        self.by_name: dict[str, Level] = {}
        """Children come before their parents."""
        self.children: defaultdict[str, list[str]] = defaultdict(list)
        for queue in reversed(list(tree.values())):
            if queue.name in self.children:
                self._add(Level(f"{queue.name}/", queue.name, pool_of(queue.spec.node_selector)))
            self._add(self._level(queue))
        for name, level in reversed(list(self.by_name.items())):
            if level.parent and not level.fault and (fault := self.by_name[level.parent].fault):
                self.by_name[name] = replace(level, fault=fault)
        self.promised = sorted({name for level in self.below(TOP) for name in level.promised})
        """The resources and flavor keys of which anything is guaranteed."""
        self.depth = max((len(self.of(queue)) for queue in tree.values()), default=0)
        self.pools = sorted({(), *(level.pool for level in self.by_name.values())})
        self.with_windows = [level for level in self.by_name.values() if level.windows]
        self.has_budgets = any(level.budget for level in self.by_name.values())

    def of(self, queue: TreeQueue) -> tuple[Level, ...]:
        """The levels that the queue's gangs count against, from the bottom."""
        return tuple(self.by_name[name] for name in (f"{queue.name}/", *queue.path) if name in self.by_name)

    def below(self, name: str) -> list[Level]:
        return [self.by_name[child] for child in self.children.get(name, ())]

    def confined_to(self, pool: Pool) -> list[Level]:
        """The highest levels that use only the pool's nodes."""
        inside = {name: level for name, level in self.by_name.items() if set(pool) <= set(level.pool)}
        return [level for level in inside.values() if level.parent not in inside]

    def on_flavors(self, usage: Amounts, flavors: Iterable[Pool]) -> dict[str, int]:
        """The usage with the flavor keys that it has if all of it lies on the nodes of these flavors."""
        keys = (item for flavor in flavors for item in self.flavor_keys[flavor].items())
        return {**usage, **{key: usage[name] for name, key in keys if name in usage}}

    def _add(self, level: Level) -> None:
        self.by_name[level.name] = level
        self.children[level.parent].append(level.name)

    def _level(self, queue: TreeQueue) -> Level:
        spec, pool, children = queue.spec, pool_of(queue.spec.node_selector), self.below(queue.name)
        stated, limit = amounts_of(spec.guaranteed), amounts_of(spec.limit)
        for flavor in spec.flavors or ():
            keys = self.flavor_keys[pool_of(flavor.node_selector)]
            stated |= {keys[name]: amount for name, amount in amounts_of(flavor.guaranteed).items()}
            limit |= {keys[name]: amount for name, amount in amounts_of(flavor.limit).items()}
        on_flavors = _by_resource(item for item in stated.items() if is_flavor_key(item[0]))
        # A queue that is confined to a flavor's nodes has its whole guarantee there.
        for nodes, keys in self.flavor_keys.items():
            if set(nodes) <= set(pool):
                stated = {key: stated[name] for name, key in keys.items() if name in stated} | stated
        to_children = total(child.promised for child in children)
        summed = total(child.guaranteed for child in children)
        guaranteed = total([{n: most for n, most in summed.items() if resource_of(n) not in stated} | stated])
        return Level(
            name=queue.name,
            parent=queue.path[1] if queue.path[1:] else TOP,
            pool=pool,
            weight=spec.weight,
            guaranteed=guaranteed,
            promised=total([largest(to_children, on_flavors) | stated]),
            limit=limit,
            guaranteed_flavors=tuple(
                nodes
                for nodes, keys in self.flavor_keys.items()
                if not set(nodes) <= set(pool) and not guaranteed.keys().isdisjoint(keys.values())
            ),
            budget=spec.budget,
            windows=spec.borrowing_windows or (),
            fault=_overpromised(queue.name, "children", to_children, stated, limit)
            or _overpromised(queue.name, "flavors", on_flavors, stated, limit),
        )


def _by_resource(amounts: Iterable[tuple[str, int]]) -> dict[str, int]:
    return total({resource_of(name): amount} for name, amount in amounts)


def _overpromised(queue: str, parts: str, promised: Amounts, stated: Amounts, limit: Amounts) -> Fault | None:
    for bound, amounts in (("guarantee", stated), ("limit", limit)):
        for name in sorted(beyond(promised, amounts).keys() & amounts.keys()):
            message = (
                f"Queue {queue}'s {parts} are guaranteed {describe(name, promised[name])}, which is more "
                f"than its own {bound} of {format_quantity(amounts[name])}."
            )
            return Fault(f"{parts.title()}ExceedQueue", message)
    return None
