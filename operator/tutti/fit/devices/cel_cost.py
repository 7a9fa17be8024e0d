"""An upper bound on what one evaluation of a CEL expression costs, in a budget's steps.

The runtime cannot be interrupted and holds the GIL, so the cost must be known beforehand. It is read from
the tokens. A loop's body counts once for each element, and work on strings and lists counts by the largest
value that the expression could build. A bound that is too high only moves the work out of the loop.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from tutti.fit.devices.cel_source import tokens_of

_LOOPS = frozenset(
    {"all", "exists", "exists_one", "existsOne", "map", "filter", "sortBy"}
    | {"transformList", "transformMap", "transformMapEntry"}
)
_BINDERS = _LOOPS | {"bind", "optMap", "optFlatMap"}
_MULTIPLYING = frozenset({"replace", "join", "format"})
"""Functions whose result can be as long as the product of their arguments' lengths."""
_LENGTHENING = frozenset({"+", "split", "flatten", "findAll", "range_", "getQuery"})
_PAIRWISE = frozenset({"sets", "distinct", "indexOf_", "lastIndexOf_", "matches", "find", "findAll"})
_COPYING = frozenset(
    {"includes", "isSorted", "sort", "sum_", "merged_", "range_", "plain_", "text_", "findAll"}
)
"""Functions of `cel_library` that copy each element of a list into Python, or out of it."""
_PARSING = frozenset(
    {"ip", "isIP", "isCanonical", "family", "isUnspecified", "isLoopback", "isGlobalUnicast"}
    | {"isLinkLocalUnicast", "isLinkLocalMulticast", "cidr", "isCIDR", "containsIP", "containsCIDR"}
    | {"masked", "prefixLength", "url", "isURL", "getScheme", "getHost", "getHostname", "getPort"}
    | {"getEscapedPath", "getQuery", "validate", "find", "findAll"}
)
"""Functions of `cel_library` that parse a text on each call."""

# The runtime's limit for one evaluation, and Kubernetes' limits for a device.
MOST_ITERATIONS = 10_000
_MOST_ATTRIBUTES = 48
_LONGEST_ATTRIBUTE = 64

_BASE_STEPS = 6
_CALL_STEPS = 1.5
_PATTERN_STEPS = 20
_PARSE_STEPS = 15
_TOKEN_STEPS = 0.05
_COPIES_PER_STEP = 20
_BYTES_PER_STEP = 20_000
_PAIRS_PER_STEP = 500
_BEYOND_ANY_BUDGET = 10**9


@dataclass
class _Bracket:
    """An open bracket, and how often what is inside it runs."""

    runs: int
    is_list: bool = False
    elements: int = 1


def evaluation_steps(expression: str) -> int:
    """Takes the expression as `cel_source` rewrote it."""
    tokens = tokens_of(expression)
    size = _largest_value(tokens)
    longest = max(_MOST_ATTRIBUTES, tokens.count(",") + 1) if _LENGTHENING.isdisjoint(tokens) else size
    steps, brackets, closed = float(_BASE_STEPS), [_Bracket(1)], _Bracket(1)
    for at, token in enumerate(tokens):
        runs, before = brackets[-1].runs, tokens[at - 1] if at else "("
        steps += runs * (_TOKEN_STEPS + size / _BYTES_PER_STEP)
        if token in _PAIRWISE:
            steps += runs * (_PATTERN_STEPS + size * size / _PAIRS_PER_STEP)
        if token == "(" and before in _COPYING:
            steps += runs * longest / _COPIES_PER_STEP
        if token == "(" and before in _PARSING:
            steps += runs * (_PARSE_STEPS + size / _COPIES_PER_STEP)
        if token == "(" and before in _LOOPS:
            over_literal = at >= 3 and tokens[at - 3] == "]" and closed.is_list
            brackets.append(
                _Bracket(min(MOST_ITERATIONS, runs * (closed.elements if over_literal else longest)))
            )
        elif token in ("(", "[", "{"):
            steps += runs * _CALL_STEPS * (token == "(" and before.isidentifier())
            is_index = before != "in" and (before[-1].isalnum() or before[-1] in "_)]}'\"")
            brackets.append(_Bracket(runs, is_list=token == "[" and not is_index))
        elif token in (")", "]", "}") and len(brackets) > 1:
            closed = brackets.pop()
        elif token == ",":
            brackets[-1].elements += 1
    return int(min(steps, _BEYOND_ANY_BUDGET))


def _largest_value(tokens: list[str]) -> int:
    """A bound on the bytes or elements of any value. Only a variable or a few functions can repeat one."""
    uses = Counter(tokens)
    multiplying = sum(name in _MULTIPLYING and after == "(" for name, after in pairwise(tokens))
    size = sum(map(len, tokens)) + _LONGEST_ATTRIBUTE * uses["device"]
    for at in (at for at, token in enumerate(tokens[:-3]) if token == "range_"):
        is_literal = tokens[at + 2].isdecimal() and len(tokens[at + 2]) < 5 and tokens[at + 3] == ")"
        size += int(tokens[at + 2]) if is_literal else MOST_ITERATIONS
    # The sign of a value that is built from others, and not only tested.
    builds = multiplying or not uses.keys().isdisjoint({"+", "map", "transformList", "transformMap"})
    variables = [tokens[at + 2] for at, token in enumerate(tokens[:-2]) if token in _BINDERS]
    with_two = (at for at, token in enumerate(tokens[:-5]) if token in _LOOPS and tokens[at + 5] == ",")
    variables += [tokens[at + 4] for at in with_two]
    for variable in variables if builds or uses["bind"] + uses["optMap"] + uses["optFlatMap"] > 1 else ():
        size = min(size * max(1, uses[variable] - 1), _BEYOND_ANY_BUDGET)
    loops = uses["map"] + uses["transformList"] + uses["transformMap"]
    if loops:
        size *= min(MOST_ITERATIONS, max(_MOST_ATTRIBUTES, uses[","]) ** min(loops, 3))
    factor = max(_LONGEST_ATTRIBUTE, *map(len, tokens), 0) if not variables else size
    for number in range(multiplying):
        size = min(size * (size if number else factor), _BEYOND_ANY_BUDGET)
    return min(size, _BEYOND_ANY_BUDGET)
