"""The pages, fed with model values."""

import html
import re
import time
from dataclasses import replace

import pytest

from tests.support import objects
from tests.support.commands import recorded_group
from tests.support.ui import fetch, large_cluster, page_of_values, running_pod
from tests.support.virtual import value_of
from tutti.cli.capacity import manifests
from tutti.model.fleet import fleet_objects, parse_fleet
from tutti.model.raw import format_time

HOSTILE = '"><img src=x onerror="document.title=1"></td></option>'
STATES = ("working", "stranded", "stalled", "free", "reserved", "suspect", "unhealthy")
FOCUS = "document.activeElement.textContent.trim()"


async def text_of(address):
    page = (await fetch(address)).page
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


async def states_of(address):
    page = (await fetch(address)).page
    counts = {
        name: float(n.replace(",", ""))
        for name, n in re.findall(r'id="(\w+)" href.*?<strong>(.*?)<', page, re.S)
    }
    return {name: count for name, count in counts.items() if count}


@pytest.mark.browser
async def test_every_gpu_of_5000_nodes_is_drawn_in_its_state(browser):
    async with page_of_values(large_cluster(5000)) as (address, _):
        await browser.open(address)
        drawn = [await browser.run(f"document.querySelectorAll('#map i.{each}').length") for each in STATES]
        assert drawn == [31680, 160, 160, 7680, 160, 80, 80]
        assert await browser.texts(".states strong") == [f"{count:,}" for count in drawn]
        assert await browser.run("document.querySelectorAll('#map a:not([tabindex])').length") == 250

        await browser.open(await browser.run("document.querySelector('.rack h2 a').href"))
        assert await browser.texts(".node .label") == [f"gpu-{index}" for index in range(20)]
        await browser.open(address + "gangs")
        assert len(await browser.texts("#running tbody tr")) == 200
        assert "The first 200 of 400. Show more" in await browser.texts("main p")


@pytest.mark.browser
async def test_states_differ_in_shape_and_the_page_has_a_dark_and_a_narrow_form(browser):
    shapes = """[...document.querySelectorAll('.states i')].map(e => getComputedStyle(e)).map(
        s => (s.backgroundImage + s.clipPath + s.borderTopWidth).replace(/rgba?\\(.*?\\)/g, ''))"""
    colours = "['backgroundColor', 'color'].map(name => +getComputedStyle(document.body)[name].match(/\\d+/))"
    async with page_of_values(large_cluster(20)) as (address, _):
        await browser.open(address)
        assert len(set(await browser.run(shapes))) == len(STATES)
        page, text = await browser.run(colours)
        assert page > 200 > 60 > text
        await browser.emulate(380, scheme="dark")
        page, text = await browser.run(colours)
        assert text > 200 > 60 > page
        for view in ("gpus", "nodes/gpu-0", "queues", "gangs", "gangs/ml/train-0", "reservations", "report"):
            await browser.open(address + view)
            assert await browser.run("document.documentElement.scrollWidth") <= 380, view


@pytest.mark.browser
async def test_the_keyboard_reaches_a_gang_and_an_update_keeps_the_focus_and_what_was_typed(browser):
    async with page_of_values([recorded_group("beta", {}), recorded_group("other", {})]) as (address, state):
        await browser.open(address + "gangs")
        await browser.press("Tab")
        assert await browser.run(FOCUS) == "Skip to the content"
        await browser.press("/", "t", "a", "Enter")
        await browser.until("location.search.includes('q=ta') && document.readyState == 'complete'")
        assert await browser.texts("#waiting tbody th") == ["ml/beta"]

        await browser.press("/", "x")
        typed = await browser.run("document.activeElement.value")
        await browser.press(*["Tab"] * 7)
        assert "x" in typed and await browser.run(FOCUS) == "ml/beta"
        state.update(None, recorded_group("alpha-data", {}))
        await browser.shows("#waiting tbody tr:first-child", "alpha-data")
        assert await browser.run(FOCUS) == "ml/beta"
        assert await browser.run("document.querySelector('[name=q]').value") == typed
        await browser.press("Enter")
        await browser.until("document.title.startsWith('ml/beta') && document.readyState == 'complete'")
    await browser.shows("#stopped:not([hidden])", "tutti ui does not answer")


@pytest.mark.browser
async def test_names_stay_text(browser):
    now = time.time()
    status = {
        "reason": HOSTILE,
        "message": HOSTILE,
        "timeline": [{"attempt": 1, "stage": "Submitted", "at": now}],
    }
    labels = {"rack": HOSTILE, "nvidia.com/gpu.product": HOSTILE}
    values = [
        recorded_group("train", status, created=now - 60, costCenter=HOSTILE),
        value_of(objects.node("n", gpus=1, labels=labels)),
        value_of(objects.reservation("r", now - 60, now + 60, reason=HOSTILE)),
    ]
    views = ("gpus", "nodes/n", "gangs", "gangs/ml/train", "reservations", "report", f"queues?show={HOSTILE}")
    async with page_of_values(values) as (address, _):
        for view in (*views, f"report?since={HOSTILE}", f"gangs?q={HOSTILE}&queue={HOSTILE}"):
            await browser.open(address + view)
            await browser.shows("main", "<img src=x")
            assert await browser.texts("main img") == [], view


@pytest.mark.parametrize("dra", [False, True])
@pytest.mark.parametrize(
    ("query", "nodes"),
    [
        ("q=ML/train-7+rack-3", range(70, 80)),
        ("state=stranded", range(70, 80)),
        ("state=suspect", [92]),
        ("state=unhealthy&rack=rack-4", [95]),
        ("queue=default&by=kubernetes.io/hostname&rack=gpu-3", [3]),
        ("model=T4", []),
    ],
)
async def test_the_map_is_filtered(dra, query, nodes):
    async with page_of_values(large_cluster(100, dra=dra)) as (address, _):
        page = (await fetch(f"{address}gpus?{query}")).page
    assert re.findall(r'class="label">gpu-(\d+)<', page) == [str(index) for index in nodes]


async def test_withdrawn_and_divided_gpus_are_counted_as_the_inventory_counts_them():
    ailing = objects.node("ailing", gpus=8)
    ailing["status"]["allocatable"] = ailing["status"]["capacity"] | {objects.GPU: "5"}
    gpus = {"model": "H100", "count": 2, "mig": {"mode": "partitionable"}}
    fleet = fleet_objects(parse_fleet([{"version": 1, "pools": [{"name": "p", "nodes": 1, "gpus": gpus}]}]))
    values = [node := value_of(ailing), running_pod("p", "ailing", gpus=1), *map(manifests.value_of, fleet)]
    async with page_of_values(values) as (address, state):
        assert await states_of(address) == {"working": 1, "free": 6, "unhealthy": 3}
        state.update(node, healed := value_of(objects.node("ailing", gpus=8)))
        assert await states_of(address) == {"working": 1, "free": 9}
        state.update(healed, None)
        assert await states_of(address) == {"free": 2}


async def test_a_budget_is_carried_forward_and_a_match_keeps_its_parent(monkeypatch):
    now = 1_800_000_000.0
    monkeypatch.setattr(time, "time", lambda: now)
    count = {"countedAt": now - 7200, "gpus": 4, "spentSince": now - 86400, "spentGpuHours": 10}
    child = objects.queue("speech", parent="research", guaranteed={objects.GPU: 3}, budget={"gpuHours": 100})
    child["status"] = {"used": {objects.GPU: "4"}, "gpuTime": count, "running": 1}
    queues = [value_of(raw) for raw in (child, objects.queue("research"), objects.queue("product"))]
    async with page_of_values(queues) as (address, _):
        text = await text_of(address + "queues?show=borrowing")
    assert "research 0 0 nvidia.com/gpu 0 3 - speech in research 1 0 nvidia.com/gpu 1 borrowed 4 3 -" in text
    assert "until 2027-02-01 00:00 UTC 18 - 100" in text and "product" not in text


async def test_a_reservation_lies_on_each_of_its_days():
    raw = objects.reservation("move", 0, 1, queues=["speech"])
    raw["spec"] |= {"start": "2031-01-30T22:00:00Z", "end": "2031-02-02T00:00:00Z"}
    async with page_of_values([value_of(raw)]) as (address, _):
        text = await text_of(address + "reservations?month=2031-02")
        assert "29 30 move 22:00 to 24:00 31 move all day 1 Feb move all day 2 3" in text
        assert "move" not in await text_of(address + "reservations?month=2031-02&queue=vision")


async def test_the_report_is_priced_searched_and_downloaded():
    start = 1_700_000_000
    usage = {"allocatedGpuSeconds": 36000, "lostGpuSeconds": 9000, "countedAt": start + 3600}
    status = {"phase": "Succeeded", "admittedAt": start, "finishedAt": start + 3600, "usage": usage}
    first = recorded_group("first", status, created=start)
    async with page_of_values([first, replace(first, uid="2", name="second")]) as (address, _):
        query = f"?since={format_time(start - 60)}&until=2023-12&rate=2"
        assert "held 20.00 Cost 40.00 Of which 10.00 was wasted. Goodput 75.0%" in await text_of(
            f"{address}report{query}"
        )
        assert "held 10.00 Cost 20.00" in await text_of(f"{address}report{query}&q=second")
        assert "No gangs" in await text_of(address + "report")
        rows = (await fetch(f"{address}report.csv{query}")).page.splitlines()
        assert [row.split(",")[1] for row in rows] == ['"name"', '"first"', '"second"']


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("nowhere", 404, "no such page"),
        ("nodes/gone", 404, "No node named gone"),
        ("gangs/ml/gone", 404, "no gang ml/gone"),
        ("gangs?rows=-1", 200, "No gang matches"),
        ("reservations?month=0001-01", 200, "is not a month"),
        ("report?since=yesterday", 200, "is not a time"),
        ("report?rate=2,50", 200, "decimal point"),
        ("report.csv?rate=free", 200, "cannot be a price"),
    ],
)
async def test_a_wrong_address_is_explained(path, status, words):
    async with page_of_values([]) as (address, _):
        assert (await fetch(address + path)).status == status
        assert words in await text_of(address + path)
