"""Which nodes gangs use last, and which not at all. Kubernetes has no counterpart: it knows only taints.

`monitor.NodeMonitor` follows the cluster and keeps one NodeHealth for each node that has anything against it:

- A *fault* is what other software reports now: a condition, a label, or an unhealthy device in a member's
  status. It makes the node Faulty, and no gang is placed there. If too many nodes have one, the reports are
  more likely wrong than the nodes, which are then only Suspect.
- A *strike* is a gang's failure there, which `lifecycle.node_failures` records in that gang's status, or the
  end of a fault. Strikes fade (`strikes`), and enough of them make the node Suspect, so that it is used last.
  They never make it Faulty, as any tenant can make jobs fail.
- Announced maintenance makes the node Suspect, and takes it out of service once notice has to be given.

The monitor's records are the truth for one leader's term, and reach the World in the pass that changes them.
They are stored beside that, and a new leader begins with the stored ones. So do commands, which thus need
none of the operator's settings. History is no place for them: it is written late, and cannot be cleared.

`index.NodeIndex` is the World's side. It marks each Node by its NodeHealth before the simulator gets it, and
tells the lifecycle about faults and drains.
"""
