"""How many tightly packed gangs each kind of search places. Every one of them fits.

python -m benchmarks.tight_gangs
"""

import math
import time

from tests.fit.tight_gangs import tight_gang
from tutti.fit.budget import DEFAULT_BUDGET
from tutti.fit.demand import Placed, Unknown

GANGS = 20
# The budget, and whether the solver may be called.
SEARCHES = {
    "one attempt": (DEFAULT_BUDGET, False),
    "the largest budget, without the solver": (128 * DEFAULT_BUDGET, False),
    "the first long search": (16 * DEFAULT_BUDGET, True),
}


def main():
    for tries in (1, 10):
        print(f"{GANGS} gangs, each node with the fullest of {tries} random load(s)")
        for name, (budget, is_long) in SEARCHES.items():
            placed, longest = 0, 0.0
            for seed in range(GANGS):
                bench, demand = tight_gang(seed, tries)
                if is_long:
                    bench.meter.longest_call = math.inf
                start = time.process_time()
                answer = bench.place(demand, budget)
                longest = max(longest, time.process_time() - start)
                assert isinstance(answer, Placed | Unknown), (seed, answer)
                placed += isinstance(answer, Placed)
            print(f"  {name:40}{placed:>3} placed, at most {longest:.2f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
