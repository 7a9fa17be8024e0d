"""Both stores of history, against a real API server and a real PostgreSQL."""

import itertools
import random

import pytest
from msgspec.structs import replace

from tests.support.history import BatchesInMemory, decision, usage
from tests.support.postgres import Postgres
from tutti.cli.report.data import as_data
from tutti.cluster.client import ApiError, Client
from tutti.cluster.history import batches, postgres
from tutti.cluster.history.batches import BatchStore, InPostgres
from tutti.cluster.history.postgres import PostgresStore
from tutti.cluster.history.store import StoreError
from tutti.model.history.records import Selection
from tutti.model.history.roll_up import DAY, WAIT_STEPS
from tutti.model.resources import HISTORY_BATCHES
from tutti.policy.explaining.gpu_time import GpuTimeReport

ALL = Selection()
TEXT = "x'); DROP TABLE tutti_usage; -- 100% \\ é"
in_postgres = pytest.mark.postgres


@pytest.fixture(scope="module")
async def server():
    async with Postgres.open() as opened:
        yield opened


@pytest.fixture
async def database(server):
    return await server.new_database()


@pytest.fixture
async def postgres_store(database):
    store = PostgresStore(database)
    await store.open()
    return store


@pytest.fixture
async def batch_store(plane):
    # An earlier test's operator may have stored its last records after the cluster was wiped.
    await plane.client.delete(HISTORY_BATCHES.path())
    return BatchStore(plane.client)


@pytest.fixture(params=["batch_store", pytest.param("postgres_store", marks=in_postgres)])
def store(request):
    return request.getfixturevalue(request.param)


def names(found):
    assert not found.gaps
    return sorted(record.gang for record in found.records)


def week(count=60):
    """Gangs of up to two days, whose waits are whole steps so that a roll-up keeps them."""
    pick = random.Random(1)
    for number in range(count):
        start = pick.uniform(DAY, 6 * DAY)
        record = usage(f"g{number}", start, start + pick.choice([600, 2 * DAY]), pick.choice([1, 8]))
        labels = {"queue": pick.choice("ab"), "gpu_model": pick.choice(["H100", "L4"])}
        outcome = {"phase": pick.choice(["Succeeded", "Failed"]), "waited": pick.choice(WAIT_STEPS)}
        yield replace(record, wasted={"lost": record.held / 4}, **labels, **outcome)


def sums(records, since=0, until=10 * DAY):
    data = as_data(GpuTimeReport(records, since, until))
    return [
        pytest.approx(row, abs=0.001)
        for row in (data["total"], *data["queues"], *data["gpuModels"], *data["trend"])
    ]


def same_sums(found, records, *period):
    return [row.expected for row in sums(found.records, *period)] == sums(records, *period)


async def test_several_batches_are_rolled_up_in_one_go(monkeypatch):
    monkeypatch.setattr(batches, "MAX_FRESH", 1)
    monkeypatch.setattr(batches, "_FULL_BYTES", 0)
    store = BatchStore(BatchesInMemory(), budget=0)
    records = [usage(f"g{day}", day * DAY + 10, day * DAY + 70) for day in range(1, 5)]
    for record in records:
        await store.write([record])

    await store.maintain(20 * DAY, 400 * DAY)

    found = await store.usage(ALL)
    assert same_sums(found, records) and not any(record.uid for record in found.records)


async def test_the_latest_version_counts_and_selections_select(store):
    running = usage("train", 100, 200, open=True, phase="Running", cost_center=TEXT)
    other = usage("serve", 1000, 2000, namespace="web", queue=TEXT)
    evicted = decision("sweep", 150, "Evicted", for_gang="ml/train", by=TEXT)
    await store.write([running, decision("train", 100, "Admitted"), evicted, other])
    position = await store.open()
    assert position.open == [running] and position.until == pytest.approx(2000, abs=1)

    ended = replace(running, written=300, end=300, held=200, open=False, phase="Succeeded")
    await store.write([ended, evicted])
    await store.write([running])

    assert (await store.usage(Selection(namespace="ml"))).records == [ended]
    assert not (await store.open()).open
    assert names(await store.usage(Selection(250, 1000))) == ["train"]
    assert (
        names(await store.usage(Selection(queue=TEXT)))
        == names(await store.usage(Selection(queued_from=101)))
        == ["serve"]
    )
    assert (await store.usage(Selection(0, 500), [running])).records == [running]
    assert names(await store.decisions(Selection(namespace="ml", gang="train"))) == ["sweep", "train"]
    assert (await store.decisions(Selection(120))).records == [evicted]
    assert names(await store.decisions(Selection(namespace="web"))) == []


async def test_what_is_past_its_retention_goes(store):
    await store.write([usage("old", 0, DAY), decision("old", DAY, "Ended")])
    await store.write([usage("long", 0, 9 * DAY)])
    await store.maintain(10 * DAY, 5 * DAY)
    assert (names(await store.usage(ALL)), names(await store.decisions(ALL))) == (["long"], [])


class Crashing(Client):
    """Fails just before, or just after, its n-th write."""

    def crash_at(self, point):
        self._points = itertools.count(-point)

    async def call(self, method, *arguments, **options):
        if method != "GET" and not next(self._points):
            raise ApiError(0, "killed before the write")
        answer = await super().call(method, *arguments, **options)
        if method != "GET" and not next(self._points):
            raise ApiError(0, "killed after the write")
        return answer


async def test_a_crash_around_any_write_of_a_merge_or_roll_up_changes_no_sum(plane, monkeypatch):
    monkeypatch.setattr(batches, "MAX_FRESH", 2)
    records = sorted(week(12), key=lambda record: record.end)
    running = usage("running", DAY, 9 * DAY, open=True, phase="Running")
    notable = decision("g0", 2 * DAY, "Evicted", 2)
    writes = [[*records[:6], decision("g0", DAY, "Admitted"), notable], [*records[6:], running]]

    async def term(store):
        await store.open()
        while remaining:
            await store.write(remaining[0])
            del remaining[0]
        await store.maintain(20 * DAY, 400 * DAY)

    async with Crashing(plane.client.credentials) as client:
        for point in itertools.count(1):
            await plane.client.call("DELETE", HISTORY_BATCHES.path())
            remaining, store = list(writes), BatchStore(plane.client, budget=0)
            client.crash_at(point)
            try:
                await term(BatchStore(client, budget=0))
                break
            except ApiError:
                await term(store)
            assert same_sums(await store.usage(ALL), [*records, running]), point
            assert (await store.open()).open == [running]

    assert point > 14
    found = await store.usage(ALL, records)
    assert same_sums(found, [*records, running]) and set(names(found)) == {"", "running"}
    assert (await store.decisions(ALL)).records == [notable]


async def test_a_damaged_batch_is_named_skipped_and_kept(plane, batch_store, monkeypatch):
    monkeypatch.setattr(batches, "MAX_FRESH", 2)
    await batch_store.write([usage("first", 0, 10)])
    (raw,) = await plane.client.items(HISTORY_BATCHES)
    await plane.patch(raw, {"spec": {"usage": raw["spec"]["usage"][:-20]}})
    await batch_store.write([usage("second", 0, 10)])

    found = await BatchStore(plane.client).usage(ALL)
    assert [record.gang for record in found.records] == ["second"]
    assert found.gaps == [f"HistoryBatch {raw['metadata']['name']} is damaged, and is left out."]


@in_postgres
@pytest.mark.parametrize("period", [(0, 10 * DAY), (2.3 * DAY, 5.6 * DAY)])
async def test_a_summary_in_sql_has_the_same_sums(postgres_store, monkeypatch, period):
    monkeypatch.setattr(postgres, "LARGEST_GANGS", 3)
    records, selection = list(week()), Selection(*period)
    await postgres_store.write(records)
    found = await postgres_store.usage(selection, records[:2], summary=True)
    assert 3 <= sum(bool(record.uid) for record in found.records) <= 5
    assert same_sums(found, filter(selection.includes, records), *period)


@in_postgres
async def test_the_clusters_history_moves_to_postgres_once(plane, batch_store, database, monkeypatch):
    monkeypatch.setattr(batches, "MAX_FRESH", 1)
    earlier, records = BatchStore(plane.client, budget=0), list(week(12))
    await earlier.write(records[:6])
    await earlier.maintain(20 * DAY, 400 * DAY)
    await earlier.write([*records[:6], late := usage("late", 9 * DAY, 9.5 * DAY)])

    store = PostgresStore(database, earlier)
    await store.open()
    await store.open()

    assert same_sums(await store.usage(ALL), [*records[:6], late])
    assert len(await plane.client.items(HISTORY_BATCHES)) == 1
    with pytest.raises(InPostgres):
        await earlier.usage(ALL)


@in_postgres
async def test_postgres_survives_odd_text_and_names_what_it_cannot_use(server, database, postgres_store):
    await postgres_store.write([usage("nul", 0, 10, cost_center="a\0b"), usage("bad", 0, 10)])
    await server.execute("""UPDATE tutti_usage SET wasted = '"?"' WHERE gang = 'bad'""", database)
    found = await postgres_store.usage(ALL)
    assert [record.cost_center for record in found.records] == ["a\ufffdb"]
    assert found.gaps == ["Row bad/0 of tutti_usage is damaged, and is left out."]

    await server.execute("INSERT INTO tutti_migrations VALUES ('9999_later.sql')", database)
    with pytest.raises(StoreError, match="later version"):
        await postgres_store.open()
    with pytest.raises(StoreError, match="write it like") as refusal:
        await PostgresStore("host=127.0.0.1 password=hunter2").open()
    assert "hunter2" not in str(refusal.value)
