"""Device selectors: CEL, evaluated once for each kind of device where that is enough."""

import re
from collections.abc import Iterable, Mapping
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import Any

from tutti.fit.budget import Budget
from tutti.fit.devices.cel_cost import evaluation_steps
from tutti.model.devices import Attribute, Device, DeviceKind, Version, is_identifying, qualified

_LITERAL = r"""\[\s*(?:'[^'\\]*'|"[^"\\]*")\s*\]"""
_DOMAIN_LOOKUP = re.compile(rf"(device\s*\.\s*(?:attributes|capacity)\s*)({_LITERAL}|\[[\w.\s]+\])")
_OTHER_DOMAIN = re.compile(r"""(?:\b(?!in\b)\w+|[)\]])\s*\[\s*['"]([a-z0-9-]+(?:\.[a-z0-9-]+)+)['"]\s*\]""")
_NAMED_ATTRIBUTE = re.compile(rf"attributes\s*{_LITERAL}\s*(?:\.\??\s*\w+\b(?!\s*\()|{_LITERAL})")
_LOOP = re.compile(r"\.\s*(?:all|exists|exists_one|map|filter|sortBy)\s*\(")
_COMPUTED = re.compile(r"""size\s*\(|[+{\\]|\w\s*\[\s*[^'"\s]|\]\s*\[\s*[^'"\s]""")
_MAX_CACHED_VERDICTS = 100_000
# A verdict on one device is kept only if it takes more steps than this.
_CHEAP = 100
_COMPILE_STEPS_PER_CHARACTER = 4
SHORT_EXPRESSION = 2000
"""Up to so many characters are compiled without a budget."""

Verdicts = dict[tuple[str, DeviceKind, tuple[tuple[str, Attribute], ...]], bool | str]
"""By expression, kind of device and, where it matters, identity. None can go stale."""
_verdicts: Verdicts = {}


class Selector:
    """One expression. `test` gives True, False, or the text of an error."""

    def __init__(self, expression: str) -> None:
        self.expression = expression
        self.unsupported = ""
        """Why the expression cannot be evaluated here, though Kubernetes might know how."""
        self.malformed = ""
        # In Kubernetes an unknown domain is an empty map, where plain CEL would fail.
        source = self._source = _DOMAIN_LOOKUP.sub(lambda m: f"{m[1]}[?{m[2][1:]}.orValue({{}})", expression)
        self._domains = _OTHER_DOMAIN.findall(source)
        loops = bool(_LOOP.search(expression))
        reads_any_attribute = "attributes" in _NAMED_ATTRIBUTE.sub("", expression)
        self.per_device = any(map(is_identifying, re.findall(r"\w+", expression))) or (
            reads_any_attribute and (loops or bool(_COMPUTED.search(expression)))
        )
        """Whether the expression may tell apart two devices of one kind."""
        self._program: Any = None
        self._compiled = False

    @cached_property
    def cost(self) -> int:
        """At most how many steps one evaluation takes."""
        return evaluation_steps(self.expression)

    def compile(self) -> None:
        """Set `malformed` and `unsupported`. Without this call, the first `test` reports them as errors."""
        if not self._compiled:
            self._program, self._compiled = self._compile(self._source), True

    def test(self, device: Device, budget: Budget) -> bool | str:
        key = (self.expression, device.kind, device.identity if self.per_device else ())
        verdict = _verdicts.get(key)
        if verdict is None:
            compiling = 0 if self._compiled else len(self.expression) * _COMPILE_STEPS_PER_CHARACTER
            budget.prepare_call(self.cost + compiling)
            self.compile()
            verdict = self._evaluate(device)
            if not self.per_device or self.cost + compiling > _CHEAP or not self._is_short:
                add_verdicts({key: verdict})
        return verdict

    @property
    def _is_short(self) -> bool:
        return len(self.expression) <= SHORT_EXPRESSION

    def _compile(self, source: str) -> Any:
        if re.search(r"lists\s*\.\s*range", source):
            self.unsupported = "lists.range has no bound on its cost"
            return None
        try:
            return _environment().compile(source)
        except (RuntimeError, ValueError, TypeError) as error:
            cause = _first_line(str(error))
            if "undeclared reference" in cause or "no matching overload" in cause:
                self.unsupported = cause
            else:
                self.malformed = cause
            return None

    def _evaluate(self, device: Device) -> bool | str:
        if self._program is None:
            return self.malformed or self.unsupported
        try:
            result = self._program.eval(data={"device": _variable(device, self._domains)})
            kind, value = result.type().name(), result.value()
        except (RuntimeError, ValueError, TypeError, OverflowError) as error:
            return _first_line(str(error))
        if isinstance(value, bool):
            return value
        return _first_line(str(value)) if kind == "ERROR" else f"it gives {kind.lower()}, not true or false"


@lru_cache(maxsize=1024)
def selector(expression: str) -> Selector:
    return Selector(expression)


def verdicts_of(expressions: Iterable[str]) -> Verdicts:
    """What is known of these selectors, for a search in another process to start from or to hand back."""
    wanted = set(expressions)
    return {key: verdict for key, verdict in _verdicts.items() if key[0] in wanted} if wanted else {}


def add_verdicts(verdicts: Mapping[Any, bool | str]) -> None:
    _verdicts.update(verdicts)
    if len(_verdicts) > _MAX_CACHED_VERDICTS:
        for key in list(islice(_verdicts, len(_verdicts) - _MAX_CACHED_VERDICTS * 3 // 4)):
            del _verdicts[key]


@cache
def _environment() -> Any:
    # Loaded on first use: a cluster without DRA never pays for the runtime.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    from tutti.fit.devices.cel_library import declarations

    extensions = [ext_bindings.ExtBindings(), ext_strings.ExtStrings(), ext_optional.ExtOptional()]
    return cel.NewEnv(
        variables={"device": cel.Type.DYN},
        extensions=[*extensions, ext_lists.ExtLists()],
        functions=declarations(),
    )


def _variable(device: Device, domains: list[str]) -> dict[str, Any]:
    from tutti.fit.devices.cel_library import quantity, semver

    def plain(value: Attribute) -> Any:
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        return semver(value.text) if isinstance(value, Version) else value

    def by_domain(values: dict[str, Any]) -> dict[str, dict[str, Any]]:
        nested: dict[str, dict[str, Any]] = {domain: {} for domain in domains}
        for name, value in values.items():
            domain, _, short = qualified(kind.driver, name).partition("/")
            nested.setdefault(domain, {})[short] = value
        return nested

    kind = device.kind
    return {
        "driver": kind.driver,
        "allowMultipleAllocations": kind.shareable,
        "attributes": by_domain({name: plain(value) for name, value in device.attributes.items()}),
        "capacity": by_domain({name: quantity(capacity.value) for name, capacity in kind.capacity.items()}),
    }


def _first_line(error: str) -> str:
    line = re.sub(r"^(?:[A-Z_]+: )+(?:<input>:[-\d]+:[-\d]+: )?| \[[A-Z_]+\]$", "", error.partition("\n")[0])
    return line.replace("Key not found in map :", "no such key:")[:200] or "it fails"
