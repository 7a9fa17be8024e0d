"""Volcano's network topology and sub-groups, as a PodGroup's `topology`.

Volcano names a tier of HyperNodes, and Tutti a node label. The user says which label stands for which tier.
"""

from collections.abc import Mapping
from typing import NamedTuple

from tutti.cli.volcano import api
from tutti.cli.volcano.source import TASK_SPEC, Source, without_empty
from tutti.model.raw import Json

Tiers = Mapping[str, str]
"""Node labels, by a tier's number or name."""


class SubGroups(NamedTuple):
    """Pods that Volcano divides into groups of equal size."""

    where: str
    size: int
    network: api.NetworkTopology | None
    roles: list[str] | None
    """Empty for all pods. None if the pods are selected by something other than their task."""


def of_tasks(job: api.JobSpec) -> list[SubGroups]:
    return [
        SubGroups(f"spec.tasks[{n}].partitionPolicy", each.partition_size, each.network_topology, [task.name])
        for n, task in enumerate(job.tasks)
        if (each := task.partition_policy) and task.replicas
    ]


def of_policies(source: Source, group: api.PodGroupSpec) -> list[SubGroups]:
    found = []
    for number, policy in enumerate(group.sub_group_policy):
        where, selector = f"spec.subGroupPolicy[{number}]", without_empty(policy.label_selector)
        labels = selector.get("matchLabels")
        task = labels.get(TASK_SPEC) if isinstance(labels, dict) else None
        roles = [str(task).lower()] if selector == {"matchLabels": {TASK_SPEC: task}} else None
        found.append(
            SubGroups(where, policy.sub_group_size, policy.network_topology, roles if selector else [])
        )
        if policy.match_label_keys:
            source.drop(f"{where}.matchLabelKeys", "a segment is a run of consecutive ranks")
    return found


def convert_topology(
    source: Source, tiers: Tiers, whole: api.NetworkTopology | None, sub_groups: list[SubGroups]
) -> Json:
    """The `topology` for the network topology of a whole gang and those of its sub-groups."""
    preferred, segments = [], dict[tuple[str, int], list[SubGroups]]()
    for each in sub_groups:
        if each.network is None or each.roles is None:
            source.drop(each.where, "a segment needs a network topology, and pods that are chosen by task")
        elif label := _label(source, tiers, each.network, f"{each.where}.networkTopology"):
            if each.network.mode == "soft":
                preferred.append(label)
            else:
                segments.setdefault((label, each.size), []).append(each)
    topology: Json = {}
    if whole and (label := _label(source, tiers, whole, "spec.networkTopology")):
        if whole.mode == "soft":
            preferred.append(label)
        else:
            topology["required"] = label
    for (label, size), alike in segments.items():
        if "segment" in topology:
            source.drop(alike[0].where, "the segments of a gang have one size and one label")
        else:
            roles = [role for each in alike for role in each.roles or ()]
            topology["segment"] = without_empty({"label": label, "size": size, "roles": roles})
    return without_empty({**topology, "preferred": ",".join(dict.fromkeys(preferred))})


def _label(source: Source, tiers: Tiers, network: api.NetworkTopology, where: str) -> str | None:
    tier = network.highest_tier_name or str(network.highest_tier_allowed)
    if tier not in tiers:
        source.drop(where, f"name the node label of that tier with --tier {tier}=LABEL")
    return tiers.get(tier)
