"""A pod's reports, with its bound token and the chart's role and policy, against the real API server."""

import asyncio
import base64
import json
import re
import shutil
import socket
import sys
import time
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import yaml

from tests.support.cluster import ROOT
from tests.support.objects import manifest, pod
from tests.support.waiting import eventually
from tutti import progress
from tutti.cluster.client import ApiError, Client
from tutti.model import heartbeats, names
from tutti.model.raw import parse_time

RBAC = "rbac.authorization.k8s.io"


def binding(name, role, user):
    subjects = [{"apiGroup": RBAC, "kind": "User", "name": user}]
    role_ref = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    return manifest(f"{RBAC}/v1", "RoleBinding", name, roleRef=role_ref, subjects=subjects)


def annotations(**values):
    return {"metadata": {"annotations": {f"tutti.dev/{k.replace('_', '-')}": v for k, v in values.items()}}}


async def status_of(client, path, patch):
    try:
        await client.patch(path, patch, dryRun="All")
    except ApiError as error:
        return error.status
    return 200


class Inside:
    """What a container of the pod `worker` finds: the token's folder and the API server's address."""

    def __init__(self, plane, kubeconfig, folder):
        self.plane, self.kubeconfig, self.folder = plane, kubeconfig, folder
        config = yaml.safe_load(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        self.server = cluster["server"]
        (folder / "token").write_text(config["users"][0]["user"]["token"])
        shutil.copy(kubeconfig.parent / cluster["certificate-authority"], folder / "ca.crt")
        (folder / "namespace").write_text(plane.namespace)
        shutil.copy(progress.__file__, folder)

    async def python(self, code, *, installed=False):
        address = urlsplit(self.server)
        start = (
            "import os, sys, time\n"
            f"os.environ.update(KUBERNETES_SERVICE_HOST='{address.hostname}')\n"
            f"os.environ.update(KUBERNETES_SERVICE_PORT='{address.port}')\n"
            + ("from tutti " if installed else f"sys.path.insert(0, '{self.folder}'); ")
            + f"import progress\nprogress._ACCOUNT = '{self.folder}'\n"
            "progress.WAIT_SECONDS, progress.POLL_SECONDS = 30, 0.1\n"
        )
        return await self.plane.run(sys.executable, *([] if installed else ["-I", "-S"]), "-c", start + code)

    async def stored(self):
        return (await self.plane.get(pod("worker")))["metadata"]["annotations"]


@pytest.fixture
async def installed(plane):
    """The chart's part, with the test's namespace switched on."""
    value = f"progress.namespaces={{{plane.namespace}}}"
    rendered = await plane.run(
        plane.bin / "helm",
        *("template", ROOT / "charts/tutti", "-n", "tutti-system", "--kube-version", "1.34.0"),
        *("-s", "templates/progress.yaml", "--set", value),
    )
    objects = list(yaml.safe_load_all(rendered.stdout))
    assert len(objects) == 6, rendered.stderr
    await plane.apply(*objects)
    yield objects
    await plane.delete(*objects)


@pytest.fixture
async def inside(plane, installed, tmp_path):
    worker, other = await plane.apply(pod("worker", annotations={names.NODE: "a"}), pod("other"))
    kubeconfig = await plane.sandbox.service_account_kubeconfig(plane.namespace, "default", worker)
    async with await Client.connect(str(kubeconfig)) as client:

        async def in_force():
            report = annotations(progress="computing")
            return [await status_of(client, await plane.path(each), report) for each in (worker, other)] == [
                200,
                403,
            ]

        await eventually(in_force)
    return Inside(plane, kubeconfig, tmp_path)


async def test_a_pod_may_change_only_its_own_reports(plane, inside):
    path = await plane.path(pod("worker"))
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "other", "uid": "1"}
    cases = [
        (annotations(progress="rendezvous", checkpointed_at="2030-01-01T00:00:00Z"), 200),
        (annotations(heartbeat_at="step 7", next_heartbeat_within="3600"), 200),
        (annotations(checkpoint_failed_at="2030-01-01T00:00:00Z"), 200),
        (annotations(checkpoint_failed_at="now"), 422),
        (annotations(heartbeat_at="x" * 65), 422),
        (annotations(heartbeat_seconds="1"), 403),
        (annotations(progress="done"), 422),
        (annotations(checkpointed_at="now"), 422),
        (annotations(evict_at="2030-01-01T00:00:00Z"), 403),
        (annotations(node="b"), 403),
        (annotations(node=None), 403),
        ({"metadata": {"labels": {names.POD_GROUP: "other"}}}, 403),
        ({"metadata": {"finalizers": ["example.com/stay"]}}, 403),
        ({"metadata": {"ownerReferences": [owner]}}, 403),
        ({"spec": {"activeDeadlineSeconds": 5}}, 403),
    ]
    async with await Client.connect(str(inside.kubeconfig)) as client:
        assert [(patch, await status_of(client, path, patch)) for patch, _ in cases] == cases
        assert await status_of(client, f"{path}/status", {"status": {"phase": "Succeeded"}}) == 403
    unbound = await plane.sandbox.service_account_kubeconfig(plane.namespace, "default")
    async with await Client.connect(str(unbound)) as client:
        assert await status_of(client, path, annotations(progress="computing")) == 403

    # An administrator of the namespace keeps the right to edit pods, and may hand out the role.
    await plane.apply(binding("admin", "admin", "alex"))
    alex = plane.sandbox.user_kubeconfig("alex", namespace=plane.namespace)
    command = ["create", "rolebinding", "own", "--clusterrole=tutti-progress", "--user=sam"]

    async def may_bind():
        return (await plane.run(plane.bin / "kubectl", *command, kubeconfig=alex)).returncode == 0

    await eventually(may_bind)
    async with await Client.connect(str(alex)) as client:
        assert await status_of(client, path, {"metadata": {"labels": {"a": "b"}}}) == 200


async def test_only_a_pods_own_report_fails_closed_and_the_role_is_useless_in_kube_system(
    plane, installed, inside
):
    policies = [each["spec"] for each in installed if each["kind"] == "ValidatingAdmissionPolicy"]
    (closed,) = [spec for spec in policies if spec["failurePolicy"] == "Fail"]
    assert closed["matchConstraints"]["namespaceSelector"]["matchExpressions"][0]["values"] == ["kube-system"]

    system, grant = pod("system"), binding("mistake", "tutti-progress", "sam")
    for each in (system, grant):
        each["metadata"]["namespace"] = "kube-system"
    await plane.apply(system, grant)
    try:
        async with await Client.connect(str(plane.sandbox.user_kubeconfig("sam"))) as client:

            async def refused_by_policy():
                with pytest.raises(ApiError) as refusal:
                    await client.patch(await plane.path(system), annotations(progress="computing"))
                return "change only itself" in refusal.value.message

            await eventually(refused_by_policy)
    finally:
        await plane.delete(system, grant)


async def test_python_the_command_and_curl_all_report(plane, installed, inside):
    done = await inside.python(
        "print(progress.computing(), progress.checkpoint(), progress.eviction_deadline())\n"
        "print(progress.heartbeat(), progress.checkpoint_failed())"
    )
    assert (done.stdout, done.stderr) == ("True True None\nTrue True\n", "")
    stored = await inside.stored()
    assert (stored[names.PROGRESS], stored[names.NEXT_HEARTBEAT_WITHIN]) == ("computing", "180")
    assert stored[names.CHECKPOINTED_AT] < stored[names.HEARTBEAT_AT] < stored[names.CHECKPOINT_FAILED_AT]
    assert 0 <= time.time() - parse_time(stored[names.CHECKPOINTED_AT]) < 120

    (curl,) = re.findall(r"^curl .*$", (ROOT / "docs/progress.md").read_text(), re.MULTILINE)
    curl = curl.replace("https://kubernetes.default.svc", inside.server)
    done = await plane.run("sh", "-c", f"SA={inside.folder}; POD_NAME=worker; {curl}")
    assert (await inside.stored())[names.PROGRESS] == "rendezvous", done.stderr

    # The role is taken away: the script goes on, and its report and the notice get through once it is back.
    (grant,) = (each for each in installed if each["kind"] == "RoleBinding")
    await plane.delete(grant)
    async with await Client.connect(str(inside.kubeconfig)) as client:
        path = await plane.path(pod("worker"))

        async def refused():
            return await status_of(client, path, annotations(progress="computing")) == 403

        await eventually(refused)
    script = asyncio.create_task(
        inside.python(
            "print(progress.computing()); open(progress._ACCOUNT + '/went-on', 'w').close()\n"
            "while progress.eviction_deadline() is None: time.sleep(0.05)\n"
            "print(progress.eviction_deadline())"
        )
    )
    await eventually((inside.folder / "went-on").exists)
    await plane.apply(grant)

    async def reported():
        return (await inside.stored())[names.PROGRESS] == "computing"

    await eventually(reported)
    await plane.patch(pod("worker"), annotations(evict_at="2030-01-01T00:00:00.500000Z"))
    done = await script
    assert done.stdout == "False\n1893456000.0\n"
    assert done.stderr.count("bind the ClusterRole tutti-progress") == 1

    command = "from tutti.cli.main import main; sys.argv[1:] = ['progress', 'deadline']; main()"
    assert (await inside.python(command, installed=True)).stdout == "2030-01-01T00:00:00Z\n"


@pytest.fixture
def afresh(monkeypatch):
    monkeypatch.setattr(progress, "_link", progress._Link())
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


def test_outside_a_pod_nothing_happens(afresh, caplog):
    assert (progress.rendezvous(), progress.checkpoint(), progress.eviction_deadline()) == (
        False,
        False,
        None,
    )
    assert not caplog.records


@pytest.fixture
def server(afresh, monkeypatch):
    """The pod's annotations, and the patches that they got, on a clock that the test moves."""
    fake = SimpleNamespace(annotations={}, patches=[], now=0.0)

    def call(patch=None):
        fake.patches.append(patch["metadata"]["annotations"])
        return fake.annotations

    def run_until(at):
        fake.now = at
        with progress._link._changed:
            progress._link._release_beat()
        if progress._link._wanted != progress._link._stored:
            progress._link._exchange()

    fake.run_until = run_until
    monkeypatch.setattr(progress, "_call", call)
    clock = {"monotonic": lambda: fake.now, "time": lambda: fake.now}
    monkeypatch.setattr(progress, "time", SimpleNamespace(**(vars(time) | clock)))
    return fake


def test_heartbeats_are_limited_in_rate_and_the_last_is_not_dropped(server):
    for second in range(590):
        progress.heartbeat()
        server.run_until(second)
    assert len(server.patches) == 10
    progress.heartbeat(next_within=7200)
    server.run_until(600)
    server.run_until(6000)
    assert [patch.get(names.NEXT_HEARTBEAT_WITHIN) for patch in server.patches[10:]] == ["7200"]


@pytest.mark.parametrize(("pace", "sent_at"), [("5", [0, 5, 10, 15]), ("480", [0, 60, 540, 1020])])
def test_a_new_pace_never_breaks_the_promise_of_the_last_heartbeat(server, pace, sent_at):
    server.annotations[names.HEARTBEAT_SECONDS] = pace
    for second in range(sent_at[-1] + 1):
        progress.heartbeat()
        server.run_until(second)
    assert [parse_time(patch[names.HEARTBEAT_AT]) for patch in server.patches] == sent_at
    assert server.patches[1][names.NEXT_HEARTBEAT_WITHIN] == str(3 * int(pace))


@pytest.mark.parametrize("fault", ["silent server", "no token", "broken token"])
async def test_no_fault_stops_the_script(plane, tmp_path, fault):
    inside = Inside(
        plane, await plane.sandbox.service_account_kubeconfig(plane.namespace, "default"), tmp_path
    )
    claims = json.dumps({"kubernetes.io": {"namespace": "a", "pod": {"name": "b"}}}).encode()
    (tmp_path / "token").write_text(
        "x" if fault == "broken token" else f"x.{base64.b64encode(claims).decode()}.x"
    )
    if fault == "no token":
        (tmp_path / "token").unlink()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        inside.server = f"https://127.0.0.1:{silent.getsockname()[1]}"
        # If every call waited, or the thread kept the process alive, this would outlast the test's limit.
        done = await inside.python(
            "progress.WAIT_SECONDS, progress._REQUEST_SECONDS = 0.3, 1000\n"
            "print({progress.checkpoint() for _ in range(2000)}, progress.eviction_deadline())"
        )
    assert (done.returncode, done.stdout) == (0, "{False} None\n")
    assert len(done.stderr.splitlines()) == 1


def test_the_single_file_repeats_the_operators_names():
    copies = {key[1:]: text for key, text in vars(progress).items() if str(text).startswith(names.PREFIX)}
    assert len(copies) == 7 and copies == {key: getattr(names, key) for key in copies}
    assert progress.HEARTBEAT_SECONDS == heartbeats.USUAL_SECONDS
    assert progress._HEARTBEATS_PER_TIMEOUT == heartbeats.PER_TIMEOUT
