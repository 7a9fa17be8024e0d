"""The four cases as a table."""

from collections.abc import Sequence

from tutti.cli.matrix.cases import TITLES, Case, Outcome
from tutti.cli.output import Piece, say, table
from tutti.model.wording import plural


def show_cases(cases: Sequence[Case]) -> None:
    rows = [
        [
            f"{number}. {TITLES[case.name]}",
            str(case.tutti.free),
            _cell(case.plain),
            _cell(case.tutti, wrong=case.fault is not None),
        ]
        for number, case in enumerate(cases, 1)
    ]
    table(["CASE", "FREE", "PLAIN KUBERNETES", "WITH TUTTI"], rows, right="FREE")
    waits = dict.fromkeys((case.tutti.reason, case.tutti.message) for case in cases if not case.tutti.running)
    for reason, message in waits:
        if reason:
            say()
            say(("Why it waits: ", "bold"), f"{reason}: {message}")


def _cell(seen: Outcome, wrong: bool = False) -> Piece:
    text = f"{seen.running} of {seen.workers} run"
    if seen.running < seen.workers:
        text += f", {plural(seen.held, 'GPU')} held"
    return text, "red" if wrong or (seen.held and seen.running < seen.workers) else "green"
