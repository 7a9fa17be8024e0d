"""The CPU time in which `tutti ui` draws the map of 5,000 nodes, from model values. Needs Chromium."""

import asyncio
import time

from tests.support.browser import chromium
from tests.support.ui import large_cluster, page_of_values
from tutti.runtime.interpreter import tune_interpreter

NODES = 5000
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


async def measure(dra: bool) -> None:
    async with chromium() as browser, page_of_values(large_cluster(NODES, dra=dra)) as (address, _):
        tune_interpreter()
        await browser.open(address + "icon.svg")
        await browser.send("Performance.enable", timeDomain="threadTicks")
        began, wall = time.process_time(), time.monotonic()
        await browser.open(address + "gpus")
        await browser.run(PAINTED)
        server, wall = time.process_time() - began, time.monotonic() - wall
        metrics = {
            each["name"]: each["value"] for each in (await browser.send("Performance.getMetrics"))["metrics"]
        }
        cells = await browser.run("document.querySelectorAll('#map i').length")
    source, drawing = "DRA" if dra else "device plugin", metrics["TaskDuration"]
    print(
        f"{source}, {cells} GPUs: server {server:.2f} s of CPU, browser {drawing:.2f} s, elapsed {wall:.2f} s"
    )


if __name__ == "__main__":
    for dra in (False, True):
        asyncio.run(measure(dra))
