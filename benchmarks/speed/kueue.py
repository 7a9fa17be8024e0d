"""Kueue for Jobs only, without the webhooks that it puts on every pod by default."""

import base64
import json
import os
from pathlib import Path

import yaml

from benchmarks.speed.systems import Floor
from tests.support.objects import DRIVER, GPU, job, manifest
from tests.support.waiting import eventually
from tutti.sandbox.plane import answers
from tutti.sandbox.processes import free_ports, loopback_environment


class Kueue(Floor):
    """One quota as large as the fleet, with node-level placement for plugin GPUs; it has none for DRA."""

    name, variables = "Kueue", ("KUEUE_BIN", "KUEUE_SRC")

    def __init__(self):
        self._components = Path(os.environ["KUEUE_SRC"], "config/components")

    def crds(self):
        return [yaml.safe_load(path.read_text()) for path in self._components.glob("crd/bases/*.yaml")]

    async def start(self, sandbox, gpus, dra):
        folder, (webhook_port, health_port) = sandbox.workspace.folder, free_ports(2)
        configuration = _configuration(folder, webhook_port, health_port)
        (folder / "kueue.json").write_text(json.dumps(configuration))
        environment = loopback_environment(KUBECONFIG=str(sandbox.kubeconfig))
        command = [os.environ["KUEUE_BIN"], "--config=kueue.json", "--zap-log-level=error"]
        self.program = sandbox.workspace.spawn("kueue", *command, env=environment)
        await self.program.wait_until(lambda: answers(f"http://127.0.0.1:{health_port}/readyz"))
        await sandbox.apply(*self._webhooks(webhook_port, sandbox.plane.authority.certificate))
        *_, local = await sandbox.apply(*_queues(gpus, dra))
        path = (await sandbox.resource(local["apiVersion"], local["kind"])).path("default", "fleet")

        async def is_active():
            conditions = (await sandbox.client.get(path)).get("status", {}).get("conditions", ())
            return any((each["type"], each["status"]) == ("Active", "True") for each in conditions)

        await eventually(is_active)

    def manifests(self, name, size, **pod_spec):
        made = job(name, size, **pod_spec)
        made["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "fleet"}
        return [made]

    def _webhooks(self, port, authority):
        groups = {"kueue.x-k8s.io", "batch"}
        for configuration in yaml.safe_load_all((self._components / "webhook/manifests.yaml").read_text()):
            served = [
                hook for hook in configuration["webhooks"] if groups & set(hook["rules"][0]["apiGroups"])
            ]
            for hook in served:
                url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
                hook["clientConfig"] = {"url": url, "caBundle": base64.b64encode(authority).decode()}
            yield configuration | {"webhooks": served}


def _configuration(certificates, webhook_port, health_port):
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": "kube-system",
        "integrations": {"frameworks": ["batch/job"]},
        "resources": {"deviceClassMappings": [{"name": "example.com/gpu", "deviceClassNames": [DRIVER]}]},
        # Limits that never bind.
        "clientConnection": {"qps": 1000, "burst": 2000},
        "controller": {"groupKindConcurrency": {"Job.batch": 5, "Workload.kueue.x-k8s.io": 10}},
        # Nothing listens beyond loopback.
        "webhook": {"host": "127.0.0.1", "port": webhook_port, "certDir": str(certificates)},
        "health": {"healthProbeBindAddress": f"127.0.0.1:{health_port}"},
        "metrics": {"bindAddress": "0"},
        "featureGates": {"VisibilityOnDemand": False},
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
    }


def _queues(gpus, dra):
    def kueue(kind, **spec):
        return manifest("kueue.x-k8s.io/v1beta2", kind, "fleet", spec=spec)

    quota = {"cpu": "1M", "example.com/gpu" if dra else GPU: str(gpus)}
    flavor = {"name": "fleet", "resources": [{"name": key, "nominalQuota": n} for key, n in quota.items()]}
    group = {"coveredResources": list(quota), "flavors": [flavor]}
    return [
        kueue("Topology", levels=[{"nodeLabel": "kubernetes.io/hostname"}]),
        kueue("ResourceFlavor", **({} if dra else {"nodeLabels": {"pool": "gpu"}, "topologyName": "fleet"})),
        kueue("ClusterQueue", namespaceSelector={}, resourceGroups=[group]),
        kueue("LocalQueue", clusterQueue="fleet"),
    ]
