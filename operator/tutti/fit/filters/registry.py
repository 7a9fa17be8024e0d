"""The one list of filters, which the search, the recheck, the funnel and the messages all follow."""

from tutti.fit.filters.attach_limits import AttachLimits
from tutti.fit.filters.base import Filter
from tutti.fit.filters.claim_affinity import ClaimAffinity
from tutti.fit.filters.cordon import Cordon
from tutti.fit.filters.csi_drivers import CsiDrivers
from tutti.fit.filters.declared_features import DeclaredFeatures
from tutti.fit.filters.dra_devices import DraDevices
from tutti.fit.filters.gpu_model import GpuModel
from tutti.fit.filters.host_ports import HostPorts
from tutti.fit.filters.local_volumes import LocalVolumes
from tutti.fit.filters.node_affinity import NodeAffinity
from tutti.fit.filters.node_health import InService
from tutti.fit.filters.node_selector import NodeLabels
from tutti.fit.filters.queue_pool import QueuePool
from tutti.fit.filters.resources import Resources
from tutti.fit.filters.storage_capacity import FreeStorage
from tutti.fit.filters.taints import Taints
from tutti.fit.filters.volume_affinity import VolumeAffinity

FILTERS: tuple[type[Filter], ...] = (
    QueuePool,
    NodeLabels,
    NodeAffinity,
    VolumeAffinity,
    ClaimAffinity,
    GpuModel,
    Cordon,
    Taints,
    InService,
    DeclaredFeatures,
    Resources,
    HostPorts,
    LocalVolumes,
    CsiDrivers,
    AttachLimits,
    FreeStorage,
    DraDevices,
)
"""A node is reported under the first filter that rules it out. Node filters run before counting filters.
DraDevices comes last because it costs most, and the others lower the number of pods that it must try."""
