"""The `tutti.dev/` annotations of a workload, read into the fields of a PodGroup."""

import difflib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any

import yaml
from pydantic import ValidationError

from tutti.model import names
from tutti.model.duration import parse_duration
from tutti.model.gang_spec import (
    DeviceModels,
    LifecyclePolicy,
    Membership,
    OnPartialStart,
    OnStall,
    PodGroupSpec,
    PolicyAction,
    PolicyEvent,
    Role,
    Segment,
    Topology,
)
from tutti.model.schema import MAX_MEMBERS, MAX_TOPOLOGY_LEVELS
from tutti.model.updates import updated

ROLE_MINIMUMS = names.PREFIX + "role-minimums"
POLICIES = names.PREFIX + "policies"
SEGMENT = names.PREFIX + "topology-segment"
SEGMENT_ROLES = names.PREFIX + "topology-segment-roles"
MAX_VALUE_LENGTH = 8192
OWN_KEYS = frozenset({names.STOPPED, names.OUTCOME})


class InvalidWorkload(ValueError):
    """Why a workload cannot be a gang, and what to change. The message goes to its author."""


@dataclass(frozen=True)
class Options:
    min_member: int | None
    """None stands for `all`."""
    role_minimums: Mapping[str, int]
    fields: Mapping[str, Any]
    """The other PodGroup fields that were given, valid, by their Python names."""

    def over(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults with these fields in their place. A segment and the levels replace only their like."""
        fields = {**defaults, **self.fields}
        if (own := self.fields.get("topology")) and defaults.get("topology"):
            default = Topology.model_validate(defaults["topology"])
            levels = own if own.required or own.preferred else default
            fields["topology"] = updated(levels, segment=own.segment or default.segment)
        return fields


def settings_of(annotations: Mapping[str, str] | None) -> dict[str, str]:
    """The `tutti.dev/` annotations that a user wrote."""
    return {
        key: value
        for key, value in (annotations or {}).items()
        if key.startswith(names.PREFIX) and key not in OWN_KEYS
    }


def read_options(settings: Mapping[str, str]) -> Options:
    """Parse a workload's annotations. Raises InvalidWorkload, naming the key and the fix."""
    return _read_options(tuple(settings.items()))


def quote(text: object) -> str:
    """A user's value, short and on one line, for a message."""
    shown = str(text)
    return repr(shown if len(shown) <= 64 else shown[:61] + "...")


@lru_cache(maxsize=256)
def _read_options(settings: tuple[tuple[str, str], ...]) -> Options:
    values = dict(_read(key, text) for key, text in settings)
    topology = {key: values.pop(key) for key in Topology.model_fields if key in values}
    if roles := values.pop("segment_roles", None):
        if "segment" not in topology:
            raise InvalidWorkload(f"{SEGMENT_ROLES} has no effect without {SEGMENT}; add that, or remove it")
        topology["segment"] = updated(topology["segment"], roles=roles)
    if topology:
        values["topology"] = Topology(**topology)
    return Options(values.pop("min_member", None), values.pop("roles", {}), values)


def _read(key: str, text: str) -> tuple[str, Any]:
    if key not in KEYS:
        raise InvalidWorkload(f"unknown annotation {quote(key)}; {_suggestion(key)}")
    field, parse, fix = KEYS[key]
    if not isinstance(text, str):
        raise InvalidWorkload(f"{key}: {quote(text)} is not a string; put the value in quotes")
    if len(text) > MAX_VALUE_LENGTH:
        raise InvalidWorkload(f"{key} is longer than {MAX_VALUE_LENGTH} characters; shorten it")
    try:
        value = parse(text.strip())
        if field in Topology.model_fields:
            Topology.model_validate({field: value})
        elif field not in ("min_member", "roles", "segment_roles"):
            PodGroupSpec.model_validate({"min_member": 1, field: value})
    except InvalidWorkload as error:
        raise InvalidWorkload(f"{key}: {error}; write {fix}") from None
    except ValueError:
        raise InvalidWorkload(f"{key}: {quote(text)} is not valid; write {fix}") from None
    return field, value


def _suggestion(key: str) -> str:
    if key in (names.POD_GROUP, names.ROLE):
        return "it is a label, and goes in the labels of a pod or pod template"
    known = [name.removeprefix(names.PREFIX) for name in KEYS]
    close = difflib.get_close_matches(key.removeprefix(names.PREFIX).lower(), known, n=1)
    if close:
        return f"did you mean {names.PREFIX}{close[0]}?"
    return f"remove it, or use one of {', '.join(known)}"


def _number(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,12}", text):
        raise ValueError(text)
    return int(text)


def _min_member(text: str) -> int | None:
    if text.lower() == "all":
        return None
    if not 1 <= _number(text) <= MAX_MEMBERS:
        raise ValueError(text)
    return int(text)


def _role_minimums(text: str) -> dict[str, int]:
    minimums: dict[str, int] = {}
    for item in text.lower().strip(",").split(","):
        name, _, count = item.partition("=")
        role = Role(name=name.strip(), min_member=_number(count.strip()))
        if role.name in minimums:
            raise InvalidWorkload(f"the role {role.name} is given twice")
        minimums[role.name] = role.min_member
    return minimums


def _duration(text: str) -> str:
    parse_duration(text.lower())
    return text.lower()


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "yes", "on", "1")


def _one_of(choices: type[StrEnum]) -> Callable[[object], StrEnum]:
    def parse(text: object) -> StrEnum:
        for choice in choices:
            if isinstance(text, str) and choice.lower() == text.strip().lower():
                return choice
        raise InvalidWorkload(f"{quote(text)} is none of {', '.join(choices)}")

    return parse


def _label_key(text: str) -> str:
    # A node label's prefix is always in lower case; its name is what it is.
    prefix, slash, name = text.rpartition("/")
    return prefix.lower() + slash + name


def _label_keys(text: str) -> str:
    return ",".join(_label_key(key.strip()) for key in text.strip(",").split(","))


def _segment(text: str) -> Segment:
    label, _, size = text.partition("=")
    return Segment(label=_label_key(label.strip()), size=_number(size.strip()))


def _segment_roles(text: str) -> tuple[str, ...] | None:
    roles = dict.fromkeys(role.strip() for role in text.lower().strip(",").split(","))
    return Segment(label="any", size=1, roles=tuple(roles)).roles


def _policies(text: str) -> tuple[LifecyclePolicy, ...]:
    # A few lines of aliases or brackets can take any amount of time to read.
    if "*" in text or text.count("[") + text.count("{") > 100:
        raise ValueError(text)
    try:
        items = yaml.safe_load(text.expandtabs(2))
    except (yaml.YAMLError, RecursionError):
        raise InvalidWorkload("the value is neither YAML nor JSON") from None
    return tuple(_policy(item) for item in (items if isinstance(items, list) else [items]))


def _policy(item: object) -> LifecyclePolicy:
    if not isinstance(item, dict):
        raise ValueError(item)
    fields = {str(key).lower(): value for key, value in item.items()}
    if unknown := fields.keys() - {"event", "role", "exitcodes", "action"}:
        raise InvalidWorkload(f"a policy has event, role, exitCodes and action, not {quote(min(unknown))}")
    if missing := {"event", "action"} - fields.keys():
        raise InvalidWorkload(f"a policy has no {max(missing)}")
    event, role, codes = _one_of(PolicyEvent)(fields["event"]), fields.get("role"), fields.get("exitcodes")
    if codes is not None and event is not PolicyEvent.POD_FAILED:
        raise InvalidWorkload("exitCodes go only with the event PodFailed")
    try:
        return LifecyclePolicy.model_validate(
            {
                "event": event,
                "action": _one_of(PolicyAction)(fields["action"]),
                "role": None if role is None else str(role).strip().lower(),
                "exitCodes": [codes] if isinstance(codes, int) else codes,
            }
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidWorkload(f"{first['loc'][0]}: {first['msg'].lower()}") from None


_DURATION = "a duration such as 90s, 10m or 1h30m"
_NODE_LABEL = "the key of a node label, such as topology.kubernetes.io/zone"
_READERS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "min-member": ("min_member", _min_member, f"a number from 1 to {MAX_MEMBERS}, or all"),
    "role-minimums": ("roles", _role_minimums, "roles with their numbers, such as master=1,worker=4"),
    "queue": ("queue", str.lower, "the name of a Queue"),
    "priority-class": ("priority_class_name", str.lower, "the name of a PriorityClass"),
    "grace-period": ("grace_period", _duration, _DURATION),
    "membership": ("membership", _one_of(Membership), "one of those"),
    "on-partial-start": ("on_partial_start", _one_of(OnPartialStart), "one of those"),
    "stall-timeout": ("stall_timeout", _duration, _DURATION),
    "on-stall": ("on_stall", _one_of(OnStall), "one of those"),
    "max-runtime": ("max_runtime", _duration, _DURATION),
    "max-retries": ("max_retries", _number, "a number from 0 to 1000"),
    "backoff": ("backoff", _duration, _DURATION),
    "policies": (
        "policies",
        _policies,
        "a list of at most 32, such as [{event: PodFailed, exitCodes: [137], action: Restart}]",
    ),
    "ttl-seconds-after-finished": ("ttl_seconds_after_finished", _number, "a number of seconds"),
    "topology-required": ("required", _label_key, _NODE_LABEL),
    "topology-preferred": (
        "preferred",
        _label_keys,
        f"up to {MAX_TOPOLOGY_LEVELS} keys of node labels with commas, the narrowest first",
    ),
    "topology-segment": (
        "segment",
        _segment,
        "a node label and a number of pods, such as example.com/rack=4",
    ),
    "topology-segment-roles": ("segment_roles", _segment_roles, "roles with commas, such as master,worker"),
    "device-models": ("device_models", _one_of(DeviceModels), "one of those"),
    "preemptible": ("preemptible", _boolean, "true or false"),
    "max-wait": ("max_wait", _duration, _DURATION),
    "cost-center": ("cost_center", str, "at most 253 characters"),
    "expected-duration": ("expected_duration", _duration, _DURATION),
}
KEYS = {names.PREFIX + key: reader for key, reader in _READERS.items()}
"""For each annotation: the field that it sets, what reads it, and how to write it."""
