"""Time each scenario for each system, in paired rounds, and print the tables of docs/performance.md.

Volcano takes part if VOLCANO_BIN names its scheduler and VOLCANO_SRC its source tree, and Kueue if KUEUE_BIN
names its manager and KUEUE_SRC its source tree. That manager also needs any tls.crt and tls.key in
/etc/kueue/metrics/certs.
"""

import argparse
import asyncio
import json
import sys

from benchmarks.speed.kueue import Kueue
from benchmarks.speed.scenarios import SCENARIOS
from benchmarks.speed.systems import Floor, Tutti
from benchmarks.speed.tables import tables
from benchmarks.speed.volcano import Volcano

SYSTEMS = {system.name: system for system in (Floor, Tutti, Volcano, Kueue) if system.is_available()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    arguments = parser.parse_args()
    for system in (Volcano, Kueue):
        if not system.is_available():
            print(f"*** NOT RUN: {system.name}. It needs {' and '.join(system.variables)}.")
    runs = {scenario: {name: [] for name in arguments.systems} for scenario in arguments.scenarios}
    for number in range(arguments.rounds):
        # Every other round goes backwards, so that a drift favours no system.
        order = arguments.systems[:: -1 if number % 2 else 1]
        for scenario in arguments.scenarios:
            for name in order:
                figures = asyncio.run(SCENARIOS[scenario](SYSTEMS[name]()))
                runs[scenario][name].append(figures)
                print(json.dumps({"scenario": scenario, "system": name, **figures}), file=sys.stderr)
    print(tables(runs))


main()
