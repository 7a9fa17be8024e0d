"""Can these pods run together? Tutti's model of kube-scheduler, for a whole gang. No I/O and no clock.

`simulator.Simulator` is the entry point. `update` feeds it the cluster's objects, and `place` answers a
`demand.Demand` with Placed, NoFit (proven), Invalid or Unknown. A question goes through these steps:

1. `filters.classify` groups the pods into classes that every filter treats alike.
2. `filters.node_fit` counts, for each class, how many of its pods each node could take.
3. `search` chooses nodes for the gang, and `devices` the DRA devices on them, within a `budget` of steps.
4. If nothing fits, `reports.no_fit` finds the cause and words it.

Each subpackage imports only those before it: demand and budget, `devices`, `cache` (what is in the cluster),
`scoring` (which nodes are best left free), `filters`, `search`, `reports`, `settings` (objects other than
pods and claims), `placer` (the steps above) and `long_searches` (those that leave the caller's loop),
simulator.

`placer` and `reports.pools` keep three things besides the caches that `cache` and `filters` describe:

- The last demand's classes, since choosing victims asks about the same pods many times. Any change to an
  object other than a pod drops them, and so does `assume`.
- Refusals, by the gang's classes and the rest of its demand, until anything changes.
- Each queue pool's nodes and totals, until a node, a ResourceSlice or a DeviceClass changes.

kube-scheduler filters and scores nodes for one pod at a time. Here a filter answers for a whole class, with a
count, and scores only order the search's first try. To add a filter, see `filters`.
"""
