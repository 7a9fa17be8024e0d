"""The report's sums, its CSV, and its page in a real browser."""

import csv
import html
import io

import pytest

from tests.support.commands import recorded_group
from tests.support.history import usage
from tutti.cli.report import source
from tutti.cli.report.data import as_csv, as_data
from tutti.cli.report.page import as_html
from tutti.model.history.records import Found
from tutti.model.history.roll_up import DAY, roll_up
from tutti.policy.explaining.gpu_time import GpuTimeReport, Rates
from tutti.policy.lifecycle.records import usage_records

HOUR = 3600
HOSTILE = '<img src=x onerror="document.title=1"></th>'


def report_of(groups, now, namespace=None, rate=None):
    records = [record for group in groups for record in usage_records(group, now)]
    return GpuTimeReport(records, None, now, namespace, Rates(rate))


def hours_of(status, now):
    hours = report_of(
        [recorded_group("train", {"phase": "Running", "admittedAt": 0} | status)], now
    ).total.by_kind()
    return hours["useful"], hours["stranded"], hours["lost"]


def used(allocated, stranded=0, lost=0, **more):
    seconds = {"allocatedGpuSeconds": allocated, "strandedGpuSeconds": stranded, "lostGpuSeconds": lost}
    return {key: value * HOUR for key, value in seconds.items()} | more


def sample():
    groups = [
        recorded_group(
            "llm", {"phase": "Succeeded", "usage": used(100, 20, 5, waitedSeconds=900)}, queue="a"
        ),
        recorded_group("sweep", {"phase": "Failed", "usage": used(25)}, queue="b", costCenter=HOSTILE),
    ]
    return report_of(groups, 24 * HOUR, None, 2.0)


def test_time_since_the_last_count_is_added():
    usage = used(10, 1, 2, gpus=4, countedAt=HOUR)
    assert hours_of({"usage": usage}, 3 * HOUR) == (15, 1, 2)
    assert hours_of({"usage": usage, "shortfall": {"since": 0}}, 3 * HOUR) == (15, 1, 2)
    assert hours_of({"usage": usage, "shortfall": {"since": 0, "stranded": True}}, 3 * HOUR) == (7, 9, 2)


def test_a_slow_clock_takes_nothing_away():
    group = recorded_group(
        "train", {"phase": "Running", "admittedAt": 0, "usage": used(10, gpus=4, countedAt=HOUR)}
    )
    assert [(record.held, record.end) for record in usage_records(group, 0)] == [(10 * HOUR, HOUR)]


def test_a_wait_that_goes_on_is_counted():
    timeline = [{"attempt": 2, "stage": "Submitted", "at": 500}]
    group = recorded_group("train", {"attempt": 2, "timeline": timeline, "usage": {"waitedSeconds": 30}})
    assert report_of([group], 600).total.longest_wait == 130
    assert report_of([recorded_group("new", {}, created=100)], 600).total.longest_wait == 500


def test_csv_has_the_figures():
    first = next(csv.DictReader(io.StringIO(as_csv(sample()))))
    keys = ("name", "usefulGpuHours", "strandedGpuHours", "lostGpuHours", "cost", "wastedCost", "periodEnd")
    assert [first[key] for key in keys] == [
        "llm",
        "75.0",
        "20.0",
        "5.0",
        "200.0",
        "50.0",
        "1970-01-02T00:00:00Z",
    ]


def test_csv_keeps_the_released_columns_in_their_places():
    released = (
        "namespace name queue costCenter phase attempts created finished usefulGpuHours strandedGpuHours "
    )
    released += "lostGpuHours cost wastedCost waitedSeconds periodStart periodEnd"
    assert next(csv.reader(io.StringIO(as_csv(sample()))))[:16] == released.split()


def test_periods_split_an_attempt_and_add_up():
    records = [usage("long", 10 * HOUR, 2 * DAY + 10 * HOUR, 2, wasted={"lost": 48 * HOUR})]
    days = [as_data(GpuTimeReport(records, day * DAY, (day + 1) * DAY)) for day in range(3)]
    assert [day["total"]["heldGpuHours"] for day in days] == [28, 48, 20]
    assert [day["total"]["lostGpuHours"] for day in days] == [14, 24, 10]
    assert [day["jobs"][0]["phase"] for day in days] == ["Running", "Running", "Succeeded"]
    assert [day["total"]["completedJobs"] for day in days] == [0, 0, 1]
    trend = as_data(GpuTimeReport(records, 0, 3 * DAY))["trend"]
    assert [point["heldGpuHours"] for point in trend] == [28, 48, 20]


def mixed():
    return [
        usage("a", 0, HOUR, 1, gpu_model="NVIDIA-H100-80GB-HBM3", submitter="ann", waited=60),
        usage("b", 0, 30 * HOUR, 2, gpu_model="NVIDIA-A100-SXM4-40GB", namespace="web", waited=600),
        usage("c", 0, HOUR, 4, gpu_model="NVIDIA-A10", cost_center="speech", phase="Failed"),
    ]


def test_each_model_has_its_rate_and_a_missing_or_mistyped_one_is_named():
    report = GpuTimeReport(mixed(), 0, 2 * DAY, rates=Rates(None, {"h100": 10, "NVIDIA A10": 1, "B200": 9}))
    assert [(total.name[7:11], total.cost) for total in report.by("gpu_model")] == [
        ("A100", 0),
        ("A10", 4),
        ("H100", 10),
    ]
    assert "rate for B200" in as_data(report)["note"] and "no rate for NVIDIA-A100" in as_data(report)["note"]
    assert GpuTimeReport(mixed(), 0, 2 * DAY, rates=Rates(2, {"H100": 10})).total.cost == 138


def test_a_roll_up_keeps_every_grouping_and_the_trend():
    whole, rolled = (as_data(GpuTimeReport(each, 0, 3 * DAY)) for each in (mixed(), roll_up(mixed())))
    for key in ("total", "queues", "costCenters", "namespaces", "submitters", "gpuModels", "trend"):
        assert rolled[key] == whole[key]
    assert sum(job["heldGpuHours"] for job in rolled["jobs"]) == 65
    assert "The 0 largest" not in as_html(GpuTimeReport(roll_up(mixed()), 0, 3 * DAY))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1"])
def test_csv_holds_no_formula(text):
    report = report_of([recorded_group("train", {}, costCenter=text)], 0, None, None)
    (row,) = csv.DictReader(io.StringIO(as_csv(report)))
    assert row["costCenter"].startswith("'") and row["costCenter"].endswith(text.strip())


def test_an_empty_report_says_so():
    assert "No gangs in namespace ml" in as_html(report_of([], 0, "ml", None))


def test_the_page_escapes_names():
    assert "<img" not in as_html(sample()) and HOSTILE in html.unescape(as_html(sample()))


PROBE = """(all => ({
    title: document.title,
    figures: all('.card strong').map(e => e.innerText),
    centres: all('#by-cost-centre tbody th').map(e => e.innerText),
    bars: all('#by-queue rect').map(e => [e.getBoundingClientRect().width, getComputedStyle(e).fill]),
    trend: all('#trend .bar rect').map(e => e.getBoundingClientRect().height).filter(Boolean),
    active: all('img, script, link, [src], [href]').length,
    fetched: performance.getEntriesByType('resource').length,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
}))(query => [...document.querySelectorAll(query)])"""


@pytest.mark.browser
@pytest.mark.parametrize("width", [1200, 380])
async def test_the_page_in_chromium(browser, tmp_path, width):
    (tmp_path / "report.html").write_text(as_html(sample()))
    await browser.emulate(width)
    await browser.open((tmp_path / "report.html").as_uri())
    seen = await browser.run(PROBE)

    assert seen["figures"] == [
        "125.00",
        "250.00",
        "80.0%",
        "1 of 2",
        "100.00",
        "20.00",
        "5.00",
        "0.00",
        "0.00",
    ]
    assert seen["centres"] == ["(none)", HOSTILE]
    assert (seen["title"], seen["active"], seen["fetched"], seen["overflow"]) == ("GPU time report", 0, 0, 0)
    assert [125 * each / sum(seen["trend"]) for each in seen["trend"]] == pytest.approx([100, 20, 5], abs=1)
    widths, colours = zip(*seen["bars"], strict=True)
    assert widths[0] > 60 and len(set(colours)) == 3
    assert [75 * each / widths[0] for each in widths] == pytest.approx([75, 20, 5, 25], abs=0.5)


async def test_what_a_waiting_gang_has_kept_idle_counts_though_its_record_is_of_this_very_moment(monkeypatch):
    async def only_live(client, kind, selection, live, summary):
        return Found(live)

    monkeypatch.setattr(source, "read", only_live)
    monkeypatch.setattr(source.time, "time", lambda: 10.0 * HOUR)
    group = recorded_group(
        "train", {"phase": "Pending", "history": {}, "usage": used(2, awaitingGpuSeconds=2 * HOUR)}
    )
    report = await source.find_gpu_time(None, [group], (None, None), None, None, Rates(None), every_job=True)
    assert report.total.by_kind()["awaiting"] == 2
