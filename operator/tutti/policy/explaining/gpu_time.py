"""Where the GPU time went, from the usage that each PodGroup records."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median
from typing import Self

from tutti.model.group import PodGroup
from tutti.model.phases import Phase
from tutti.policy.explaining.spans import waiting_seconds
from tutti.policy.lifecycle.usage import counted_up_to

HOUR = 3600.0


@dataclass(frozen=True)
class Account:
    """One gang's GPU-hours, up to now."""

    group: PodGroup
    useful: float
    stranded: float
    lost: float
    waited_seconds: float

    @classmethod
    def of(cls, group: PodGroup, now: float) -> Self:
        usage = counted_up_to(group.status, now).usage
        allocated = usage.allocated_gpu_seconds
        stranded = min(allocated, usage.stranded_gpu_seconds)
        lost = min(allocated - stranded, usage.lost_gpu_seconds)
        waited = usage.waited_seconds + waiting_seconds(group, now)
        return cls(group, (allocated - stranded - lost) / HOUR, stranded / HOUR, lost / HOUR, waited)


@dataclass(frozen=True)
class Total:
    """The sum of some accounts."""

    name: str
    accounts: tuple[Account, ...]

    @property
    def useful(self) -> float:
        return sum(account.useful for account in self.accounts)

    @property
    def stranded(self) -> float:
        return sum(account.stranded for account in self.accounts)

    @property
    def lost(self) -> float:
        return sum(account.lost for account in self.accounts)

    @property
    def wasted(self) -> float:
        return self.stranded + self.lost

    @property
    def allocated(self) -> float:
        return self.useful + self.wasted

    @property
    def completed(self) -> int:
        return sum(account.group.status.phase is Phase.SUCCEEDED for account in self.accounts)

    @property
    def median_wait(self) -> float:
        return median(account.waited_seconds for account in self.accounts) if self.accounts else 0.0

    @property
    def longest_wait(self) -> float:
        return max((account.waited_seconds for account in self.accounts), default=0.0)


@dataclass(frozen=True)
class GpuTimeReport:
    total: Total
    start: float
    """When the report's oldest gang was created."""
    end: float
    namespace: str | None
    rate: float | None
    """The price of a GPU-hour."""

    @classmethod
    def of(cls, groups: Iterable[PodGroup], now: float, namespace: str | None, rate: float | None) -> Self:
        accounts = tuple(Account.of(group, now) for group in groups)
        start = min((now, *(account.group.created for account in accounts)))
        return cls(Total("total", accounts), start, now, namespace, rate)

    def by_queue(self) -> list[Total]:
        return self._by(lambda group: group.spec.queue)

    def by_cost_center(self) -> list[Total]:
        """Totals for each cost center. Gangs that name none are under the empty name."""
        return self._by(lambda group: group.spec.cost_center or "")

    def by_job(self) -> list[Total]:
        return self._by(lambda group: group.key)

    def _by(self, key: Callable[[PodGroup], str]) -> list[Total]:
        accounts = defaultdict(list)
        for account in self.total.accounts:
            accounts[key(account.group)].append(account)
        totals = (Total(name, tuple(found)) for name, found in accounts.items())
        return sorted(totals, key=lambda total: (-total.allocated, total.name))
