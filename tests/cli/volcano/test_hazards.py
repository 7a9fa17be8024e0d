"""`tutti convert` on input whose plain translation would not run, or would lose something unsaid."""

import json

import pytest

from tests.support.commands import invoke
from tests.support.objects import job, manifest, pod_spec

SCHEDULING = "scheduling.volcano.sh/v1beta1"
MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
CLAIM = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}


def convert(*documents, flags=(), code=0):
    return invoke("convert", "-f", "-", "-o", "json", *flags, stdin=json.dumps(documents), code=code)


def spec_of(said, kind):
    return next(each for each in said.data["items"] if each["kind"] == kind)["spec"]


def task(name="worker", replicas=2, *, mounts=(), **pod):
    spec = pod_spec(**pod)
    spec["containers"][0]["volumeMounts"] = [{"name": "own", "mountPath": path} for path in mounts]
    return {"name": name, "replicas": replicas, "template": {"spec": spec}}


def volcano_job(*tasks, settings=None, **spec):
    annotations = {f"tutti.dev/{key}": value for key, value in (settings or {}).items()}
    spec = {"tasks": list(tasks or [task()]), **spec}
    return manifest("batch.volcano.sh/v1alpha1", "Job", "train", annotations=annotations, spec=spec)


def ray(kind, **labels):
    cluster = {"headGroupSpec": {"template": {"spec": pod_spec()}}}
    labels = {f"ray.io/{key.replace('_', '-')}": value for key, value in labels.items()}
    spec = cluster if kind == "RayCluster" else {"rayClusterSpec": cluster}
    return manifest("ray.io/v1", kind, "ray", labels=labels, spec=spec)


def grouped(name="plain", **more):
    return job(name, 2, pod_annotations={"scheduling.k8s.io/group-name": "g"}, **more)


def selecting(labels):
    return manifest("v1", "Service", "board", spec={"selector": labels})


def test_restart_pod_has_the_job_replace_a_failed_pod():
    said = convert(volcano_job(policies=[{"event": "PodFailed", "action": "RestartPod"}], maxRetry=5))
    spec = spec_of(said, "Job")
    assert spec["backoffLimit"] == 5
    assert [rule["action"] for rule in spec["podFailurePolicy"]["rules"]] == ["Ignore"]
    said = convert(volcano_job(policies=[{"exitCode": code, "action": "RestartPod"} for code in (9, 3)]))
    rules = spec_of(said, "Job")["podFailurePolicy"]["rules"]
    assert [rule["action"] for rule in rules] == ["Ignore", "Count", "FailIndex"]
    assert rules[1]["onExitCodes"] == {"operator": "In", "values": [3, 9]}


def test_the_job_outlasts_the_retries_that_the_gang_is_given():
    restart = [{"event": "PodEvicted", "action": "RestartJob"}]
    said = convert(volcano_job(policies=restart, settings={"max-retries": "20"}))
    assert spec_of(said, "Job")["backoffLimit"] == 2 * 21
    said = convert(volcano_job(policies=restart, maxRetry=99999))
    assert spec_of(said, "PodGroup")["maxRetries"] == 1000 and "maxRetry 99999" in said.err


@pytest.mark.parametrize(
    "source",
    [
        volcano_job(task(nodeName="n1")),
        grouped(nodeName="n1"),
        job("plain", 2, annotations={MIN_MEMBER: "2"}, nodeName="n1"),
    ],
)
def test_a_named_node_becomes_affinity_because_a_gated_pod_cannot_have_one(source):
    pod = spec_of(convert(source), "Job")["template"]["spec"]
    required = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    named = {"key": "metadata.name", "operator": "In", "values": ["n1"]}
    assert "nodeName" not in pod and required["nodeSelectorTerms"] == [{"matchFields": [named]}]


def test_what_is_added_to_a_pod_does_not_take_the_name_of_what_it_has():
    own = [{"name": name, "emptyDir": {}} for name in ("job-hosts", "job-ssh", "job-volume-0")]
    volumes = [{"mountPath": path, "volumeClaimName": "data"} for path in ("/a", "/b")]
    said = convert(volcano_job(task(volumes=own), plugins={"svc": [], "ssh": []}, volumes=volumes))
    pod = spec_of(said, "Job")["template"]["spec"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    assert len(volumes) == len(pod["volumes"]) == 6
    mounts = pod["containers"][0]["volumeMounts"]
    assert len(mounts) == 4 and not any("emptyDir" in volumes[mount["name"]] for mount in mounts)


def test_no_cpu_or_memory_in_a_capability_is_no_limit():
    capability = {"cpu": 0, "memory": "0Gi", "nvidia.com/gpu": 0}
    queue = manifest(SCHEDULING, "Queue", "q", spec={"capability": capability, "deserved": {"cpu": 4}})
    assert spec_of(convert(queue), "Queue")["limit"] == {"nvidia.com/gpu": "0"}


def test_what_a_job_needs_goes_to_its_namespace():
    others = [manifest("v1", "ConfigMap", "script"), manifest("v1", "Namespace", "ml")]
    items = convert(*others, volcano_job(), flags=["-n", "ml"]).data["items"]
    assert [each["metadata"].get("namespace") for each in items] == ["ml", None, "ml", "ml"]


def test_a_ray_cluster_that_names_volcano_only_in_a_label_becomes_a_gang():
    (made,) = convert(ray("RayCluster", scheduler_name="volcano", priority_class_name="high")).data["items"]
    assert made["metadata"]["annotations"] == {
        "tutti.dev/min-member": "all",
        "tutti.dev/priority-class": "high",
    }


def test_a_cron_jobs_settings_go_where_tutti_reads_them():
    each_run = job("run", 2, annotations={MIN_MEMBER: "2"}, schedulerName="volcano")
    template = {"metadata": {"annotations": each_run["metadata"]["annotations"]}, "spec": each_run["spec"]}
    said = convert(manifest("batch/v1", "CronJob", "a", spec={"schedule": "@daily", "jobTemplate": template}))
    assert spec_of(said, "CronJob")["jobTemplate"]["metadata"]["annotations"] == {"tutti.dev/min-member": "2"}


def test_a_workloads_own_settings_win():
    annotations = {"tutti.dev/min-member": "1", "scheduling.volcano.sh/queue-name": "q"}
    said = convert(job("a", 2, annotations=annotations, schedulerName="volcano"))
    assert said.data["items"][0]["metadata"]["annotations"] == {
        "tutti.dev/min-member": "1",
        "tutti.dev/queue": "q",
    }
    assert "no gang" not in said.err and "Queue q" in said.err


def test_one_preemptable_role_does_not_make_the_whole_job_preemptible():
    def replicas(**annotations):
        return {
            "template": {"metadata": {"annotations": annotations}, "spec": pod_spec(schedulerName="volcano")}
        }

    roles = {"Master": replicas(), "Worker": replicas(**{"volcano.sh/preemptable": "true"})}
    said = convert(manifest("kubeflow.org/v1", "PyTorchJob", "a", spec={"pytorchReplicaSpecs": roles}))
    assert "tutti.dev/preemptible" not in said.out and "only some" in said.err


def test_what_a_workload_in_the_input_made_is_left_out():
    parent, child = (job(name, 2, annotations={MIN_MEMBER: "2"}) for name in ("a", "a-1"))
    parent = manifest("batch/v1", "CronJob", "a", spec={"jobTemplate": parent})
    child["metadata"]["ownerReferences"] = [{"kind": "CronJob", "name": "a", "controller": True}]
    assert [each["kind"] for each in convert(parent, child).data["items"]] == ["CronJob"]


FAIL = [{"event": "PodFailed", "action": "TerminateJob"}]
MISPLACED = task() | {"template": {"spec": pod_spec(), "policies": FAIL}}
KUBEFLOW = {"runPolicy": {"schedulingPolicy": {"queue": "q"}}, "w": {"template": {"spec": pod_spec()}}}
DAEMONS = {"template": {"spec": pod_spec()}}


@pytest.mark.parametrize(
    ("documents", "named"),
    [
        ([volcano_job(MISPLACED)], "spec.tasks[0].template.policies"),
        ([volcano_job() | {"metadata": {"name": "a", "queue": "q"}}], "metadata.queue"),
        (
            [volcano_job(volumes=[{"mountPath": "/a", "volumeClaimName": "a", "volumeClaim": CLAIM}])],
            "spec.volumes[0].volumeClaim",
        ),
        ([volcano_job(task(restartPolicy="OnFailure"), policies=FAIL)], "crash loop"),
        ([volcano_job(policies=[{"events": ["*", "TaskFailed"], "action": "AbortJob"}])], "TaskFailed"),
        (
            [volcano_job(policies=FAIL, settings={"policies": "{event: PodEvicted, action: Cancel}"})],
            "policies",
        ),
        ([volcano_job(task(replicas=8000), plugins={"svc": []})], "--server-side"),
        ([volcano_job(), selecting({"volcano.sh/task-index": "0"})], "volcano.sh/task-index"),
        ([volcano_job(), selecting({"volcano.sh/job-namespace": "ml"})], "volcano.sh/job-namespace"),
        ([manifest("apps/v1", "DaemonSet", "a", annotations={MIN_MEMBER: "2"}, spec=DAEMONS)], "no gang"),
        ([manifest("kubeflow.org/v1", "TFJob", "a", spec=KUBEFLOW), volcano_job()], "schedulingPolicy"),
        ([manifest("x.io/v1", "Runtime", "a", spec={"podGroupPolicy": {"volcano": {}}})], "mentions volcano"),
        ([grouped(annotations={"scheduling.volcano.sh/queue-name": "q"})], "its queue setting"),
        (
            [
                grouped(),
                manifest(SCHEDULING, "PodGroup", "g", spec={"minMember": 2, "minTaskMember": {"a": 2}}),
            ],
            "role a",
        ),
    ],
)
def test_it_is_named(documents, named):
    assert named in convert(*documents).err


def test_a_selector_on_the_queue_keeps_working():
    said = convert(volcano_job(queue="q"), selecting({"volcano.sh/queue-name": "q"}))
    assert spec_of(said, "Job")["template"]["metadata"]["labels"]["volcano.sh/queue-name"] == "q"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (volcano_job(settings={"min-member": "3"}), "tutti.dev/min-member"),
        (volcano_job(settings={"role-minimums": "master=1"}), "no role master"),
        (volcano_job(settings={"role-minimums": "worker=3"}), "worker=3"),
        (volcano_job(task(restartPolicy="ExitCode")), "restartPolicy"),
        (volcano_job(task(mounts=["/root/.ssh"]), plugins={"ssh": []}), "/root/.ssh"),
        (volcano_job(plugins={"ssh": ["--ssh-key-file-path="]}), "mount"),
        (job("a", 2, annotations={MIN_MEMBER: "many"}), "'many'"),
        (job("a", 2, annotations={MIN_MEMBER: "3"}), "more than the job's 2 pods"),
        (ray("RayJob", scheduler_name="volcano"), "shutdownAfterJobFinishes"),
    ],
)
def test_what_would_not_run_is_refused(source, cause):
    assert cause in convert(source, code=2).err


async def test_the_api_server_takes_the_rewritten_jobs(plane):
    codes = [{"exitCode": 3, "action": "RestartPod"}]
    tasks = [
        task("indexed", nodeName="n1") | {"policies": codes},
        task("single", hostname="h") | {"policies": codes},
        task("any") | {"policies": [{"event": "*", "action": "RestartPod"}]},
    ]
    volumes = [{"mountPath": path, "volumeClaimName": "data"} for path in ("/a", "/b")]
    said = convert(volcano_job(*tasks, volumes=volumes, plugins={"svc": [], "env": []}))
    assert "train-any" in await plane.kubectl("create", "--dry-run=server", "-f", "-", stdin=said.out)
