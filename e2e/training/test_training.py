"""A two-process PyTorch job with each callback, on a real control plane with the chart's roles."""

import asyncio
import json
import pickletools
import signal
import zipfile

import pytest

from e2e.training.ranks import Ranks
from tests.support.objects import gang_job, node, priority_class, queue, role_binding
from tests.support.waiting import eventually
from tutti.model import names

NOTICE_SECONDS = 3600
STALL_SECONDS = 20
START_SECONDS = 400

pytestmark = pytest.mark.timeout(3 * START_SECONDS)


@pytest.fixture(params=["lightning", "huggingface"])
async def ranks(cluster, request, tmp_path):
    account = {"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}
    settings = {
        "queue": "q",
        "preemptible": "true",
        "stall-timeout": f"{STALL_SECONDS}s",
        "on-stall": "Retry",
        "backoff": "1s",
    }
    await cluster.apply(
        role_binding("tutti-progress", account, namespace=cluster.namespace),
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


async def test_a_job_saves_on_notice_resumes_there_and_reports_a_failed_save(cluster, ranks):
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

    # The storage breaks: the next notice brings a report of the failure, and none of a checkpoint.
    ranks.checkpoints.rename(ranks.checkpoints.with_name("kept"))
    ranks.checkpoints.touch()
    await cluster.apply(urgent)

    async def reported():
        keys = {key for pod in await ranks.pods() for key in pod["metadata"]["annotations"]}
        return names.CHECKPOINT_FAILED_AT in keys and keys

    assert names.CHECKPOINTED_AT not in await eventually(reported)


async def test_a_job_with_a_frozen_rank_is_restarted(cluster, ranks):
    await has_trained(ranks, 1)
    await asyncio.sleep(1.5 * STALL_SECONDS)
    assert "stalledAt" not in await cluster.status("train")

    ranks.processes[1, 1].send_signal(signal.SIGSTOP)
    status = await cluster.until("train", attempt=2, retries=1, timeout=120)
    assert status["usage"]["stalledGpuSeconds"] >= 2 * STALL_SECONDS
    await has_trained(ranks, 2)
