"""The control plane: identities, options, restarts, and what is left when it ends."""

import asyncio
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import objects as make
from tests.support.waiting import eventually
from tutti.cluster.client import ApiError, Client
from tutti.model.resources import PODS
from tutti.sandbox import binaries, processes
from tutti.sandbox.errors import SandboxError
from tutti.sandbox.plane import Options

RBAC = "rbac.authorization.k8s.io/v1"
OWNER = """
import signal, sys, time
from tutti.sandbox.processes import Workspace
workspace = Workspace()
running, frozen = (workspace.spawn(name, "sleep", "600").process for name in "ab")
frozen.send_signal(signal.SIGSTOP)
print(workspace.folder, running.pid, frozen.pid, flush=True)
time.sleep(600)
"""


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


async def test_users_and_service_accounts_have_only_the_rights_they_are_given(plane):
    namespace, sandbox = plane.namespace, plane.sandbox
    kubeconfigs = [
        sandbox.user_kubeconfig("researcher", ["team"]),
        await sandbox.service_account_kubeconfig(namespace, "default"),
    ]

    async def refusals():
        statuses = []
        for kubeconfig in kubeconfigs:
            async with await Client.connect(str(kubeconfig)) as client:
                try:
                    await client.items(PODS, namespace)
                except ApiError as error:
                    statuses.append(error.status)
        return statuses

    async def all_allowed():
        return await refusals() == []

    assert await refusals() == [403, 403]
    subjects = [{"kind": "Group", "name": "team"}, {"kind": "ServiceAccount", "name": "default"}]
    role = {"kind": "ClusterRole", "name": "view"}
    await plane.apply(make.manifest(RBAC, "RoleBinding", "view", roleRef=role, subjects=subjects))
    await eventually(all_allowed)


async def test_without_dra_through_port_clashes_and_restarts(private, monkeypatch):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        # etcd chooses ports twice, then the API server twice, then the scheduler twice.
        clashes = iter([True, False] * 3)

        def ports(count):
            free = processes.free_ports(count)
            return [taken.getsockname()[1], *free[1:]] if next(clashes, False) else free

        monkeypatch.setattr("tutti.sandbox.plane.free_ports", ports)
        cluster = await private(Options(dra=False, scheduler_qps=50))
    assert next(clashes, None) is None
    assert await cluster.client.get("/apis/resource.k8s.io/v1") is None

    _, before = await cluster.apply(make.node("n", gpus=1), make.pod("before", gpus=1))
    await eventually(lambda: cluster.recorder.running("before"))
    await cluster.control_plane.restart_api_server()
    await cluster.control_plane.restart_scheduler()
    await cluster.apply(make.pod("after", gpus=1))
    await cluster.delete(before)
    await eventually(lambda: cluster.recorder.running("after"))


async def test_nothing_outlives_a_killed_owner():
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE, text=True) as owner:
        folder, *pids = (await asyncio.to_thread(owner.stdout.readline)).split()
        assert Path(folder).is_dir() and all(map(alive, pids))
        owner.kill()
    await eventually(lambda: not Path(folder).exists() and not any(map(alive, pids)))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv(binaries.OVERRIDE, raising=False)


async def test_one_fetch_serves_concurrent_starts_and_follows_an_interrupted_one(empty_cache, monkeypatch):
    fetches = []

    async def install(prefix, downloads):
        fetches.append(prefix)
        (prefix / "bin").mkdir(parents=True)
        for name in binaries.PROGRAMS:
            (prefix / "bin" / name).touch(mode=0o755)
        await asyncio.sleep(0.05)
        if len(fetches) == 1:
            raise SandboxError("the connection broke")

    monkeypatch.setattr(binaries, "_install", install)
    with pytest.raises(SandboxError):
        await binaries.find_or_fetch()
    folders = await asyncio.gather(*(binaries.find_or_fetch() for _ in range(3)))
    assert len(fetches) == 2
    assert set(folders) == {fetches[0] / "bin"}


async def test_a_folder_of_ones_own_must_be_complete(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv(binaries.OVERRIDE, os.fspath(tmp_path))
    for name in binaries.PROGRAMS[1:]:
        (tmp_path / name).touch(mode=0o755)
    with pytest.raises(SandboxError, match=r"lacks etcd$"):
        await binaries.find_or_fetch()
    (tmp_path / "etcd").touch(mode=0o755)
    assert await binaries.find_or_fetch() == tmp_path
