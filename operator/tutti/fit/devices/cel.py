"""Device selectors: CEL, evaluated once for each kind of device where that is enough."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import Any

from tutti.fit.budget import Budget
from tutti.fit.devices.cel_cost import evaluation_steps
from tutti.fit.devices.cel_source import rewritten
from tutti.model.devices import Attribute, Device, DeviceKind, Version, is_identifying, qualified
from tutti.model.quantity import UNIT

_LITERAL = r"""\[\s*(?:'[^'\\]*'|"[^"\\]*")\s*\]"""
_NAMED_ATTRIBUTE = re.compile(rf"attributes\s*{_LITERAL}\s*(?:\.\??\s*\w+\b(?!\s*\()|{_LITERAL})")
_LOOP = re.compile(r"\.\s*(?:all|exists\w*|map|filter|sortBy|transform\w+)\s*\(")
_COMPUTED = re.compile(r"""size\s*\(|[+{\\]|\w\s*\[\s*[^'"\s]|\]\s*\[\s*[^'"\s]""")
_WHOLE_MAP = re.compile(r"\bdevice\b(?!\.\w+\[| \. (?:driver|allowMultipleAllocations)\b)")
_MISSING_KEY = re.compile(r'no such key: "(.*)"')
_ORDERING = re.compile(r"no matching overload for '_[<>]=?_'")
_EXTENSIONS = ("bindings", "lists", "optional", "sets", "strings", "two-var-comprehensions")
_MOST_MISSING_DOMAINS = 8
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
        loops = bool(_LOOP.search(expression))
        reads_any_attribute = "attributes" in _NAMED_ATTRIBUTE.sub("", expression)
        self.per_device = any(map(is_identifying, re.findall(r"\w+", expression))) or (
            reads_any_attribute and (loops or bool(_COMPUTED.search(expression)))
        )
        """Whether the expression may tell apart two devices of one kind."""
        self._program: Any = None
        self._compiled = False

    @cached_property
    def _source(self) -> str:
        return rewritten(self.expression)

    @cached_property
    def cost(self) -> int:
        """At most how many steps one evaluation takes."""
        return evaluation_steps(self._source)

    def compile(self) -> None:
        """Set `malformed` and `unsupported`. Without this call, the first `test` reports them as errors."""
        if not self._compiled:
            self._program, self._compiled = self._compile(self._source), True

    def test(self, device: Device, budget: Budget) -> bool | str:
        key = (self.expression, device.kind, device.identity if self.per_device else ())
        verdict = _verdicts.get(key)
        if verdict is None:
            compiling = 0 if self._compiled else len(self._source) * _COMPILE_STEPS_PER_CHARACTER
            budget.prepare_call(self.cost + compiling)
            self.compile()
            verdict = self._evaluate_with_missing_domains(device, budget)
            if not self.per_device or self.cost + compiling > _CHEAP or not self._is_short:
                add_verdicts({key: verdict})
        return verdict

    @property
    def _is_short(self) -> bool:
        return len(self.expression) <= SHORT_EXPRESSION

    def _compile(self, source: str) -> Any:
        try:
            return _environment().compile(source)
        except (RuntimeError, ValueError, TypeError) as error:
            cause = _first_line(str(error))
            if _ORDERING.search(cause) and "undeclared reference" not in str(error):
                # Kubernetes orders integers and doubles together. The runtime does too, but its checker not.
                return _environment().compile(source, disable_check=True)
            if "undeclared reference" in cause or "no matching overload" in cause:
                self.unsupported = cause
            else:
                self.malformed = cause
            return None

    def _evaluate_with_missing_domains(self, device: Device, budget: Budget) -> bool | str:
        """`cel_source` cannot see a domain that is looked up through a variable, so it is added on demand."""
        domains: list[str] = []
        while True:
            verdict = self._evaluate(device, domains)
            missing = (
                isinstance(verdict, str) and _WHOLE_MAP.search(self._source) and _MISSING_KEY.match(verdict)
            )
            if not missing or missing[1] in domains or len(domains) == _MOST_MISSING_DOMAINS:
                return verdict
            domains.append(missing[1])
            budget.prepare_call(self.cost)

    def _evaluate(self, device: Device, domains: list[str]) -> bool | str:
        if self._program is None:
            return self.malformed or self.unsupported
        try:
            result = self._program.eval(data={"device": _variable(device, domains)})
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

    from tutti.fit.devices.cel_library import declarations

    config = cel.NewEnvConfigFromYaml(json.dumps({"extensions": [{"name": name} for name in _EXTENSIONS]}))
    return cel.NewEnv(config=config, variables={"device": cel.Type.DYN}, functions=declarations())


def _variable(device: Device, domains: list[str]) -> dict[str, Any]:
    from tutti.fit.devices.cel_library.quantities import NANO, quantity
    from tutti.fit.devices.cel_library.versions import semver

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
        "capacity": by_domain(
            {name: quantity(capacity.value * (NANO // UNIT)) for name, capacity in kind.capacity.items()}
        ),
    }


def _first_line(error: str) -> str:
    line = re.sub(r"^(?:[A-Z_]+: )+(?:<input>:[-\d]+:[-\d]+: )?| \[[A-Z_]+\]$", "", error.partition("\n")[0])
    return line.replace("Key not found in map :", "no such key:")[:200] or "it fails"
