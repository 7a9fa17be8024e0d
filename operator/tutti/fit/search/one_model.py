"""Gives the pods of each role GPUs of one model, as a synchronous job runs at the pace of its slowest GPU.

The gang is first placed without regard to models, and usually no role is mixed. Otherwise it is placed again
for each choice of a model for each role, with its pod classes narrowed to that model. A role that has running
members has only their model to choose. `PreferSame` takes such a placement unless it is worse by one of the
user's own preferences, or has fewer pods.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, product

from msgspec import structs

from tutti.fit.budget import Budget, OutOfBudget
from tutti.fit.demand import Demand, NoFit, Placed
from tutti.fit.filters.gpu_model import GpuModel
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import NodeFilters, PodClass, PodsByClass
from tutti.fit.search.problem import Problem
from tutti.fit.search.strategy import Search
from tutti.model.claims import Allocation, DeviceId
from tutti.model.devices import Slice
from tutti.model.gang_spec import DeviceModels
from tutti.model.gpu_models import is_gpu, is_gpu_resource, label_form, model_of_device, model_of_node
from tutti.model.interning import FrozenMap
from tutti.model.nodes import Node
from tutti.model.phases import Reason
from tutti.model.placement import Assignment
from tutti.model.pods import Pod

Solve = Callable[[NodeFit, Demand, PodsByClass], tuple[Assignment, ...] | None]
_MOST_COMPARED = 16
_STEPS_PER_CHOICE = 50


def models_in(value: object) -> set[str]:
    """The GPU models that a node offers through device plugins, or a ResourceSlice through DRA."""
    if isinstance(value, Node):
        has_gpus = any(amount and is_gpu_resource(name) for name, amount in value.allocatable.items())
        return {label_form(model_of_node(value))} if has_gpus else set()
    kinds = {device.kind for device in value.devices} if isinstance(value, Slice) else ()
    return {label_form(model_of_device(kind)) for kind in kinds if is_gpu(kind)}


class OneModel:
    """Made for one question, on a cluster that has several `models`."""

    def __init__(self, fit: NodeFit, demand: Demand, by_class: PodsByClass, models: Iterable[str]) -> None:
        self._fit, self._demand, self._by_class, self._models = fit, demand, by_class, sorted(models)
        self._required = demand.device_models is DeviceModels.SAME
        self._roles = sorted({role for pod_class, role in by_class.groups if pod_class.may_use_gpus})
        running: dict[str, Counter[str]] = {role: Counter() for role in self._roles}
        for pod in demand.running:
            if pod.role in running:
                claims = (claim for _, _, claim in fit.state.claims_of(pod) if claim)
                held = (claim.allocation for claim in claims if claim.allocation)
                running[pod.role].update(sorted(self._models_of(pod, pod.node or pod.pinned or "", held)))
        self._homes = {role: counts.most_common(1)[0][0] for role, counts in running.items() if counts}

    def improve(self, first: Placed, solve: Solve) -> Placed | NoFit:
        """`first` was placed without regard to models. Raises OutOfBudget only for `Same`."""
        if self._is_unmixed(first.assignments):
            return first
        fit, found = self._fit, list[tuple[Assignment, ...]]()
        try:
            for number, by_class in enumerate(self._narrowed(fit)):
                if number >= _MOST_COMPARED and (found or not self._required):
                    break
                own = NodeFit(fit.state, fit.results, Budget(fit.budget.left // 2, fit.budget.meter))
                before = fit.budget.meter.steps
                if assignments := solve(own, self._demand, by_class):
                    found.append(assignments)
                fit.budget.undecided |= own.budget.undecided
                fit.budget.prepare(fit.budget.meter.steps - before)
        except OutOfBudget:
            fit.budget.undecided = True
        if not self._required:
            # Where members run, the pods that are left out follow as growth.
            fewest, worst = 0 if self._homes else len(first.assignments), self._rank(first.assignments)
            found = [each for each in found if len(each) >= fewest and self._rank(each) <= worst]
        if found:
            return Placed(
                min(found, key=lambda each: (self._rank(each), -len(each), self._unpreferred(each)))
            )
        if not self._required:
            return first
        if fit.budget.undecided:
            raise OutOfBudget
        return self._refusal()

    def possible(self, fit: NodeFit) -> bool:
        """Whether the minimum was found to fit with one model for each role."""
        return any(Search(Problem(fit, self._demand, each)).possible() for each in self._narrowed(fit))

    def might_fit_idle(self) -> bool:
        """Whether it might on an idle cluster. Undecided counts as yes, and so does pod affinity."""
        idle = self._fit.as_idle()
        try:
            needs_others = any(pod.needs.affinity for _, pod in self._by_class.constrained_pods)
            return needs_others or self.possible(idle) or idle.budget.undecided
        except OutOfBudget:
            return True

    def _narrowed(self, fit: NodeFit) -> Iterator[PodsByClass]:
        """The gang's classes for each choice of models, beginning with one model for all roles."""
        options = [self._options(fit, role) for role in self._roles]
        common = [
            (model,) * len(options) for model in chain(*options[:1]) if all(model in each for each in options)
        ]
        for choice in chain(common, (each for each in product(*options) if each not in common)):
            fit.budget.spend(_STEPS_PER_CHOICE)
            models = dict(zip(self._roles, choice, strict=True))
            groups = {
                (_of_model(pod_class, models.get(role)), role): members
                for (pod_class, role), members in self._by_class.groups.items()
            }
            yield PodsByClass(groups)

    def _options(self, fit: NodeFit, role: str) -> Sequence[str | None]:
        """The models that have room for the role by counting: the smallest that holds all of it first."""
        size, needed = self._size(role)
        room = self._room(fit, role)
        enough = sorted(
            (model for model in room if room[model] >= needed),
            key=lambda model: (-min(size, room[model]), room[model]),
        )
        return enough if enough or self._required else [None]

    def _size(self, role: str) -> tuple[int, int]:
        """How many pods the role has, and how many of them any placement has."""
        groups, demand = self._by_class.groups, self._demand
        size = sum(len(members) for (_, of), members in groups.items() if of == role)
        others = sum(map(len, groups.values())) - size
        return size, max(demand.role_minimums.get(role, 0), demand.minimum - others)

    def _room(self, fit: NodeFit, role: str) -> dict[str, int]:
        """By model, at most how many pods of the role fit."""
        classes = [pod_class for pod_class, of in self._by_class.groups if of == role]
        return {
            model: sum(sum(fit.capacities(_of_model(each, model)).values()) for each in classes)
            for model in ([self._homes[role]] if role in self._homes else self._models)
        }

    def _is_unmixed(self, assignments: Sequence[Assignment]) -> bool:
        used = {role: {model} for role, model in self._homes.items()}
        for each in assignments:
            held = (hold.allocation for hold in each.claims)
            models = self._models_of(each.pod, each.node, held)
            used.setdefault(each.pod.role, set()).update(models)
        return all(len(models) <= 1 for models in used.values())

    def _models_of(self, pod: Pod, name: str, held: Iterable[Allocation]) -> set[str]:
        cache, models = self._fit.cache, set()
        devices: list[DeviceId] = [g.device for allocation in held for g in allocation.grants if not g.admin]
        node = cache.nodes.get(name)
        for resource in filter(is_gpu_resource, pod.needs.requests):
            if node and node.allocatable.get(resource):
                models.add(label_form(model_of_node(node)))
            elif node:  # DRA serves it, and kube-scheduler chooses among the node's devices.
                devices += cache.node_devices(cache.node_infos[name]).ids
        kinds = {device.kind for each in devices if (device := cache.device_allocations.device(each))}
        return models | {label_form(model_of_device(kind)) for kind in kinds if is_gpu(kind)}

    def _rank(self, assignments: Sequence[Assignment]) -> tuple[float, ...]:
        """A sort key: lower for a placement that better meets what the user prefers."""
        nodes, demand = self._fit.cache.nodes, self._demand
        members = {
            id(member.pod): (pod_class, member)
            for (pod_class, _), group in self._by_class.groups.items()
            for member in group
        }
        scores = []
        for each in assignments:
            pod_class, member = members[id(each.pod)]
            fallbacks = sum(
                position
                for pod_claim, hold in zip(member.pod_claims, each.claims, strict=True)
                for options in (pod_claim.device_claim.requests if pod_claim.device_claim else ())
                for position, request in enumerate(options)
                if any(grant.request == request.option.name for grant in hold.allocation.grants)
            )
            node = nodes[each.node]
            scores.append((node.name in demand.avoid_nodes, fallbacks, *pod_class.preference_rank(node)))
        avoided, fallback, *preferred = (sum(column) / len(scores) for column in zip(*scores, strict=True))
        names = nodes.keys() & {*demand.beside, *(each.node for each in assignments)}
        domains = [len({nodes[n].labels.get(key) for n in names}) for key in demand.preferred_topology[::-1]]
        return avoided, fallback, *domains, *preferred

    def _unpreferred(self, assignments: Sequence[Assignment]) -> list[int]:
        """For each set of the demand's `prefer_nodes`, how many of the pods are elsewhere."""
        return [sum(each.node not in nodes for each in assignments) for nodes in self._demand.prefer_nodes]

    def _refusal(self) -> NoFit:
        minimum, ever = self._demand.minimum, self.might_fit_idle()
        never = "" if ever else "; it would not fit even if the cluster were idle"
        for role in self._roles:
            room, needed = self._room(self._fit, role), self._size(role)[1]
            if (most := max(room.values())) < needed:
                pods = f"{needed} pods" + (f" of role {role}" if len(self._roles) > 1 else "")
                largest = islice(sorted(room, key=lambda model: -room[model]), 4)
                listed = ", ".join(
                    f"{room[model]} on {model or 'GPUs of no stated model'}" for model in largest
                )
                whose = "the model of its running members" if role in self._homes else "one model"
                message = (
                    f"{'Only ' if most else ''}{most} of {pods} fit on GPUs of {whose}, which "
                    f"deviceModels: Same requires: there is room for {listed}{never}."
                )
                return NoFit(Reason.INSUFFICIENT_CAPACITY, message, minimum - needed + most, ever)
        message = f"Its {minimum} pods fit only if a role mixes GPU models, which deviceModels: Same forbids"
        return NoFit(Reason.FRAGMENTED, f"{message}{never}.", ever=ever)

    def qualify(self, refusal: NoFit) -> NoFit:
        """The refusal of a gang that does not fit even with mixed models, and perhaps never without."""
        if not refusal.ever or self.might_fit_idle():
            return refusal
        never = "Even an idle cluster has too few GPUs of one model, which deviceModels: Same requires."
        return replace(refusal, message=f"{refusal.message} {never}", ever=False)


def _of_model(pod_class: PodClass, model: str | None) -> PodClass:
    if model is None:
        return pod_class
    resources = tuple(sorted(filter(is_gpu_resource, pod_class.requests)))
    by_label = (GpuModel(model, resources),) if resources else ()
    return structs.replace(
        pod_class,
        node_filters=NodeFilters(pod_class.node_filters.filters + by_label),
        device_claims=tuple(claim.of_model(model) for claim in pod_class.device_claims),
        shared=tuple((uid, claim.of_model(model)) for uid, claim in pod_class.shared),
        extended=FrozenMap({name: claim.of_model(model) for name, claim in pod_class.extended.items()}),
    )
