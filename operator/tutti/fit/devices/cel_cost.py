"""An upper bound on what one evaluation of a CEL expression costs, in a budget's steps.

The runtime cannot be interrupted and holds the GIL, so the cost must be known beforehand. It is read from
the tokens. A loop's body counts once for each element, and work on strings and lists counts by the largest
value that the expression could build. A bound that is too high only moves the work out of the loop.
"""

import re
from collections import Counter
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""//[^\n]*|[bB]?[rR](?:'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*")"""
    r"""|'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\w+|\S""",
    re.DOTALL,
)
_LOOPS = frozenset(
    {"all", "exists", "exists_one", "existsOne", "map", "filter", "sortBy"}
    | {"transformList", "transformMap", "transformMapEntry"}
)
_BINDERS = _LOOPS | {"bind", "optMap", "optFlatMap"}
_MULTIPLYING = frozenset({"replace", "join", "format"})
"""Functions whose result can be as long as the product of their arguments' lengths."""
_LENGTHENING = frozenset({"+", "split", "flatten", "findAll"})
_PAIRWISE = frozenset({"sets", "distinct", "indexOf", "lastIndexOf", "matches", "find", "findAll"})

# The runtime's limit for one evaluation, and Kubernetes' limits for a device.
_MOST_ITERATIONS = 10_000
_MOST_ATTRIBUTES = 32
_LONGEST_ATTRIBUTE = 64

_BASE_STEPS = 6
_CALL_STEPS = 1.5
_PATTERN_STEPS = 20
_TOKEN_STEPS = 0.05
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
    tokens = [token for token in _TOKEN.findall(expression) if not token.startswith("//")]
    size = _largest_value(tokens)
    longest = max(_MOST_ATTRIBUTES, tokens.count(",") + 1) if _LENGTHENING.isdisjoint(tokens) else size
    steps, brackets, closed = float(_BASE_STEPS), [_Bracket(1)], _Bracket(1)
    for at, token in enumerate(tokens):
        runs, before = brackets[-1].runs, tokens[at - 1] if at else "("
        steps += runs * (_TOKEN_STEPS + size / _BYTES_PER_STEP)
        if token in _PAIRWISE:
            steps += runs * (_PATTERN_STEPS + size * size / _PAIRS_PER_STEP)
        if token == "(" and before in _LOOPS:
            over_literal = at >= 3 and tokens[at - 3] == "]" and closed.is_list
            brackets.append(
                _Bracket(min(_MOST_ITERATIONS, runs * (closed.elements if over_literal else longest)))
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
    size = sum(map(len, tokens)) + _LONGEST_ATTRIBUTE * uses["device"]
    # The sign of a value that is built from others, and not only tested.
    builds = not uses.keys().isdisjoint({"+", "map", "transformList", "transformMap", *_MULTIPLYING})
    variables = [tokens[at + 2] for at, token in enumerate(tokens[:-2]) if token in _BINDERS]
    for variable in variables if builds or uses["bind"] + uses["optMap"] + uses["optFlatMap"] > 1 else ():
        size = min(size * max(1, uses[variable] - 1), _BEYOND_ANY_BUDGET)
    loops = uses["map"] + uses["transformList"] + uses["transformMap"]
    if loops:
        size *= min(_MOST_ITERATIONS, max(_MOST_ATTRIBUTES, uses[","]) ** min(loops, 3))
    factor = max(_LONGEST_ATTRIBUTE, *map(len, tokens), 0) if not variables else size
    for number in range(sum(uses[name] for name in _MULTIPLYING)):
        size = min(size * (size if number else factor), _BEYOND_ANY_BUDGET)
    return min(size, _BEYOND_ANY_BUDGET)
