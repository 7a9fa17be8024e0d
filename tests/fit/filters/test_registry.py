"""A filter that joins the list is used by the search, the funnel, the messages and the recheck."""

import pytest

from tests.fit.bench import plugin_fleet, pods
from tests.support import objects as make
from tutti.fit.demand import Demand
from tutti.fit.filters import classify
from tutti.fit.filters.base import CountingFilter, NodeFilter
from tutti.fit.filters.registry import FILTERS


class Healthy(NodeFilter, frozen=True):
    @classmethod
    def for_pod(cls, pod):
        return cls()

    def allows(self, node):
        return "sick" not in node.labels

    def describe(self):
        return "a clean bill of health"


class Licences(CountingFilter, frozen=True):
    @classmethod
    def for_pod(cls, pod):
        return cls()

    def pods_that_fit(self, fit, info, node, pod_class, load, most):
        return 0 if "sick" in node.labels else most

    def describe(self):
        return "a licence"


@pytest.mark.parametrize("kind", [Healthy, Licences])
def test_one_entry_is_enough(kind, monkeypatch):
    monkeypatch.setattr(classify, "FILTERS", (*FILTERS, kind))
    monkeypatch.setattr("tutti.fit.reports.no_fit.FILTERS", (*FILTERS, kind))
    bench, members, words = plugin_fleet(1), pods(1, gpus=1), kind().describe()
    bench.assume("1-a", bench.assignments(members))
    bench.put(make.node("n0", gpus=1, labels={"sick": "yes"}))
    assert words in bench.verify("1-a")
    bench.forget("1-a")
    assert words in bench.refusal(members).message
    assert bench.funnel(Demand(tuple(members), 1))[0].nodes[-1].constraint == words


def test_the_recheck_notices_a_node_that_has_left_the_queues_pool():
    bench = plugin_fleet(1, labels={"team": "a"})
    bench.assume("1-a", bench.assignments(pods(1, gpus=1), pool={"team": "a"}))
    assert bench.verify("1-a", {"team": "a"}) is None
    bench.put(make.node("n0", gpus=1, labels={"team": "b"}))
    assert bench.verify("1-a", {"team": "a"}).startswith(
        "node n0 is now ruled out by the queue's node selector team"
    )
