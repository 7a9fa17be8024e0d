"""The runs' figures as Markdown tables: medians, and ratios within a round with their range."""

import statistics

from benchmarks import markdown

TIMES = {
    "seconds": "",
    "first_to_last": ", first member to last",
    "submission": ", submission",
    "handover": ", handover",
    "ordinary_wait": ", an ordinary pod's wait",
}
COSTS = {
    "writes": "API writes",
    "reads": "API reads",
    "webhook_calls": "webhook calls",
    "cpu_ms": "CPU ms in all",
    "api_server_cpu_ms": "of the API server and etcd",
    "own_cpu_ms": "of the system itself",
}
PEERS = ("Volcano", "Kueue")


def tables(runs):
    """`runs` has, by scenario and system, the figures of each round."""
    systems = list(next(iter(runs.values())))
    peers = [name for name in PEERS if name in systems]
    baselines = {"the faster peer": peers, "the floor": [name for name in systems if name == "Floor"]}
    baselines = {title: names for title, names in baselines.items() if names and "Tutti" in systems}
    times = [["", *systems, *(f"Tutti over {title}" for title in baselines)]]
    costs = [["For each pod", *systems]]
    for scenario, by_system in runs.items():
        for figure, title in TIMES.items():
            if samples := _samples(by_system, figure):
                medians = [f"{statistics.median(each):.2f} s" for each in samples.values()]
                ratios = [_ratio(samples, names) for names in baselines.values()]
                times.append([f"`{scenario}`{title}", *medians, *ratios])
        for figure, title in COSTS.items():
            if samples := _samples(by_system, figure):
                medians = [f"{statistics.median(each):.1f}" for each in samples.values()]
                costs.append([f"`{scenario}`, {title}", *medians])
    return "\n\n".join(markdown.table(rows) for rows in (times, costs) if rows[1:])


def _samples(by_system, figure):
    if all(figure in rounds[0] for rounds in by_system.values()):
        return {name: [run[figure] for run in rounds] for name, rounds in by_system.items()}
    return {}


def _ratio(samples, names):
    """Tutti over whichever of these systems has the lowest median, round by round."""
    baseline = min((samples[name] for name in names), key=statistics.median)
    ratios = [ours / theirs for ours, theirs in zip(samples["Tutti"], baseline, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
