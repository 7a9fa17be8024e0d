"""Changed copies of API objects, with field names and types that mypy checks.

Pydantic's own `model_copy` takes a dictionary, in which mypy checks nothing. mypy does check the keywords of
`dataclasses.replace`, and `ApiType` declares itself dataclass-like, so `updated` is shown to mypy as that
function. The real `dataclasses.replace` does not work on API objects.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

__all__ = ["takes_fields_of", "updated"]

_Fields = ParamSpec("_Fields")

if TYPE_CHECKING:
    from dataclasses import replace as updated

    from tutti.model.gang_status import PodGroupStatus

    def _mistakes(status: PodGroupStatus) -> None:
        """Should mypy stop seeing these mistakes, it fails on their unused `ignore` comments."""
        updated(status, atempt=1)  # type: ignore[call-arg]
        updated(status.usage, gpus="1")  # type: ignore[arg-type]

else:

    def updated(value, /, **changes):
        """A copy of an API object with these fields changed.

        If none differs, the result is the object itself, and its `model_fields_set` does not grow.
        """
        for name, new in changes.items():
            if (old := getattr(value, name)) is not new and old != new:
                return value.model_copy(update=changes)
        return value


def takes_fields_of(
    api_type: Callable[_Fields, object],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, _Fields], None]]:
    """Makes mypy check a method's `**fields` against an API type whose fields all have defaults."""
    return lambda method: method
