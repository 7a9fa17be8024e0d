"""The report's sums, its CSV, and its page in a real browser."""

import csv
import html
import io
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support.commands import recorded_group
from tutti.cli.report.page import as_html
from tutti.cli.report.tables import as_csv
from tutti.policy.explaining.gpu_time import Account, GpuTimeReport

HOUR = 3600
HOSTILE = '<img src=x onerror="document.title=1"></th>'


def hours_of(status, now):
    account = Account.of(recorded_group("train", status), now)
    return account.useful, account.stranded, account.lost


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
    return GpuTimeReport.of(groups, 24 * HOUR, None, 2.0)


def test_time_since_the_last_count_is_added():
    usage = used(10, 1, 2, gpus=4, countedAt=HOUR)
    assert hours_of({"usage": usage}, 3 * HOUR) == (15, 1, 2)
    assert hours_of({"usage": usage, "shortfall": {"since": 0}}, 3 * HOUR) == (15, 1, 2)
    assert hours_of({"usage": usage, "shortfall": {"since": 0, "stranded": True}}, 3 * HOUR) == (7, 9, 2)


def test_a_slow_clock_takes_nothing_away():
    assert hours_of({"usage": used(10, gpus=4, countedAt=HOUR)}, 0) == (10, 0, 0)


def test_a_wait_that_goes_on_is_counted():
    timeline = [{"attempt": 2, "stage": "Submitted", "at": 500}]
    group = recorded_group("train", {"attempt": 2, "timeline": timeline, "usage": {"waitedSeconds": 30}})
    assert Account.of(group, 600).waited_seconds == 130
    assert Account.of(recorded_group("new", {}, created=100), 600).waited_seconds == 500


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


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1"])
def test_csv_holds_no_formula(text):
    report = GpuTimeReport.of([recorded_group("train", {}, costCenter=text)], 0, None, None)
    (row,) = csv.DictReader(io.StringIO(as_csv(report)))
    assert row["costCenter"].startswith("'") and row["costCenter"].endswith(text.strip())


def test_an_empty_report_says_so():
    assert "No gangs in namespace ml" in as_html(GpuTimeReport.of([], 0, "ml", None))


def test_the_page_escapes_names():
    assert "<img" not in as_html(sample()) and html.escape(HOSTILE) in as_html(sample())


PROBE = """<iframe src="report.html" width="%d" height="900" onload="
    const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
    document.querySelector('pre').textContent = JSON.stringify({
        title: page.title,
        figures: all('.card strong').map(e => e.innerText),
        centres: all('#by-cost-centre tbody th').map(e => e.innerText),
        bars: all('#by-queue rect').map(e => [e.getBoundingClientRect().width, getComputedStyle(e).fill]),
        active: all('img, script, link, [src], [href]').length,
        fetched: this.contentWindow.performance.getEntriesByType('resource').length,
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    })"></iframe><pre></pre>"""


@pytest.mark.browser
@pytest.mark.parametrize("width", [1200, 380])
def test_the_page_in_chromium(tmp_path, width):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "install Chromium, or set $CHROMIUM"
    (tmp_path / "report.html").write_text(as_html(sample()))
    (tmp_path / "probe.html").write_text(PROBE % width)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    command = [chromium, *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))

    assert seen["figures"] == ["100.00", "20.00", "5.00", "1 of 2"]
    assert seen["centres"] == ["(none)", HOSTILE]
    assert (seen["title"], seen["active"], seen["fetched"], seen["overflow"]) == ("GPU time report", 0, 0, 0)
    widths, colours = zip(*seen["bars"], strict=True)
    assert widths[0] > 60 and len(set(colours)) == 3
    assert [75 * each / widths[0] for each in widths] == pytest.approx([75, 20, 5, 25], abs=0.5)
