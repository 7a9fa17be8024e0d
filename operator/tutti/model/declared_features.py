"""The features that a node must list in `status.declaredFeatures` to get a pod or a device."""

from tutti.model.raw import Json

RESTART_ALL = "RestartAllContainersOnContainerExits"
HOST_NETWORK_USERS = "UserNamespacesHostNetworkSupport"
BIND_MOUNT_OPTIONS = "VolumeBindMountOptions"
OPTIONAL_NODE_OPERATIONS = "DRAOptionalNodeOperations"
FEATURES = (OPTIONAL_NODE_OPERATIONS, RESTART_ALL, HOST_NETWORK_USERS, BIND_MOUNT_OPTIONS)


def required_features(spec: Json) -> list[str]:
    containers = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    rules = (rule for each in containers for rule in each.get("restartPolicyRules") or ())
    mounts = (mount for each in containers for mount in each.get("volumeMounts") or ())
    required = {
        RESTART_ALL: any(rule.get("action") == "RestartAllContainers" for rule in rules),
        HOST_NETWORK_USERS: spec.get("hostNetwork") and spec.get("hostUsers") is False,
        BIND_MOUNT_OPTIONS: any(mount.get("bindMountOptions") for mount in mounts),
    }
    return [feature for feature, is_required in required.items() if is_required]
