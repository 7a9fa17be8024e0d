"""Fleet files: a short description of simulated nodes, and the Kubernetes objects that it stands for.

The sandbox applies those objects to its API server, and `tutti fit --fleet` reads them with no cluster at
all. They stand in for what kubelets, device plugins and DRA drivers would publish.

1. `spec` validates the file, which is a `version` and a list of pools of identical nodes. A fleet past the
   limits on pools, nodes or devices is refused before any object is made. A `FleetError` names the field.
2. `hardware` knows the GPU models, and the places on a GPU that each MIG profile can take.
3. `objects` expands the pools into DeviceClasses, ResourceClaimTemplates, Nodes and ResourceSlices. GPUs of
   a device plugin become allocatable resources of the node, and those of a DRA driver become devices. The
   MIG partitions of a partitionable GPU draw on one counter set.

The same file always gives the same objects, UUIDs included. Nothing is cached.

A new field goes in `spec`, with a default so that saved files keep their meaning, and takes effect in
`objects`. A change that saved files cannot follow needs a new `version`. A new GPU model goes in `hardware`.
"""

from tutti.model.fleet.objects import fleet_objects
from tutti.model.fleet.spec import Fleet, FleetError, parse_fleet

__all__ = ["Fleet", "FleetError", "fleet_objects", "parse_fleet"]
