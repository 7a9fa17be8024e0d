"""Reservations on a month's calendar, in UTC."""

from calendar import Calendar
from datetime import UTC, date, datetime, timedelta

from tutti.cli.common import Problem
from tutti.cli.ui.visit import Page, Visit
from tutti.model.history.roll_up import DAY
from tutti.model.reservation import Reservation
from tutti.model.resources import RESERVATIONS
from tutti.policy.scheduling.amounts import pool_of, selector_text

MAINTENANCE = "(maintenance)"


async def calendar(visit: Visit) -> Page:
    visit.site.state.require([RESERVATIONS])
    today = datetime.fromtimestamp(visit.now, UTC).date()
    first = _read_month(visit.get("month")) if visit.get("month") else today.replace(day=1)
    stored = await visit.site.state.read(lambda snapshot: list(snapshot.world.reservations.by_name.values()))
    found = [
        each
        for each in sorted(stored, key=lambda each: (each.spec.start, each.name))
        if visit.allows("queue", *_users(each))
        and visit.finds(each.name, each.spec.reason, _nodes(each), *_users(each))
    ]
    weeks = Calendar().monthdatescalendar(first.year, first.month)
    values = {
        "first": first,
        "today": today,
        "before": f"{first - timedelta(1):%Y-%m}",
        "after": f"{first + timedelta(31):%Y-%m}",
        "weeks": [[(day, _on(day, found)) for day in week] for week in weeks],
        "listed": [each for each in found if each.spec.end > min(visit.now, _midnight(weeks[0][0]))],
        "queues": sorted({name for each in stored for name in _users(each)}),
        "nodes": _nodes,
    }
    return Page("reservations.html", "Reservations", values)


def _read_month(text: str) -> date:
    try:
        first = datetime.strptime(text, "%Y-%m").date()
    except ValueError:
        first = date.min
    if not 1970 <= first.year < 9999:
        raise Problem(f"{text[:40]!r} is not a month", "write it like 2026-11")
    return first


def _users(reservation: Reservation) -> tuple[str, ...]:
    return reservation.spec.queues or (MAINTENANCE,)


def _nodes(reservation: Reservation) -> str:
    return selector_text(pool_of(reservation.spec.node_selector)) or "all nodes"


def _midnight(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()


def _on(day: date, reservations: list[Reservation]) -> list[tuple[Reservation, str]]:
    """The reservations of a day, each with its hours on that day."""
    begins, found = _midnight(day), []
    for each in reservations:
        start, end = max(0, each.spec.start - begins), min(DAY, each.spec.end - begins)
        if start < end:
            found.append((each, "all day" if end - start == DAY else f"{_clock(start)} to {_clock(end)}"))
    return found


def _clock(seconds: float) -> str:
    return "{:02}:{:02}".format(*divmod(int(seconds // 60), 60))
