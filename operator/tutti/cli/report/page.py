"""The report as one HTML page that loads nothing and runs nothing."""

import html
from collections.abc import Sequence
from importlib.resources import files

from tutti.cli.output import age, clean, plural
from tutti.cli.report.tables import LEFT_OUT, NO_COST_CENTER, cells, coverage, hours, titles
from tutti.policy.explaining.gpu_time import GpuTimeReport, Total

JOBS_SHOWN = 200
_MEANINGS = {
    "useful": "Held, and neither stranded nor lost.",
    "stranded": "Held by gangs below their minimum.",
    "lost": "Work since the last checkpoint, at an eviction or restart.",
}
_WAITS = {
    "Under 1 minute": 60.0,
    "1 to 10 minutes": 600.0,
    "10 to 60 minutes": 3600.0,
    "1 to 8 hours": 8 * 3600.0,
    "8 hours or more": float("inf"),
}


def as_html(report: GpuTimeReport) -> str:
    style = files(__package__).joinpath("page.css").read_text()
    priced = f" One GPU-hour is priced at {report.rate:g}." if report.rate is not None else ""
    page = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>GPU time report</title>
<style>{style}</style>
</head>
<body>
<h1>GPU time report</h1>
<p id="period">{_text(coverage(report))}</p>
<p>{LEFT_OUT}{priced}</p>
{_sections(report) if report.total.accounts else ""}
</body>
</html>
"""
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _sections(report: GpuTimeReport) -> str:
    jobs = report.by_job()
    more = f"<p>The {JOBS_SHOWN} largest of {len(jobs)} jobs. The CSV report lists them all.</p>"
    return "\n".join(
        (
            _cards(report),
            _breakdown("queue", report.by_queue(), report),
            _breakdown("cost centre", report.by_cost_center(), report),
            _waits(report.total),
            _breakdown("job", jobs[:JOBS_SHOWN], report),
            more if len(jobs) > JOBS_SHOWN else "",
        )
    )


def _cards(report: GpuTimeReport) -> str:
    total, cards = report.total, []
    for kind, meaning in _MEANINGS.items():
        value = getattr(total, kind)
        share = f"{value / total.allocated:.0%} of all" if total.allocated else "None held"
        cost = f", costing {value * report.rate:,.2f}" if report.rate is not None else ""
        title = f'<span class="key {kind}"></span>{kind.title()} GPU-hours'
        cards.append(_card(kind, title, hours(value), f"{share}{cost}. {meaning}"))
    waits = f"Median wait {age(total.median_wait)}, longest {age(total.longest_wait)}."
    cards.append(_card("completed", "Completed jobs", f"{total.completed} of {len(total.accounts)}", waits))
    return f'<div class="cards">{"".join(cards)}</div>'


def _card(key: str, title: str, value: str, remark: str) -> str:
    return f'<div class="card" id="{key}">{title}<strong>{_text(value)}</strong><p>{_text(remark)}</p></div>'


def _breakdown(name: str, totals: list[Total], report: GpuTimeReport) -> str:
    largest, of_jobs = max(total.allocated for total in totals), name == "job"
    rows = []
    for total in totals:
        parts = [(kind, getattr(total, kind)) for kind in _MEANINGS]
        label = ", ".join(f"{hours(value)} {kind}" for kind, value in parts)
        bar = _bar(parts, largest, label)
        rows.append(_row(total.name or NO_COST_CENTER, bar, cells(total, report, of_jobs=of_jobs)))
    return _section(f"GPU-hours by {name}", name, titles(report, of_jobs=of_jobs), rows)


def _waits(total: Total) -> str:
    counts = dict.fromkeys(_WAITS, 0)
    for account in total.accounts:
        counts[next(label for label, limit in _WAITS.items() if account.waited_seconds < limit)] += 1
    rows = [
        _row(label, _bar([("wait", count)], max(counts.values()), plural(count, "job")), [str(count)])
        for label, count in counts.items()
    ]
    return _section("Time spent waiting for admission", "wait", ["Jobs"], rows)


def _section(title: str, subject: str, header: Sequence[str], rows: Sequence[str]) -> str:
    first, *rest = (f'<th scope="col">{name}</th>' for name in (subject.capitalize(), *header))
    return (
        f'<h2>{title}</h2>\n<div class="scroll"><table id="by-{subject.replace(" ", "-")}">\n'
        f"<thead><tr>{first}<td></td>{''.join(rest)}</tr></thead>\n<tbody>\n{''.join(rows)}</tbody></table></div>"
    )


def _row(name: str, bar: str, values: Sequence[str]) -> str:
    figures = "".join(f"<td>{_text(value)}</td>" for value in values)
    return f'<tr><th scope="row">{_text(name)}</th><td class="chart">{bar}</td>{figures}</tr>\n'


def _bar(parts: Sequence[tuple[str, float]], full: float, label: str) -> str:
    shapes, x = [], 0.0
    for kind, value in parts:
        if value > 0:
            width = 100 * value / full
            shapes.append(f'<rect class="{kind}" x="{x:.2f}%" width="{width:.2f}%" height="14"/>')
            x += width
    return f'<svg role="img"><title>{_text(label)}</title>{"".join(shapes)}</svg>'


def _text(value: str) -> str:
    return html.escape(clean(value))
