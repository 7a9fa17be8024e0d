"""`tutti convert`: the values that it writes, what it reports, and that the result runs."""

import base64
import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from typer.testing import CliRunner

from tests.support.objects import job, manifest, node, pod_spec
from tests.support.waiting import consistently, eventually
from tutti.cli.main import app
from tutti.model.resources import PODS

RING = (Path(__file__).parent / "ring.yaml").read_text()
SCHEDULING = "scheduling.volcano.sh/v1beta1"


class Converted:
    def __init__(self, *documents, flags=()):
        text = "\n---\n".join(each if isinstance(each, str) else json.dumps(each) for each in documents)
        self.result = CliRunner().invoke(
            app, ["convert", "-f", "-", *flags], input=text.encode(), catch_exceptions=False
        )
        self.text, self.remarks = self.result.stdout, self.result.stderr
        self.objects = list(yaml.safe_load_all(self.text))

    def __getitem__(self, key):
        (found,) = (each for each in self.objects if f"{each['kind']}/{each['metadata']['name']}" == key)
        return found

    def pod(self, job_name):
        return self[f"Job/{job_name}"]["spec"]["template"]["spec"]

    def env(self, job_name):
        return {
            e["name"]: e.get("value", e.get("valueFrom")) for e in self.pod(job_name)["containers"][0]["env"]
        }


def task(name, replicas=2, pod=None, **fields):
    return {"name": name, "replicas": replicas, "template": {"spec": pod_spec(**(pod or {}))}, **fields}


def volcano_job(*tasks, name="train", annotations=None, **spec):
    spec = {"tasks": list(tasks or [task("worker")]), **spec}
    return manifest("batch.volcano.sh/v1alpha1", "Job", name, annotations=annotations, spec=spec)


@pytest.fixture(scope="module")
def ring():
    return Converted(RING)


def test_the_queue_and_the_gang_keep_their_settings(ring):
    limit = {"cpu": "200", "nvidia.com/gpu": "16"}
    assert ring["Queue/research"]["spec"] == {
        "namespaceSelector": {},
        "weight": 3,
        "limit": limit,
        "reclaimable": False,
    }
    assert ring["PodGroup/ring"]["metadata"]["labels"]["team"] == "vision"
    assert ring["PodGroup/ring"]["spec"] == {
        "minMember": 4,
        "roles": [{"name": "launcher", "minMember": 1}, {"name": "ring-worker", "minMember": 3}],
        "queue": "research",
        "maxRetries": 2,
        "ttlSecondsAfterFinished": 3600,
        "policies": [
            {"event": "RoleCompleted", "role": "launcher", "action": "Complete"},
            {"event": "PodEvicted", "action": "Restart"},
            {"event": "PodFailed", "exitCodes": [42, 43], "action": "Restart"},
            {"event": "PodFailed", "action": "Cancel"},
        ],
    }
    assert "volcano.sh" not in ring.text and "schedulerName" not in ring.text
    assert "ttlSecondsAfterFinished" not in ring["Job/ring-launcher"]["spec"]


def test_hosts_and_keys_are_where_scripts_expect_them(ring):
    hosts = [f"ring-ring-worker-{index}.ring" for index in range(3)]
    data = ring["ConfigMap/ring-svc"]["data"]
    assert [data[key] for key in ("ring_worker.host", "VC_RING_WORKER_HOSTS", "VC_RING_WORKER_NUM")] == [
        "\n".join(hosts),
        ",".join(hosts),
        "3",
    ]
    mounts = ring.pod("ring-launcher")["containers"][0]["volumeMounts"]
    assert [mount["mountPath"] for mount in mounts] == ["/etc/volcano", "/root/.ssh"]
    assert "job-completion-index" in ring.env("ring-ring-worker")["VC_TASK_INDEX"]["fieldRef"]["fieldPath"]
    files = {name: base64.b64decode(text) for name, text in ring["Secret/ring-ssh"]["data"].items()}
    private = serialization.load_ssh_private_key(files["id_rsa"], None)
    assert private.public_key() == serialization.load_ssh_public_key(files["authorized_keys"])
    assert f"Host ring-ring-worker-2\n  HostName {hosts[2]}\n" in files["config"].decode()


@pytest.mark.parametrize(("misses", "sleeps"), [(0, 0), (2, 2), (1000, 5)])
def test_the_launcher_waits_for_its_workers_but_not_for_ever(ring, tmp_path, misses, sleeps):
    (tmp_path / "ring_worker.host").write_text(ring["ConfigMap/ring-svc"]["data"]["ring_worker.host"])
    (tmp_path / "slept").write_text("")
    tools = {
        "getent": f'[ "$2" != ring-ring-worker-2.ring ] || [ $(wc -l < slept) -ge {misses} ]',
        "sleep": "echo >> slept",
    }
    for name, body in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    *shell, script = ring.pod("ring-launcher")["initContainers"][0]["command"]
    script = script.replace("/etc/volcano", ".").replace("left=300", "left=5")
    subprocess.run(
        [*shell, script], cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, check=True
    )
    assert len((tmp_path / "slept").read_text()) == sleeps


def test_pytorch_ranks_follow_the_master():
    made = Converted(volcano_job(task("master", 1), task("worker"), plugins={"pytorch": ["--port", "29500"]}))
    found = [made.env(name) for name in ("train-master", "train-worker-0", "train-worker-1")]
    assert [env["RANK"] for env in found] == ["0", "1", "2"]
    shared = {(env["MASTER_ADDR"], env["MASTER_PORT"], env["WORLD_SIZE"]) for env in found}
    assert shared == {("train-master-0.train", "29500", "3")}
    assert [made.pod("train-worker-1")[key] for key in ("hostname", "subdomain")] == [
        "train-worker-1",
        "train",
    ]


def test_tensorflow_gets_its_cluster():
    made = Converted(volcano_job(task("server", 1), task("worker"), plugins={"tensorflow": ["-ps=server"]}))
    env = made.env("train-server")
    assert list(env)[-2:] == ["TF_TASK_INDEX", "TF_CONFIG"]
    workers = [f"train-worker-{index}.train:2222" for index in range(2)]
    assert json.loads(env["TF_CONFIG"].replace("$(TF_TASK_INDEX)", "0")) == {
        "cluster": {"ps": ["train-server-0.train:2222"], "worker": workers},
        "task": {"type": "ps", "index": 0},
    }


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (volcano_job(task("a", 4), task("b"), minAvailable=3), {"minMember": 3, "roles": None}),
        (
            volcano_job(task("a", 4, minAvailable=1)),
            {"minMember": 1, "roles": [{"name": "a", "minMember": 1}]},
        ),
        (volcano_job(task("", 1), task("idle", 0)), {"roles": [{"name": "default0", "minMember": 1}]}),
        (volcano_job(ttlSecondsAfterFinished=0, queue=None), {"ttlSecondsAfterFinished": 0, "queue": None}),
        (volcano_job(runningEstimate="1h30m"), {"expectedDuration": "1h30m", "onPartialStart": "Cancel"}),
        (volcano_job(annotations={"volcano.sh/preemptable": "true"}), {"preemptible": True}),
        (
            volcano_job(policies=[{"event": "PodPending", "action": "RestartJob", "timeout": "5m"}]),
            {"gracePeriod": "5m", "onPartialStart": "Retry", "policies": None},
        ),
    ],
)
def test_volcanos_defaults_and_rules_carry_over(source, expected):
    made = Converted(source)
    assert {key: made["PodGroup/train"]["spec"].get(key) for key in expected} == expected
    assert "preemptable" not in made.remarks


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (volcano_job(minSuccess=1), "spec.minSuccess"),
        (volcano_job(networkTopology={"mode": "hard"}), "spec.networkTopology"),
        (volcano_job(task("a", topologyPolicy="restricted")), "spec.tasks[0].topologyPolicy"),
        (volcano_job(task("a", maxRetry=9)), "maxRetry of the task a"),
        (volcano_job(task("a"), task("b", dependsOn={"name": ["a"]})), "dependsOn of the task b"),
        (volcano_job(minAvailible=1), "spec.minAvailible"),
        (volcano_job(plugins={"hcclrank": []}), "the plugin hcclrank"),
        (volcano_job(plugins={"svc": ["--new=1"]}), "--new of the plugin svc"),
        (volcano_job(policies=[{"event": "TaskFailed", "action": "AbortJob"}]), "the event TaskFailed"),
        (volcano_job(policies=[{"event": "PodFailed", "action": "RestartPod"}]), "the action RestartPod"),
        (volcano_job(policies=[{"event": "PodFailed", "action": "RestartTask"}]), "RestartTask becomes"),
        (volcano_job(policies=[{"event": "PodFailed", "action": "AbortJob", "timeout": "1m"}]), "timeout"),
        (volcano_job(annotations={"volcano.sh/revocable-zone": "*"}), "volcano.sh/revocable-zone"),
        (volcano_job(queue="elsewhere"), "Queue elsewhere"),
        (manifest(SCHEDULING, "Queue", "q", spec={"priority": 1}), "spec.priority"),
        (manifest(SCHEDULING, "Queue", "q", spec={"parent": "dept"}), "Queue dept"),
        (manifest(SCHEDULING, "PodGroup", "g", spec={"subGroupPolicy": [{}]}), "spec.subGroupPolicy"),
        (manifest("flow.volcano.sh/v1alpha1", "JobFlow", "f"), "JobFlow.flow.volcano.sh"),
        (job("plain", 2, schedulerName="volcano"), "it is no gang"),
        (
            manifest("v1", "ConfigMap", "a", data={"job": json.dumps(volcano_job())}),
            "mentions batch.volcano.sh",
        ),
    ],
)
def test_nothing_is_dropped_in_silence(source, named):
    made = Converted(source, manifest("v1", "ConfigMap", "other"))
    assert made.result.exit_code == 0
    assert named in made.remarks


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (volcano_job(task("a", "many")), "spec.tasks[0].replicas is 'many'"),
        (volcano_job(task("a", 10**9)), "20000"),
        (volcano_job(minAvailable=3), "minAvailable is 3, but its tasks have 2"),
        (volcano_job(task("a"), task("a")), "two tasks are named a"),
        (volcano_job({"name": "a", "replicas": 1, "template": {"spec": {}}}), "spec.containers is missing"),
        (volcano_job(name="x" * 60), "a host name would be"),
        (volcano_job(runningEstimate="soon"), "'soon'"),
        (volcano_job(policies=[{"exitCode": 0, "action": "AbortJob"}]), "exitCode is 0"),
        (volcano_job(task("a", dependsOn={"name": ["b"]})), "names 'b'"),
        (manifest(SCHEDULING, "Queue", "q", spec={"capability": {"cpu": "lots"}}), "cpu is 'lots'"),
        (
            manifest(SCHEDULING, "Queue", "q", spec={"capability": {"cpu": 1}, "deserved": {"cpu": 2}}),
            "more cpu",
        ),
        (volcano_job(policies=[{"event": "PodFailed", "action": "restartjob"}]), "no action 'restartjob'"),
        (manifest(SCHEDULING, "Queue", "Team A"), "not a valid name"),
        (volcano_job(name="ring"), "two of PodGroup ring"),
        ({"kind": "Job"}, "object 3: apiVersion is missing"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(source, cause):
    made = Converted(RING.replace("    ssh: []\n", ""), source)
    assert (made.result.exit_code, made.text, len(made.remarks.splitlines())) == (2, "", 1)
    assert cause in made.remarks


def test_a_saved_list_is_read_and_what_volcano_derived_is_left_out():
    saved = volcano_job()
    saved["metadata"] |= {"uid": "1", "resourceVersion": "7"}
    derived = manifest(SCHEDULING, "PodGroup", "train-1", spec={"minMember": 2})
    derived["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "train", "controller": True}]
    listing = {"apiVersion": "v1", "kind": "List", "items": [{**saved, "status": {"running": 2}}, derived]}
    made = Converted("\ufeff" + json.dumps(listing, indent=1).replace("\n", "\r\n"))
    assert made.text == Converted(volcano_job()).text
    assert "PodGroup train-1: it is left out" in made.remarks


def test_tuttis_own_annotations_move_to_the_gang():
    settings = {"min-member": "all", "grace-period": "30m", "on-partial-start": "retry"}
    made = Converted(volcano_job(annotations={f"tutti.dev/{key}": value for key, value in settings.items()}))
    spec = made["PodGroup/train"]["spec"]
    assert (spec["minMember"], spec["gracePeriod"], spec["onPartialStart"]) == (2, "30m", "Retry")
    assert "annotations" not in made.text and "FailIndex" not in made.text


def test_selectors_and_field_references_keep_working():
    service = manifest("v1", "Service", "board", spec={"selector": {"volcano.sh/task-spec": "worker"}})
    source = volcano_job()
    index = {"fieldRef": {"fieldPath": "metadata.annotations['volcano.sh/task-index']"}}
    source["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "I", "valueFrom": index}
    ]
    made = Converted(source, service)
    assert made["Service/board"] == service
    assert (
        made["Job/train-worker"]["spec"]["template"]["metadata"]["labels"]["volcano.sh/task-spec"] == "worker"
    )
    assert "job-completion-index" in made.env("train-worker")["I"]["fieldRef"]["fieldPath"]


def test_a_workload_whose_operator_made_the_group_becomes_a_gang():
    worker = {"replicas": 2, "template": {"spec": pod_spec(schedulerName="volcano")}}
    spec = {"runPolicy": {"schedulingPolicy": {"queue": "q"}}, "pytorchReplicaSpecs": {"Worker": worker}}
    made = Converted(manifest("kubeflow.org/v1", "PyTorchJob", "a", spec=spec))
    assert made["PyTorchJob/a"]["metadata"]["annotations"] == {
        "tutti.dev/min-member": "all",
        "tutti.dev/queue": "q",
    }
    assert "volcano" not in made.text


async def bound(cluster, gang):
    pods = await cluster.items(PODS, labelSelector=f"tutti.dev/pod-group={gang}")
    return {
        p["spec"].get("hostname"): p
        for p in pods
        if "nodeName" in p["spec"] and p["status"]["phase"] != "Failed"
    }


async def test_a_converted_job_waits_runs_restarts_and_completes_whole(cluster, ring):
    await cluster.apply(node("small", gpus=2))
    await cluster.kubectl("apply", "-f", "-", stdin=ring.text)
    await cluster.until("ring", phase="Pending", reason="InsufficientCapacity")
    assert not await bound(cluster, "ring")
    await cluster.kubectl("patch", "gang", "ring", "--type=merge", "-p", '{"spec": {"backoff": "0s"}}')
    await cluster.apply(node("more", gpus=1))
    await cluster.until("ring", phase="Running", attempt=1)
    pods = await bound(cluster, "ring")
    data = ring["ConfigMap/ring-svc"]["data"]
    listed = f"{data['launcher.host']}\n{data['ring_worker.host']}".split()
    assert sorted(f"{host}.{pod['spec']['subdomain']}" for host, pod in pods.items()) == listed
    assert [e["value"] for e in pods["ring-ring-worker-0"]["spec"]["containers"][0]["env"][:2]] == [
        "y",
        "1e3",
    ]

    await cluster.kubelet.fail(pods["ring-ring-worker-1"], 42)
    await cluster.until("ring", phase="Running", attempt=2)
    await cluster.kubelet.finish((await bound(cluster, "ring"))["ring-launcher-0"])
    await cluster.until("ring", phase="Succeeded")
    assert list(await bound(cluster, "ring")) in ([], ["ring-launcher-0"])


async def test_without_a_policy_a_failed_pod_stays_failed_and_the_others_finish(cluster):
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    source = volcano_job(task("master", 2), task("worker", 1), plugins={"pytorch": [], "mpi": []})
    group = manifest(SCHEDULING, "PodGroup", "plain", spec={"minMember": 2})
    plain = job(
        "plain", 2, pod_annotations={"scheduling.k8s.io/group-name": "plain"}, schedulerName="volcano"
    )
    await cluster.apply(node("one"))
    await cluster.kubectl(
        "apply", "-f", "-", stdin=Converted(source, group, plain, flags=["-o", "json"]).text
    )
    with_volume = Converted(volcano_job(name="v", volumes=[{"mountPath": "/data", "volumeClaim": claim}]))
    assert "v-volume-0" in await cluster.kubectl(
        "create", "--dry-run=server", "-f", "-", stdin=with_volume.text
    )
    await cluster.until("plain", phase="Running")
    await cluster.until("train", phase="Running")

    pods = await bound(cluster, "train")
    await cluster.kubelet.fail(pods.pop("train-master-1"), 1)

    async def index_failed():
        return (await cluster.get(job("train-master", 2)))["status"].get("failedIndexes") == "1"

    async def others_run():
        return (await bound(cluster, "train")).keys() == pods.keys()

    await eventually(index_failed)
    await consistently(others_run, seconds=0.3)
    for pod in pods.values():
        await cluster.kubelet.finish(pod)
    await cluster.until("train", phase="Failed")
