"""The list of the rules that set deadlines."""

from tutti.policy.scheduling.deadlines.base import DeadlineSource
from tutti.policy.scheduling.deadlines.borrowing_windows import WindowDeadlines
from tutti.policy.scheduling.deadlines.reservations import ReservationDeadlines

SOURCES: tuple[type[DeadlineSource], ...] = (ReservationDeadlines, WindowDeadlines)
