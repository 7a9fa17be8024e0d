"""Manifests of a CSI driver, its class and its volumes."""

from tests.fit.bench import HOST
from tests.support import objects as make

CSI, STORAGE = "lvm.example.com", "storage.k8s.io/v1"


def driver(*, capacity=True, **more):
    return make.manifest(STORAGE, "CSIDriver", CSI, spec={"storageCapacity": capacity, **more})


def storage_class(mode="WaitForFirstConsumer", **more):
    return make.manifest(STORAGE, "StorageClass", "scratch", provisioner=CSI, volumeBindingMode=mode, **more)


def segment(value, capacity, key=HOST, **more):
    fields = {"storageClassName": "scratch", "nodeTopology": {"matchLabels": {key: value}}}
    return make.manifest(STORAGE, "CSIStorageCapacity", value, capacity=capacity, **fields | more)


def attach_limit(node, count):
    drivers = [{"name": CSI, "nodeID": node, "allocatable": {"count": count}}]
    return make.manifest(STORAGE, "CSINode", node, spec={"drivers": drivers})


def claim_spec(size, class_name="scratch"):
    requests = {"requests": {"storage": size}}
    return {"storageClassName": class_name, "accessModes": ["ReadWriteOnce"], "resources": requests}


def claim(name, size="100Gi"):
    return make.manifest("v1", "PersistentVolumeClaim", name, spec=claim_spec(size))


def bound(name, size="100Gi"):
    """A claim and the volume that it is bound to."""
    spec = {
        "storageClassName": "scratch",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "csi": {"driver": CSI, "volumeHandle": name},
    }
    done = {"pv.kubernetes.io/bind-completed": "yes"}
    wanted = claim_spec(size) | {"volumeName": name}
    return (
        make.manifest("v1", "PersistentVolume", name, spec=spec),
        make.manifest("v1", "PersistentVolumeClaim", name, annotations=done, spec=wanted),
    )


def mounts(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def ephemeral(size="100Gi", class_name="scratch"):
    return [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(size, class_name)}}}]
