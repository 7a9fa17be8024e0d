"""Volcano's scheduler with its chart's configuration. Its controllers and webhooks do not run."""

import os
from pathlib import Path

import yaml

from benchmarks.speed.systems import Floor
from tests.support.objects import job, manifest
from tests.support.waiting import eventually
from tutti.sandbox.processes import loopback_environment

API = "scheduling.volcano.sh/v1beta1"


class Volcano(Floor):
    name, variables = "Volcano", ("VOLCANO_BIN", "VOLCANO_SRC")

    def __init__(self):
        self._source = Path(os.environ["VOLCANO_SRC"])

    def crds(self):
        paths = self._source.glob("config/crd/volcano/bases/*.yaml")
        return [yaml.load(path.read_text(), yaml.CSafeLoader) for path in paths]

    async def start(self, sandbox, gpus, dra):
        await sandbox.apply(manifest(API, "Queue", "fleet", spec={"weight": 1}))
        queues = await sandbox.resource(API, "Queue")
        # Its controller would open the queue.
        await sandbox.client.patch(queues.path(None, "fleet", "status"), {"status": {"state": "Open"}})
        self.program = sandbox.workspace.spawn(
            "volcano",
            os.environ["VOLCANO_BIN"],
            f"--kubeconfig={sandbox.kubeconfig}",
            f"--scheduler-conf={self._source}/installer/helm/chart/volcano/config/volcano-scheduler.conf",
            "--leader-elect=false",
            "--cache-dumper=false",
            env=loopback_environment(DEBUG_SOCKET_DIR=str(sandbox.workspace.folder)),
        )
        # Its health check answers before it has read the cluster. A status on a PodGroup shows a cycle.
        (probe,) = await sandbox.apply(_pod_group("probe", 1))
        path = (await sandbox.resource(API, "PodGroup")).path("default", "probe")

        async def has_cycled():
            return (await sandbox.client.get(path))["metadata"] != probe["metadata"]

        await eventually(has_cycled, timeout=120)
        await sandbox.client.delete(path)

    def manifests(self, name, size, **pod_spec):
        membership = {"scheduling.k8s.io/group-name": name}
        made = job(name, size, pod_annotations=membership, schedulerName="volcano", **pod_spec)
        return [_pod_group(name, size), made]


def _pod_group(name, size):
    return manifest(API, "PodGroup", name, spec={"minMember": size, "queue": "fleet"})
