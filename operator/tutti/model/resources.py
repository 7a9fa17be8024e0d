"""The Kubernetes kinds that Tutti reads and writes. Workload kinds are named by their adapters."""

from tutti.model.raw import Resource

PODS = Resource("v1", "Pod", "pods")
POD_TEMPLATES = Resource("v1", "PodTemplate", "podtemplates")
NODES = Resource("v1", "Node", "nodes", namespaced=False)
NAMESPACES = Resource("v1", "Namespace", "namespaces", namespaced=False)
EVENTS = Resource("v1", "Event", "events")
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps")
SECRETS = Resource("v1", "Secret", "secrets")
LIMIT_RANGES = Resource("v1", "LimitRange", "limitranges")
RESOURCE_QUOTAS = Resource("v1", "ResourceQuota", "resourcequotas")
RUNTIME_CLASSES = Resource("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)
VOLUME_CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes", namespaced=False)
STORAGE_CLASSES = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
CSI_DRIVERS = Resource("storage.k8s.io/v1", "CSIDriver", "csidrivers", namespaced=False)
CSI_NODES = Resource("storage.k8s.io/v1", "CSINode", "csinodes", namespaced=False)
STORAGE_CAPACITIES = Resource("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities")
PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
DISRUPTION_BUDGETS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases")
PROVISIONING_REQUESTS = Resource("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "provisioningrequests")
CRDS = Resource(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False
)

_ADMISSION = "admissionregistration.k8s.io/v1"
MUTATING_WEBHOOKS = Resource(
    _ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", namespaced=False
)
VALIDATING_WEBHOOKS = Resource(
    _ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", namespaced=False
)

_DRA = "resource.k8s.io/v1"
CLAIMS = Resource(_DRA, "ResourceClaim", "resourceclaims")
CLAIM_TEMPLATES = Resource(_DRA, "ResourceClaimTemplate", "resourceclaimtemplates")
SLICES = Resource(_DRA, "ResourceSlice", "resourceslices", namespaced=False)
DEVICE_CLASSES = Resource(_DRA, "DeviceClass", "deviceclasses", namespaced=False)
TAINT_RULE_VERSIONS = tuple(
    Resource(f"resource.k8s.io/{version}", "DeviceTaintRule", "devicetaintrules", namespaced=False)
    for version in ("v1", "v1beta2", "v1alpha3")
)

POD_GROUPS = Resource("tutti.dev/v1alpha1", "PodGroup", "podgroups")
QUEUES = Resource("tutti.dev/v1alpha1", "Queue", "queues", namespaced=False)
RESERVATIONS = Resource("tutti.dev/v1alpha1", "Reservation", "reservations", namespaced=False)
NODE_HEALTHS = Resource("tutti.dev/v1alpha1", "NodeHealth", "nodehealths", namespaced=False)
PRIORITY_GRANTS = Resource("tutti.dev/v1alpha1", "PriorityGrant", "prioritygrants", namespaced=False)
HISTORY_BATCHES = Resource("tutti.dev/v1alpha1", "HistoryBatch", "historybatches", namespaced=False)
HISTORY_QUERIES = Resource("tutti.dev/v1alpha1", "HistoryQuery", "historyqueries")
