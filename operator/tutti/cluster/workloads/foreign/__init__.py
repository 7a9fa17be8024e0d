"""One file for each other scheduler's PodGroup API. Its `ADAPTER` is found by `catalog`."""
