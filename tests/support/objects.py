"""Small builders of raw Kubernetes objects. Namespaced ones get their namespace when they are applied."""

from tutti.model.raw import format_time

DRIVER = "gpu.nvidia.com"
GPU = "nvidia.com/gpu"
DRA = "resource.k8s.io/v1"
RBAC = "rbac.authorization.k8s.io/v1"
JOB_LABEL = "test/job"
"""Pods carry it, so that the recorder can tell whose they are."""


def manifest(api_version, kind, name, *, labels=None, annotations=None, namespace=None, **fields):
    optional = {"labels": labels, "annotations": annotations, "namespace": namespace}
    metadata = {"name": name} | {key: value for key, value in optional.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def node(name, *, gpus=0, cpu="64", memory="512Gi", pods=110, labels=None, taints=(), resources=None):
    """`gpus` are a device plugin's; for DRA add a `resource_slice`, or use `dra_nodes`."""
    amounts = {"cpu": cpu, "memory": memory, "pods": pods} | ({GPU: gpus} if gpus else {}) | (resources or {})
    amounts = {key: str(value) for key, value in amounts.items()}
    status = {
        "capacity": amounts,
        "allocatable": amounts,
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    return manifest("v1", "Node", name, labels=labels, spec={"taints": list(taints)}, status=status)


def device(name, *, memory="80Gi", attributes=None, **fields):
    """Attribute values may be plain (str, int, bool) or already typed, like {"version": "1.0.0"}."""
    kinds = {str: "string", int: "int", bool: "bool"}
    typed = {
        key: value if isinstance(value, dict) else {kinds[type(value)]: value}
        for key, value in {"type": "gpu", **(attributes or {})}.items()
    }
    return {"name": name, "attributes": typed, "capacity": {"memory": {"value": memory}}, **fields}


def resource_slice(node_name, devices, *, driver=DRIVER, **spec):
    """`devices` is a list, or a number of plain GPUs."""
    if isinstance(devices, int):
        devices = [
            device(f"gpu-{index}", attributes={"uuid": f"GPU-{node_name}-{index}"})
            for index in range(devices)
        ]
    pool = {"name": node_name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node_name, "pool": pool, "devices": devices, **spec}
    return manifest(DRA, "ResourceSlice", f"{node_name}-{driver}", spec=spec)


def _selectors(cel):
    return {"selectors": [{"cel": {"expression": cel}}]} if cel else {}


def device_class(name=DRIVER, *, cel=None, **spec):
    return manifest(DRA, "DeviceClass", name, spec=_selectors(cel or f'device.driver == "{name}"') | spec)


def request(name="gpu", *, count=1, device_class=DRIVER, cel=None, **fields):
    """`count` is a number or "All"."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"name": name, "exactly": {"deviceClassName": device_class, **amount, **_selectors(cel), **fields}}


def claim(name, *requests, **devices):
    """With no requests, one GPU. `devices` are further fields, such as `constraints` and `config`."""
    spec = {"devices": {"requests": list(requests or [request()]), **devices}}
    return manifest(DRA, "ResourceClaim", name, spec=spec)


def claim_template(name="gpu", *requests, **devices):
    return manifest(
        DRA, "ResourceClaimTemplate", name, spec={"spec": claim(name, *requests, **devices)["spec"]}
    )


def dra_nodes(count, gpus, *, prefix="node", **node_fields):
    """Nodes `node-0`... with `gpus` DRA GPUs each, their class, and the one-GPU claim template "gpu"."""
    names = [f"{prefix}-{index}" for index in range(count)]
    return [
        device_class(),
        claim_template(),
        *(node(name, **node_fields) for name in names),
        *(resource_slice(name, gpus) for name in names),
    ]


def pod_spec(*, template=None, claim=None, gpus=0, cpu=None, memory=None, **spec):
    """`template` or `claim` names the source of its DRA devices; `gpus` are a device plugin's."""
    requests = {key: str(value) for key, value in {"cpu": cpu, "memory": memory}.items() if value}
    resources = {"requests": requests, "limits": {GPU: str(gpus)} if gpus else {}}
    sources = {"resourceClaimTemplateName": template, "resourceClaimName": claim}
    entries = [(key, value) for key, value in sources.items() if value]
    claims = [
        {"name": name, key: value} for name, (key, value) in zip(("gpu", "shared"), entries, strict=False)
    ]
    if claims:
        resources["claims"] = [{"name": each["name"]} for each in claims]
        spec = {"resourceClaims": claims, **spec}
    container = {"name": "worker", "image": "trainer", "resources": resources}
    return {"restartPolicy": "Never", "containers": [container], **spec}


def pod(name, *, job=None, group=None, labels=None, annotations=None, namespace=None, **spec):
    """`group` makes it a member of a PodGroup. The recorder knows it as `job`, else `group`, else `name`."""
    labels = {
        JOB_LABEL: job or group or name,
        **({"tutti.dev/pod-group": group} if group else {}),
        **(labels or {}),
    }
    return manifest(
        "v1", "Pod", name, labels=labels, annotations=annotations, namespace=namespace, spec=pod_spec(**spec)
    )


def job(name, size, *, annotations=None, pod_annotations=None, namespace=None, job_spec=None, **spec):
    """A plain Indexed Job. Other keywords are `pod_spec`'s."""
    metadata = {"labels": {JOB_LABEL: name}, "annotations": pod_annotations or {}}
    whole = {
        "completionMode": "Indexed",
        "completions": size,
        "parallelism": size,
        "backoffLimit": 0,
        "template": {"metadata": metadata, "spec": pod_spec(**spec)},
        **(job_spec or {}),
    }
    return manifest("batch/v1", "Job", name, annotations=annotations, namespace=namespace, spec=whole)


def gang_job(name, size, settings=None, **more):
    """A Job that is a gang of all its pods. `settings` are `tutti.dev/` annotations without the prefix."""
    settings = {"min-member": "all", **(settings or {})}
    annotations = {f"tutti.dev/{key}": str(value) for key, value in settings.items()}
    return job(name, size, annotations=annotations, **more)


def pod_group(name, min_member, *, namespace=None, **spec):
    spec = {"minMember": min_member, **spec}
    return manifest("tutti.dev/v1alpha1", "PodGroup", name, namespace=namespace, spec=spec)


def queue(name, **spec):
    """Open to every namespace, unless `namespaceSelector` is given."""
    return manifest("tutti.dev/v1alpha1", "Queue", name, spec={"namespaceSelector": {}, **spec})


def reservation(name, start, end, node=None, **spec):
    """From and until so many seconds since 1970, on one node or else on all."""
    selector = {"kubernetes.io/hostname": node} if node else {}
    spec = {"nodeSelector": selector, "start": format_time(start), "end": format_time(end), **spec}
    return manifest("tutti.dev/v1alpha1", "Reservation", name, spec=spec)


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def priority_grant(name, expires, **spec):
    """Lifts the gang `urgent` in the queue `q` to 1000, unless `spec` says otherwise."""
    usual = {
        "queue": "q",
        "namespace": "default",
        "gangs": ["urgent"],
        "maxPriority": 1000,
        "reason": "a deadline",
    }
    spec = {key: value for key, value in (usual | spec).items() if value is not None}
    return manifest(
        "tutti.dev/v1alpha1", "PriorityGrant", name, spec={"expires": format_time(expires), **spec}
    )


def role_binding(role, subject, *, namespace=None):
    """Gives a ClusterRole to an RBAC subject, in one namespace or in all."""
    kind, reference = (
        "RoleBinding" if namespace else "ClusterRoleBinding",
        {"apiGroup": RBAC.partition("/")[0], "kind": "ClusterRole", "name": role},
    )
    name = f"{role}-{subject['name']}"
    return manifest(RBAC, kind, name, namespace=namespace, roleRef=reference, subjects=[subject])


def cluster_role(name, subject, rules, *, namespace=None):
    """A ClusterRole and its binding."""
    return [
        manifest(RBAC, "ClusterRole", name, rules=rules),
        role_binding(name, subject, namespace=namespace),
    ]
