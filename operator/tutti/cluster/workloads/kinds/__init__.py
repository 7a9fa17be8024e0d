"""One file for each workload kind. Its `ADAPTER` is found by `catalog`; nothing else needs to name it."""
