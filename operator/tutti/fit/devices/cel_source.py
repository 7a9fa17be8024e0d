"""Rewrites a selector, so that the CEL runtime and `cel_library` give it the meaning it has in Kubernetes.

The runtime has no custom types or maps, and its own functions take no further overloads. What needs one of
these becomes a call of a function whose name ends in an underscore. Brackets are rewritten innermost first,
and each then counts as one token.
"""

import re
from zlib import crc32

_TOKEN = re.compile(
    r"""//[^\n]*|(?:[bB]?[rR]|[rR][bB])(?:'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*")"""
    r"""|[bB]?(?:'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
    r"""|`[^`]*`|\d*\.\d+(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+|\w+|[=!<>]=|&&|\|\||\S""",
    re.DOTALL,
)
_LITERAL = re.compile(r"""(?:[rR]?['"]|[-\d]|(?:true|false)\b)""")
_MAPS = (["device", ".", "attributes"], ["device", ".", "capacity"])
_PRESENT_VALUES = "filter(each_, each_.hasValue()).map(each_, each_.value())"
_TYPE = "cel.bind({it}, dyn{}, type({it}) == type({{}}) && '@' in {it} ? {it}['@'] : dyn(type({it})))"
_CLOSING = {"(": ")", "[": "]", "{": "}"}

_METHODS = {
    "indexOf": "indexOf_{}",
    "lastIndexOf": "lastIndexOf_{}",
    "max": "sort().reverse()[0]",
    "min": "sort()[0]",
    "sum": "sum_().first().optMap(all_, type(all_) == string ? dyn(duration(all_)) : all_).value()",
    "transformMap": "transformList{}.merged_()",
    "transformMapEntry": "transformList{}.merged_()",
    "unwrapOpt": _PRESENT_VALUES,
    "validate": "validate{}.first()",
}
_FUNCTIONS = {
    ("string",): "string(text_{})",
    ("type",): _TYPE,
    ("format", ".", "named"): "format.named{}.first()",
    ("lists", ".", "range"): "range_{}",
    ("optional", ".", "unwrap"): "{}." + _PRESENT_VALUES,
}


def tokens_of(expression: str) -> list[str]:
    return [token for token in _TOKEN.findall(expression) if not token.startswith("//")]


def rewritten(expression: str) -> str:
    """The expression itself if its brackets do not match, so that the runtime says what is wrong."""
    levels: list[list[str]] = [[""]]
    for token in tokens_of(expression):
        if token in _CLOSING:
            levels.append([token])
        elif token not in _CLOSING.values():
            levels[-1].append(token)
        elif _CLOSING.get(levels[-1][0]) == token:
            opening, *inside = levels.pop()
            if opening == "(":
                _rewrite_arguments(levels[-1], inside)
            levels[-1].append(opening + _sequence(inside) + token)
        else:
            return expression
    return _sequence(levels[0][1:]) if len(levels) == 1 else expression


def _rewrite_arguments(before: list[str], arguments: list[str]) -> None:
    """Changes either in place. `before` ends with the function's name, if this is a call."""
    name, commas = before[-1], [at for at, token in enumerate(arguments) if token == ","]
    if name == "has" and arguments[:3] in _MAPS and len(arguments) == 5:
        before[-1], arguments[:] = "bool", ["true"]
    elif name == "exists_one" and len(commas) == 2:
        before[-1] = "existsOne"
    elif name == "transformMap" and commas:
        value = _sequence(arguments[commas[-1] + 1 :])
        arguments[commas[-1] + 1 :] = [f"{{{arguments[0]}: {value}}}"]
    elif name == "size" and arguments:
        _require_plain(arguments)


def _sequence(tokens: list[str]) -> str:
    done: list[str] = []
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        compares = token in ("==", "in") and _LITERAL.match(following[token == "in" :])
        if compares:
            _require_plain(done)
        elif token == "size" and following == "()" and done[-1:] == ["."]:
            done.pop()
            _require_plain(done)
            done.append(".")
        done.append(token)
        if token[0] == "(":
            _rewrite_call(done)
        elif following[:1] != "(":
            _rewrite_domain(done)
    return " ".join(done)


def _rewrite_call(done: list[str]) -> None:
    """`done` ends with the arguments of a call, or with an expression in brackets."""
    arguments = done[-1]
    for name, template in _FUNCTIONS.items():
        start = -1 - len(name)
        if tuple(done[start:-1]) == name and done[start - 1 : start] != ["."]:
            # `cel_cost` counts the uses of a variable by its name, so each gets its own.
            done[start:] = [template.format(arguments, it=f"of{crc32(arguments.encode())}_")]
            return
    if done[-3:-2] == ["."] and done[-2] in _METHODS:
        done[-2:] = [_METHODS[done[-2]].format(arguments)]


def _rewrite_domain(done: list[str]) -> None:
    """In Kubernetes, a domain that the device does not have is an empty map."""
    last = done[-1]
    if last[0] == "[":
        start, is_optional, key = -4, last[1] == "?", last[1:-1].removeprefix("?")
    elif last.isidentifier() and done[-2:-1] in (["."], ["?"]):
        is_optional = done[-2] == "?"
        start, key = -5 - is_optional, repr(last)
    else:
        return
    head = done[start : start + 3]
    if head in _MAPS and len(done) >= -start:
        domain = f"{''.join(head)}[?{key}].orValue({{}})"
        done[start:] = [f"optional.of({domain})" if is_optional else domain]


def _require_plain(done: list[str]) -> None:
    """Makes it an error if `done` ends in a version or a quantity, as its size or comparison would be."""
    if not done or done[-1] == "driver" or _LITERAL.match(done[-1]):
        return
    if done[-1][0] == "[" and not (done[1:] and (done[-2][-1].isalnum() or done[-2][-1] in "_)]")):
        return  # A list, not an index.
    is_call = done[-1][0] == "(" and done[1:] and done[-2].isidentifier() and done[-2] != "in"
    if is_call and done[-2] not in ("dyn", "value", "orValue"):
        return
    if done[-1].isidentifier() or done[-1][0] in "[(`":
        done += [".", "plain_", "()"]
