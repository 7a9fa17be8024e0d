"""The features that a node must list in `status.declaredFeatures` to get a pod."""

from tutti.model.raw import Json


def required_features(spec: Json) -> list[str]:
    containers = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    rules = (rule for each in containers for rule in each.get("restartPolicyRules") or ())
    mounts = (mount for each in containers for mount in each.get("volumeMounts") or ())
    required = {
        "RestartAllContainersOnContainerExits": any(r.get("action") == "RestartAllContainers" for r in rules),
        "UserNamespacesHostNetworkSupport": spec.get("hostNetwork") and spec.get("hostUsers") is False,
        "VolumeBindMountOptions": any(mount.get("bindMountOptions") for mount in mounts),
    }
    return [feature for feature, is_required in required.items() if is_required]
