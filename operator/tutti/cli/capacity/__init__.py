"""The commands that simulate: `fit`, `inventory`, and the analysis in `explain`.

1. `snapshot` lists the cluster once, with the user's own rights, into the `World` that the operator's
   scheduler works on. `--fleet` builds that world from a fleet file.
2. `manifests` reads a user's file into the values that the cluster would hold once it was applied, through
   the operator's own workload adapters. `validation` stands in for the API server's checks.
3. `fit` adds those gangs to the world and runs the scheduler; `advice` renders why a gang would wait, and
   `inventory` counts the devices.

The world is a private copy that lives for one command, so nothing is written and nothing needs invalidating.
The counterparts are `kubectl apply --dry-run` and the cluster autoscaler's scheduling simulation.
"""
