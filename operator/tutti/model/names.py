"""The labels, annotations and other names that Tutti reads and writes on other objects."""

PREFIX = "tutti.dev/"
GATE = "tutti.dev/gang"
DEFAULT_QUEUE = "default"
DEFAULT_SCHEDULER = "default-scheduler"
HOSTNAME = "kubernetes.io/hostname"

# Labels that users write.
POD_GROUP = "tutti.dev/pod-group"
ROLE = "tutti.dev/role"
INDEX = "tutti.dev/index"
ADOPT = "tutti.dev/adopt"
QUEUE = "tutti.dev/queue"
GATE_GPU_PODS = "tutti.dev/gate-gpu-pods"

# A random token on an annotated workload, its pods and its PodGroup. Unlike the UID it exists while the
# workload is being admitted, so it can go into an immutable pod template.
WORKLOAD_ID = "tutti.dev/workload-id"

# On a pod that is its own workload, because its namespace has `GATE_GPU_PODS`.
GANG_OF_ONE = "tutti.dev/gang-of-one"

# The label with an order's ID, on what is made for that order. Those objects have PLACEHOLDER_FOR too.
ORDER = "tutti.dev/order"

# Annotations that users write. The rest of a workload's are listed in `annotations`.
MIN_MEMBER = "tutti.dev/min-member"
PROGRESS = "tutti.dev/progress"
CHECKPOINTED_AT = "tutti.dev/checkpointed-at"
CHECKPOINT_FAILED_AT = "tutti.dev/checkpoint-failed-at"
HEARTBEAT_AT = "tutti.dev/heartbeat-at"
NEXT_HEARTBEAT_WITHIN = "tutti.dev/next-heartbeat-within"

# Annotations that Tutti writes on pods.
PLACEMENT = "tutti.dev/placement"
NODE = "tutti.dev/node"
SPREAD = "tutti.dev/spread-constraints"
EVICT_AT = "tutti.dev/evict-at"
HEARTBEAT_SECONDS = "tutti.dev/heartbeat-seconds"

# ... on claims, beside PLACEMENT and POD_GROUP.
UNDONE = "tutti.dev/undone"
PLACEHOLDER_FOR = "tutti.dev/placeholder-for"

# ... on pods, for autoscalers: do not remove this pod's node; and, this pod uses a ProvisioningRequest.
KEEP_NODE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
CONSUMES_REQUEST = "autoscaling.x-k8s.io/consume-provisioning-request"
REQUEST_CLASS = "autoscaling.x-k8s.io/provisioning-class-name"

# ... on workloads.
STOPPED = "tutti.dev/stopped"
OUTCOME = "tutti.dev/outcome"

# ... on PodGroups, by `tutti cancel`, `tutti retry` and `tutti approve`.
CANCEL_REQUEST = "tutti.dev/cancel"
RETRY_REQUEST = "tutti.dev/retry"
APPROVAL = "tutti.dev/approve"
APPROVED_BY = "tutti.dev/approved-by"

# ... on PriorityGrants.
GRANTED_BY = "tutti.dev/granted-by"

# ... on workloads and hand-written PodGroups. Under `PREFIX`, release 0.1 would take it for a setting.
SUBMITTED_BY = "audit.tutti.dev/submitted-by"

CLAIM_FINALIZER = "resource.kubernetes.io/delete-protection"
JOB_TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"
DEVICE_CLASS_SUFFIX = ".deviceclass.resource.k8s.io/devices"
