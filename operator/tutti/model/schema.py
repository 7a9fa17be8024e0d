"""The base of the API types, and the field types they share."""

from typing import Annotated, Any, dataclass_transform

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema
from pydantic.alias_generators import to_camel

from tutti.model import duration
from tutti.model.raw import Json, format_time, parse_time

MAX_MEMBERS = 20_000
MAX_MESSAGE = 1024
MAX_TOPOLOGY_LEVELS = 8

_QUANTITY = r"^\+?([0-9]{1,24}(\.[0-9]{0,12})?|\.[0-9]{1,12})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$"
_DNS_NAME = r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?"
_LABEL_VALUE = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = f"({_DNS_NAME}/)?{_LABEL_VALUE}"


# Lets mypy check constructors and `updates.updated` against the fields.
@dataclass_transform(kw_only_default=True, frozen_default=True)
class ApiType(BaseModel):
    """Immutable; snake_case in Python and camelCase in JSON. A field's docstring is its CRD description."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def rules(*checks: tuple[str, str]) -> dict[str, Any]:
    """`json_schema_extra` for CEL rules that the API server enforces, each given with its message."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in checks]}


Time = Annotated[
    float,
    BeforeValidator(lambda value: parse_time(value) if isinstance(value, str) else value),
    PlainSerializer(lambda seconds: format_time(seconds, precise=True), when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
"""Seconds since the epoch in Python, RFC 3339 in JSON."""

Duration = Annotated[str, Field(pattern=duration.PATTERN, max_length=64)]
ObjectName = Annotated[str, Field(pattern=f"^{_DNS_NAME}$", max_length=253)]
LabelValue = Annotated[str, Field(pattern=f"^{_LABEL_VALUE}$", max_length=63)]
LabelKey = Annotated[str, Field(pattern=f"^{_LABEL_KEY}$", max_length=317)]
LabelKeys = Annotated[
    str, Field(pattern=f"^{_LABEL_KEY}( *, *{_LABEL_KEY}){{0,{MAX_TOPOLOGY_LEVELS - 1}}}$", max_length=2560)
]
Message = Annotated[
    str, BeforeValidator(lambda text: text if len(text) <= MAX_MESSAGE else text[: MAX_MESSAGE - 1] + "…")
]

Quantity = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if isinstance(value, int) else value),
    Field(pattern=_QUANTITY),
    WithJsonSchema(
        {
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "x-kubernetes-int-or-string": True,
            "pattern": _QUANTITY,
            "minimum": 0,
            "maxLength": 64,
        }
    ),
]
ResourceList = Annotated[dict[str, Quantity], Field(max_length=64)]


class Condition(ApiType):
    type: str
    """What the condition is about."""
    status: str
    """True or False."""
    reason: str
    """The cause, as one word."""
    message: Message = ""
    """The cause, as a sentence."""
    last_transition_time: Time
    """When the status last changed."""
    observed_generation: int | None = None
    """The generation of the spec that this is about."""


Conditions = Annotated[
    tuple[Condition, ...],
    Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
]
