"""The times in which Tutti did not watch the cluster, or no member could be created."""

import math
from dataclasses import dataclass

REMEMBERED = 16
# Outages with less than this between them are one, unless the length of the first is unknown.
_JOINED_SECONDS = 3.0
# A controller whose pods are refused doubles its delay each time, so it tries again within as long as the
# outage lasted. client-go's default rate limiter stops doubling here.
_LONGEST_BACKOFF_SECONDS = 1000.0
# The Job controller's longest delay, which is taken for an outage of unknown length.
_USUAL_BACKOFF_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Outage:
    start: float
    """Zero if it is not known."""
    end: float

    @property
    def retried_by(self) -> float:
        """When every controller has tried again to create the pods that were refused."""
        if not self.start:
            return self.end + _USUAL_BACKOFF_SECONDS
        return self.end + min(self.end - self.start, _LONGEST_BACKOFF_SECONDS)


@dataclass(frozen=True, slots=True)
class Outages:
    """The latest outages, in order. Every deadline that stops members is computed by `deadline`."""

    latest: tuple[Outage, ...] = ()

    @property
    def watched_since(self) -> float:
        """Since when Tutti has watched without a break. It lies ahead while an outage lasts."""
        return self.latest[-1].end if self.latest else -math.inf

    def plus(self, start: float, end: float) -> "Outages":
        """These outages and another, which is the latest."""
        kept = list(self.latest)
        while kept and kept[-1].start and kept[-1].end + _JOINED_SECONDS >= start:
            earlier = kept.pop()
            start, end = min(start, earlier.start), max(end, earlier.end)
        return Outages((*kept, Outage(start, end))[-REMEMBERED:])

    def deadline(self, since: float, seconds: float, creating: tuple[float, float] | None = None) -> float:
        """When Tutti will have watched for so many seconds from `since`: the clock stands still in an outage.

        `creating` is the span in which a gang's controller had pods to create. Within it, the clock also
        stands still until the controller has tried again after an outage.
        """
        for outage in self.latest:
            end = outage.end
            if creating and creating[0] <= end:
                end = max(end, min(outage.retried_by, creating[1]))
            if since + seconds <= outage.start:
                break
            seconds -= max(0.0, outage.start - since)
            since = max(since, end)
        return since + seconds
