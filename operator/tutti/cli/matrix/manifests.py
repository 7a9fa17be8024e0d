"""The Jobs and the claim template that the experiment submits."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tutti.model import names
from tutti.model.raw import Json, Resource
from tutti.model.resources import CLAIM_TEMPLATES

JOBS = Resource("batch/v1", "Job", "jobs")
MIN_DEVICES, MAX_DEVICES = 2, 64

DeviceId = tuple[str, str, str]
"""Driver, pool and name."""


@dataclass(frozen=True)
class Setup:
    namespace: str
    """An existing namespace with nothing else in it."""
    device_class: str
    devices: int
    """The job's size, and the most devices that the experiment ever holds."""
    image: str
    """An image whose default command runs until it is stopped, as any user."""
    patience: float = 60
    """Seconds to wait for any one step, image pulls included."""
    dwell: float = 1
    """Seconds for which an outcome is watched once it has come about."""


def claim_template(setup: Setup, name: str, selector: str | None = None) -> Json:
    exactly: Json = {"deviceClassName": setup.device_class}
    if selector:
        exactly["selectors"] = [{"cel": {"expression": selector}}]
    return {
        "apiVersion": CLAIM_TEMPLATES.api_version,
        "kind": CLAIM_TEMPLATES.kind,
        "metadata": {"namespace": setup.namespace, "name": name},
        "spec": {"spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}},
    }


def job(
    setup: Setup,
    name: str,
    size: int,
    template: str,
    *,
    gang: Mapping[str, str] | None = None,
    cpu: bool = False,
    pod_annotations: Mapping[str, str] | None = None,
) -> Json:
    """One device for each worker. `gang` holds Tutti's annotations, less the prefix; None is a plain Job."""
    resources: Json = {"claims": [{"name": "gpu"}]}
    if cpu:
        resources["requests"] = {"cpu": "100m", "memory": "32Mi"}
    # What the `restricted` Pod Security Standard asks for.
    security = {
        "runAsNonRoot": True,
        "runAsUser": 65535,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    pod = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}],
        "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}],
        "containers": [
            {"name": "worker", "image": setup.image, "resources": resources, "securityContext": security}
        ],
    }
    annotations = {names.PREFIX + key: value for key, value in (gang or {}).items()}
    return {
        "apiVersion": JOBS.api_version,
        "kind": JOBS.kind,
        "metadata": {"namespace": setup.namespace, "name": name, "annotations": annotations},
        "spec": {
            "completionMode": "Indexed",
            "completions": size,
            "parallelism": size,
            "backoffLimit": 0,
            # Gives the devices back even if this process is killed.
            "activeDeadlineSeconds": int(10 * (setup.patience + setup.dwell)),
            "template": {"metadata": {"annotations": dict(pod_annotations or {})}, "spec": pod},
        },
    }


def selector_of(chosen: Collection[DeviceId], slices: Sequence[Json]) -> str | None:
    """CEL that matches these devices and no others, or None if no attribute tells them from the rest."""
    drivers = {driver for driver, _, _ in chosen}
    attributes = {
        (spec["driver"], spec["pool"]["name"], device["name"]): _plain_attributes(device)
        for spec in (each["spec"] for each in slices)
        if spec["driver"] in drivers
        for device in spec.get("devices") or ()
    }
    if len(drivers) != 1 or not attributes.keys() >= set(chosen):
        return None
    (driver,) = drivers
    if len(attributes) == len(chosen):
        return f"device.driver == {json.dumps(driver)}"
    others = {pair for device, each in attributes.items() if device not in chosen for pair in each.items()}
    telling = Counter(
        pair[0] for device in chosen for pair in attributes[device].items() if pair not in others
    )
    usable = [name for name, count in telling.items() if count == len(chosen)]
    if not usable:
        return None
    name = "uuid" if "uuid" in usable else min(usable)
    domain, _, key = name.rpartition("/")
    table, key = f"device.attributes[{json.dumps(domain or driver)}]", json.dumps(key)
    values = ", ".join(
        sorted({json.dumps(attributes[device][name], ensure_ascii=False) for device in chosen})
    )
    return f"device.driver == {json.dumps(driver)} && {key} in {table} && {table}[{key}] in [{values}]"


def _plain_attributes(device: Json) -> dict[str, str | int]:
    return {
        name: typed[kind]
        for name, typed in (device.get("attributes") or {}).items()
        for kind in ("string", "int")
        if kind in typed
    }
