"""What the scenario puts in the cluster."""

from e2e.shell import TEST_IMAGE
from tests.support.objects import claim_template, cluster_role, device_class, gang_job, manifest, request

NAMESPACE = "default"
DRIVER, DEVICES = "test.tutti.dev", 4
CONFIG = {"mode": "from-the-class"}


def driver():
    sockets = "/var/lib/kubelet/plugins_registry"
    container = {
        "name": "driver",
        "image": TEST_IMAGE,
        "args": ["driver.py", DRIVER, str(DEVICES)],
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "volumeMounts": [{"name": "sockets", "mountPath": sockets}],
    }
    pod = {
        "serviceAccountName": "driver",
        "containers": [container],
        "volumes": [{"name": "sockets", "hostPath": {"path": sockets}}],
    }
    labels = {"app": "driver"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return [
        manifest("v1", "ServiceAccount", "driver"),
        *_grant(
            "driver", "resource.k8s.io", ["resourceslices", "resourceclaims"], ["get", "create", "patch"]
        ),
        *_grant("default", "", ["pods"], ["list"]),
        manifest("apps/v1", "DaemonSet", "driver", spec=spec),
        device_class(DRIVER, config=[{"opaque": {"driver": DRIVER, "parameters": CONFIG}}]),
        claim_template("gpu", request(device_class=DRIVER)),
    ]


def training(name, size, seconds, stuck_rank=None, **settings):
    """A Job with one device a rank, whose pods count as members once they have met."""
    settings = {"membership": "Reported", **{key.replace("_", "-"): value for key, value in settings.items()}}
    job = gang_job(name, size, settings, template="gpu", terminationGracePeriodSeconds=2)
    pod = job["spec"]["template"]["spec"]
    pod["containers"][0] |= {"image": TEST_IMAGE, "args": ["worker.py", name, str(size), str(seconds)]}
    if stuck_rank is not None:
        hang = f'[ "$JOB_COMPLETION_INDEX" != {stuck_rank} ] || sleep 3600'
        pod["initContainers"] = [{"name": "prepare", "image": TEST_IMAGE, "command": ["sh", "-c", hang]}]
    return job


def _grant(account, group, resources, verbs):
    subject = {"kind": "ServiceAccount", "name": account, "namespace": NAMESPACE}
    return cluster_role(
        f"e2e-{account}", subject, [{"apiGroups": [group], "resources": resources, "verbs": verbs}]
    )
