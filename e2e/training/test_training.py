"""A two-process PyTorch job with each callback, on a real control plane with the chart's roles."""

import asyncio
import json
import pickletools
import signal
import zipfile

import pytest

from e2e.training.ranks import Ranks
from tests.conftest import cluster, pytest_runtest_makereport, stage  # noqa: F401
from tests.support.objects import gang_job, manifest, node, priority_class, queue
from tests.support.waiting import eventually
from tutti.model import names

RBAC = "rbac.authorization.k8s.io"
NOTICE_SECONDS = 3600
START_SECONDS = 400


@pytest.fixture(params=["lightning", "huggingface"])
async def ranks(cluster, request, tmp_path):  # noqa: F811
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "tutti-progress"}
    account = {"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}
    settings = {
        "queue": "q",
        "preemptible": "true",
        "stall-timeout": "20s",
        "on-stall": "Retry",
        "backoff": "1s",
    }
    await cluster.apply(
        manifest(f"{RBAC}/v1", "RoleBinding", "progress", roleRef=role, subjects=[account]),
        *(node(name, gpus=1) for name in "ab"),
        queue("q", noticeSeconds=NOTICE_SECONDS),
        priority_class("urgent", 100),
        gang_job("train", 2, settings, gpus=1),
    )
    ranks = Ranks(cluster, "train", request.param, tmp_path)
    running = asyncio.create_task(ranks.run())
    yield ranks
    running.cancel()
    await asyncio.wait([running])
    for key in ranks.processes:
        print(f"--- attempt and rank {key}\n{ranks.log(*key).read_text()[-2000:]}")


async def has_trained(ranks, attempt):
    def trains_or_died():
        died = any(process.poll() for key, process in ranks.processes.items() if key[0] == attempt)
        return died or len(ranks.steps(attempt)) > 30

    await eventually(trains_or_died, f"attempt {attempt} trains", timeout=START_SECONDS)
    assert len(ranks.steps(attempt)) > 30


def saved_step(ranks):
    """Read from the checkpoint itself: Lightning's is a pickle in a ZIP file."""
    (path,) = ranks.checkpoints.iterdir()
    if path.is_dir():
        return json.loads((path / "trainer_state.json").read_text())["global_step"]
    with zipfile.ZipFile(path) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("data.pkl"))
        values = [value for _, value, _ in pickletools.genops(archive.read(name))]
    return values[values.index("global_step") + 2]


@pytest.mark.timeout(4 * START_SECONDS)
async def test_a_job_saves_on_notice_resumes_there_and_is_restarted_when_a_rank_freezes(cluster, ranks):  # noqa: F811
    urgent = gang_job("urgent", 2, {"queue": "q", "priority-class": "urgent"}, gpus=1)
    await has_trained(ranks, 1)
    assert not list(ranks.checkpoints.glob("*"))

    # Only the checkpoint can end so long a notice within the test.
    await cluster.apply(urgent)
    await cluster.until("urgent", phase="Running")
    step = saved_step(ranks)
    assert 30 <= step <= ranks.steps(1)[-1]
    assert (await cluster.status("train"))["evictionCheckpoint"]["saved"]

    await cluster.delete(urgent)
    await has_trained(ranks, 2)
    assert ranks.steps(2, 0)[0] == ranks.steps(2, 1)[0] == step + 1
    assert not (await cluster.status("train")).get("retries")

    ranks.processes[2, 1].send_signal(signal.SIGSTOP)
    status = await cluster.until("train", attempt=3, retries=1, timeout=120)
    assert status["usage"]["stalledGpuSeconds"] >= 2 * 20
    await has_trained(ranks, 3)
    assert ranks.steps(3)[0] == step + 1

    # The storage breaks: the next notice brings a report of the failure, and none of a checkpoint.
    ranks.checkpoints.rename(ranks.checkpoints.with_name("kept"))
    ranks.checkpoints.touch()
    await cluster.apply(urgent)

    async def reported():
        keys = {key for pod in await ranks.pods() for key in pod["metadata"]["annotations"]}
        return names.CHECKPOINT_FAILED_AT in keys and keys

    assert names.CHECKPOINTED_AT not in await eventually(reported)
