"""The recorder and the cluster's store behind the real planner, in virtual time."""

import itertools
import json
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from tests.support.cluster import ROOT
from tests.support.history import BatchesInMemory
from tests.support.objects import priority_class, queue
from tests.support.virtual import START, VirtualCluster, gpu_nodes
from tutti.cluster.client import ApiError
from tutti.cluster.history import batches
from tutti.cluster.history.batches import BatchStore
from tutti.model.group import PodGroup
from tutti.model.history.records import Selection
from tutti.model.outages import Outages
from tutti.model.updates import updated
from tutti.runtime.history import recorder
from tutti.runtime.metrics.history import HistoryMetrics
from tutti.runtime.observing.loop import ObservedGroups

OUTAGE, TERMINATION, TICK = 5, 2, 20


class KilledError(Exception):
    pass


class Operator(VirtualCluster):
    """Is killed at its `point`-th chance. There is one before and after each write of status or history."""

    def __init__(self, monkeypatch, *manifests, point=-1):
        self.chances, self.outages, self.down, self.store_is_down = (
            itertools.count(-point),
            Outages(),
            False,
            False,
        )
        self.gpu_seconds, self._bound, self._dying = Counter(), {}, False
        monkeypatch.setattr(recorder, "time", SimpleNamespace(time=lambda: self.now))
        self.api = BatchesInMemory()
        self.store = BatchStore(self.api)
        super().__init__(*manifests, termination=TERMINATION)

    def restart(self):
        super().restart()
        self.down, self.registry, self._groups = False, CollectorRegistry(), ObservedGroups()
        self._publish()
        client = SimpleNamespace(
            call=self.api.call, create=self._written(self.api.create), delete=self._written(self.api.delete)
        )
        self.recorder = recorder.Recorder(
            BatchStore(client), self._groups, HistoryMetrics(self.registry), 1e9, lambda: self.outages
        )
        self._groups.listeners.append(self.recorder._on_change)

    async def run(self, seconds):
        for _ in range(seconds // TICK):
            self.advance(TICK)
            try:
                if not self.down:
                    await self.recorder.write()
            except KilledError:
                self._kill()

    async def held(self):
        found = Counter()
        for record in (await self.store.usage(Selection())).records:
            found[record.gang] += record.held
        return found

    def put(self, key, value):
        super().put(key, value)
        if key[0] == "PodGroup" and not self.down:
            self._publish()
        if key[0] == "Pod":
            self._count(key[1], value)

    def _count(self, uid, pod):
        """Each pod has one GPU."""
        if pod and pod.node and not pod.finished:
            self._bound.setdefault(uid, (pod.gang, self.now))
        elif uid in self._bound:
            gang, since = self._bound.pop(uid)
            self.gpu_seconds[gang] += self.now - since

    def _publish(self):
        self._groups.publish({g.uid: g for g in self._stored.values() if isinstance(g, PodGroup)})

    def _written(self, write):
        async def with_chances(*arguments):
            if self.store_is_down:
                raise ApiError(503, "down")
            if not next(self.chances):
                raise KilledError
            await write(*arguments)
            if not next(self.chances):
                raise KilledError

        return with_chances

    def _take(self, gang, step):
        if step.write_within is not None and not next(self.chances):
            # A step's effects come before its status.
            super()._take(gang, replace(step, write_within=None))
            raise KilledError
        super()._take(gang, step)
        self._dying = step.write_within is not None and not next(self.chances)

    def _dispatch(self, action):
        super()._dispatch(action)
        if self._dying:
            raise KilledError

    def _plan(self):
        try:
            return not self.down and super()._plan()
        except KilledError:
            self._kill()
            return True

    def _kill(self):
        self.down, self._dying, self._wake_at = True, False, None
        self.outages = self.outages.plus(self.now, self.now + OUTAGE)
        self._later(OUTAGE, self.restart)


async def test_a_kill_before_or_after_any_write_leaves_the_pods_own_gpu_seconds(monkeypatch):
    monkeypatch.setattr(batches, "MAX_FRESH", 3)
    fleet = *gpu_nodes(3), priority_class("high", 1000), queue("default", noticeSeconds=10)
    for point in itertools.count():
        operator = Operator(monkeypatch, *fleet, point=point)
        operator.submit("victim", 2, gpus=1, preemptible=True, runs=150)
        operator.submit("deleted", 1, gpus=1)
        await operator.run(100)
        operator.submit("urgent", 2, gpus=1, priority_class_name="high", runs=100)
        await operator.run(200)
        operator.delete("deleted")
        await operator.run(140)
        operator.delete("victim")
        operator.delete("urgent")
        await operator.run(60)

        held, decisions = await operator.held(), (await operator.store.decisions(Selection())).records
        for name, gpus in {"victim": 2, "urgent": 2, "deleted": 1}.items():
            killed, deleted = bool(operator.outages.latest), name == "deleted"
            # A deletion that was not written yet is taken to have happened at the kill.
            margin = gpus * (killed * (TICK if deleted else OUTAGE) + TERMINATION * deleted + 0.1)
            assert held[name] == pytest.approx(operator.gpu_seconds[name], abs=margin), (point, name)
        assert Counter(each.action for each in decisions) == {
            "Submitted": 3,
            "Admitted": 4,
            "Noticed": 1,
            "Evicted": 1,
            "Recovered": 1,
            "Ended": 3,
        }, point
        if not operator.outages.latest:
            break
    assert point > 50


async def test_the_backlog_has_a_bound_and_gangs_that_still_exist_lose_nothing_by_it(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_BACKLOG", 6)
    operator = Operator(monkeypatch, *gpu_nodes(4))
    await operator.run(TICK)
    operator.store_is_down = True
    for number in range(4):
        operator.submit(f"g{number}", 1, gpus=1, runs=10)
    with pytest.raises(ApiError):
        await operator.run(TICK)
    assert operator.registry.get_sample_value("tutti_history_backlog") == 6
    assert operator.registry.get_sample_value("tutti_history_dropped_records_total") == 10

    operator.store_is_down = False
    await operator.run(6 * TICK)
    assert await operator.held() == pytest.approx(dict.fromkeys(operator.jobs, 10), abs=0.1)
    assert len((await operator.store.decisions(Selection())).records) == 12


async def test_a_gang_that_release_0_1_stored_is_taken_in_once(monkeypatch):
    group = PodGroup.from_json(json.loads((ROOT / "tests/stored/podgroup-v1alpha1.json").read_text()))
    counted, groups, api = group.status.usage, ObservedGroups(), BatchesInMemory()
    groups.publish({group.uid: group})
    assert group.status.history is None

    for seconds in (100, 200):
        monkeypatch.setattr(recorder, "time", SimpleNamespace(time=lambda s=seconds: counted.counted_at + s))
        store = BatchStore(api)
        await recorder.Recorder(store, groups, HistoryMetrics(CollectorRegistry()), 1e9).write()

        (record,) = (await store.usage(Selection())).records
        assert (record.gang, record.queue, record.cost_center) == ("train", "research", "vision")
        assert record.start == group.created
        assert record.held == pytest.approx(counted.allocated_gpu_seconds + seconds * counted.gpus, abs=0.1)
        assert [each.action for each in (await store.decisions(Selection())).records] == ["Submitted"]


async def test_a_gang_that_runs_through_the_upgrade_is_counted_once_from_its_start(monkeypatch):
    operator = Operator(monkeypatch, *gpu_nodes(2))
    operator.submit("train", 2, gpus=1, runs=300)
    operator.advance(100)
    group = operator._stored["PodGroup", "train"]
    operator.put(("PodGroup", "train"), replace(group, status=updated(group.status, history=None)))

    for _ in range(3):
        operator.restart()
        await operator.run(100)

    assert await operator.held() == pytest.approx({"train": 600}, abs=0.2)
    (record,) = (await operator.store.usage(Selection())).records
    assert (record.start, record.end) == pytest.approx((START, START + 300), abs=0.2)
    decisions = (await operator.store.decisions(Selection())).records
    assert Counter(each.action for each in decisions) == {"Submitted": 1, "Admitted": 1, "Ended": 1}
