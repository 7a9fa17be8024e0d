"""The solver that a long search calls for packings that its own search leaves open."""

import math
from collections import Counter

from tests.fit import oracle
from tests.fit.bench import Bench
from tests.fit.search.test_against_exhaustive_search import BUDGET, CASES, assert_sound
from tests.fit.tight_gangs import tight_gang
from tutti.fit.budget import DEFAULT_BUDGET, OutOfBudget
from tutti.fit.demand import NoFit, Placed, Unknown
from tutti.fit.search import packing, strategy
from tutti.runtime.search_worker import SearchWorker


async def test_a_tight_gang_is_placed_by_its_first_long_search_in_the_workers_process():
    bench, demand = tight_gang(0)
    bench.long_searches.offered = 16 * DEFAULT_BUDGET
    assert isinstance(bench.place(demand, 16 * DEFAULT_BUDGET), Unknown)
    await SearchWorker().run(
        bench.long_searches.to_send(), lambda e: bench.end_long_search(e.search, e.findings)
    )
    assert len(bench.place(demand).assignments) == len(demand.pods)


def test_the_solver_is_exact(monkeypatch):
    """With the greedy try and the packing search out of the way, it has to decide the small cases."""
    outcomes, choose_loads = Counter(), packing.choose_loads

    def give_up(_):
        raise OutOfBudget

    def counted(*arguments):
        loads = choose_loads(*arguments)
        outcomes[loads is None] += 1
        return loads

    monkeypatch.setattr(strategy.Search, "_greedy", lambda *_: None)
    monkeypatch.setattr(packing._Packing, "run", give_up)
    monkeypatch.setattr(packing, "choose_loads", counted)
    for seed in range(CASES // 2):
        case = oracle.generate(seed)
        if oracle.is_vague(case) or case.together:
            continue
        objects, members = oracle.manifests(case)
        bench = Bench(*objects)
        bench.meter.longest_call = math.inf
        answer = bench.place(oracle.demand(case, members), BUDGET)
        assert isinstance(answer, Placed if oracle.solvable(case) else NoFit), (seed, answer)
        if isinstance(answer, Placed):
            assert_sound(case, answer.assignments)
    assert min(outcomes[True], outcomes[False]) > CASES // 200
