"""The grammar of every message: counts with their nouns and verbs, and lists that are cut short."""

from collections.abc import Sequence

_IRREGULAR = {"are": "is", "were": "was", "have": "has", "do": "does"}


def plural(count: float, noun: str) -> str:
    """`1 pod`, `2 pods`."""
    return f"{count:.12g} {noun}" + ("" if count == 1 else "s")


def agreeing(count: float, verb: str) -> str:
    """The form of a verb, which is given in the plural, for a subject of this number."""
    first, space, rest = verb.partition(" ")
    return f"{_IRREGULAR.get(first, f'{first}s')}{space}{rest}" if count == 1 else verb


def subject(count: float, noun: str, verb: str) -> str:
    """`1 member is up`, `2 members are up`."""
    return f"{plural(count, noun)} {agreeing(count, verb)}"


def out_of(part: int, whole: int, noun: str, verb: str, which: str = "") -> str:
    """`1 of 8 pods fits`, `4 of 8 pods of role worker exist`."""
    return (
        f"{part} of {plural(whole, noun)}{which and ' '}{which} {agreeing(1 if whole == 1 else part, verb)}"
    )


def and_more(text: str, others: int) -> str:
    return f"{text} and {others} more" if others > 0 else text


def some(names: Sequence[str], limit: int = 4) -> str:
    """The first few names, as in `a, b, c and 7 more`."""
    return and_more(", ".join(names[:limit]), len(names) - limit)
