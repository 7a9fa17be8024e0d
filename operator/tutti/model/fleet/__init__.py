"""Fleet files: a short description of simulated nodes, and the Kubernetes objects that it stands for."""

from tutti.model.fleet.objects import fleet_objects
from tutti.model.fleet.spec import Fleet, FleetError, parse_fleet

__all__ = ["Fleet", "FleetError", "fleet_objects", "parse_fleet"]
