"""The administrator's guide, from a cluster that has never seen Tutti."""

from tests.support.cluster import ROOT, Cluster
from tests.support.guides import follow
from tests.support.objects import job, manifest
from tests.support.release import Release
from tests.support.workloads import open_crd
from tutti.cluster.files import read_documents
from tutti.model.fleet import parse_fleet
from tutti.model.resources import Resource
from tutti.sandbox.autoscaler import REQUEST_CRD, autoscaling
from tutti.sandbox.core import Sandbox

VOLCANO = "scheduling.volcano.sh/v1beta1"
VOLCANO_KINDS = (
    Resource(VOLCANO, "PodGroup", "podgroups"),
    Resource(VOLCANO, "Queue", "queues", namespaced=False),
)


async def test_the_first_week_is_true(monkeypatch):
    monkeypatch.chdir(ROOT)
    fleet = parse_fleet(read_documents(ROOT / "examples/first-week/fleet.yaml"))
    short = {"tutti.dev/grace-period": "1s"}
    stranded = job(
        "pretrain", 3, annotations=short, namespace="vision", gpus=8, nodeSelector={"model": "h100"}
    )
    async with (
        Sandbox(None, [REQUEST_CRD, *map(open_crd, VOLCANO_KINDS)]) as sandbox,
        autoscaling(sandbox, fleet),
        Release.open(sandbox) as release,
    ):
        await sandbox.add_fleet(fleet)
        await sandbox.apply(
            manifest("v1", "Namespace", "vision"),
            manifest("v1", "ServiceAccount", "default", namespace="vision"),
            manifest(VOLCANO, "Queue", "training"),
            stranded,
        )
        cluster = Cluster(sandbox, operator=None)
        cluster.namespace, cluster.kubeconfig = "default", sandbox.kubeconfig
        assert await follow(cluster, "first-week.md", release) > 30
