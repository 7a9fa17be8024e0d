"""Print the median of each figure over interleaved runs.

Kueue takes part if KUEUE_BIN names its manager and KUEUE_SRC its source tree. The manager also needs any
tls.crt and tls.key in /etc/kueue/metrics/certs.
"""

import argparse
import asyncio
import os
import statistics

from benchmarks.speed.scenarios import SCENARIOS
from benchmarks.speed.systems import Floor, GuardedTutti, Kueue, LeanKueue, Tutti

SYSTEMS = {system.name: system for system in (Floor, Tutti, GuardedTutti, Kueue, LeanKueue)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    available = [name for name in SYSTEMS if "kueue" not in name or "KUEUE_BIN" in os.environ]
    parser.add_argument("--systems", nargs="+", choices=available, default=available)
    arguments = parser.parse_args()
    for scenario in arguments.scenarios:
        runs = {name: [] for name in arguments.systems}
        for _ in range(arguments.runs):
            for name, figures in runs.items():
                figures.append(asyncio.run(SCENARIOS[scenario](SYSTEMS[name]())))
        _show(scenario, runs)


def _show(scenario, runs):
    print(f"\n{scenario:<20}" + "".join(f"{name + ' (range)':>26}" for name in runs))
    for figure in next(iter(runs.values()))[0]:
        samples = ([run[figure] for run in each] for each in runs.values())
        cells = (f"{statistics.median(each):.2f} ({min(each):.2f}-{max(each):.2f})" for each in samples)
        print(f"  {figure:<18}" + "".join(f"{cell:>26}" for cell in cells), flush=True)


main()
