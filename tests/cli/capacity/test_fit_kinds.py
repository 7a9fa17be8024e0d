"""`tutti fit -f` on each workload kind."""

import json

import pytest
import yaml

from tests.support.commands import invoke
from tests.support.workloads import EXAMPLES, example
from tutti.cluster.workloads.catalog import RESOURCES
from tutti.cluster.workloads.paths import dig

FLEET = EXAMPLES / "fleets/small.yaml"
BY_KIND = {example(path.stem)[-1]["kind"]: path.stem for path in sorted(EXAMPLES.glob("*.yaml"))}
GPUS = {"limits": {"nvidia.com/gpu": 4}}


def fit(*documents, fleet=FLEET, code=0):
    text = yaml.safe_dump_all(documents)
    return invoke("fit", "-f", "-", "--fleet", fleet, "-o", "json", stdin=text, code=code)


@pytest.fixture
def three_nodes(tmp_path):
    gpus = {"model": "H100", "count": 4, "driver": "plugin"}
    path = tmp_path / "fleet.yaml"
    path.write_text(json.dumps({"version": 1, "pools": [{"name": "a", "nodes": 3, "gpus": gpus}]}))
    return path


def train_job(**spec):
    runtime, job = example("trainjob")
    (node,) = runtime["spec"]["template"]["spec"]["replicatedJobs"]
    del dig(node, "template", "spec", "template", "spec")["resourceClaims"]
    job["spec"] |= {"trainer": {"numNodes": 3, "resourcesPerNode": GPUS}, **spec}
    return runtime, job


@pytest.mark.parametrize("kind", sorted({resource.kind for resource in RESOURCES}))
def test_the_example_of_each_kind_starts(kind):
    assert fit(*example(BY_KIND[kind])).data["gangs"][0]["placement"]


def test_a_train_job_has_its_own_nodes_and_resources(three_nodes):
    said = fit(*train_job(), fleet=three_nodes)
    assert len({each["node"] for each in said.data["gangs"][0]["placement"]}) == 3
    assert "Left out" not in said.err
    four = train_job(trainer={"numNodes": 4, "resourcesPerNode": GPUS})
    (gang,) = fit(*four, fleet=three_nodes, code=1).data["gangs"]
    assert (gang["fitting"], gang["needed"]) == (3, 4)


def test_an_mpi_launcher_that_is_a_node_counts_as_one(three_nodes):
    runtime, job = train_job()
    jobs = runtime["spec"]["template"]["spec"]["replicatedJobs"]
    jobs.append(json.loads(json.dumps(jobs[0])) | {"name": "launcher"})
    del jobs[0]["template"]["metadata"]
    runtime["spec"]["mlPolicy"]["mpi"] = {"runLauncherAsNode": True}
    placement = fit(runtime, job, fleet=three_nodes).data["gangs"][0]["placement"]
    assert sorted(each["role"] for each in placement) == ["launcher", "node", "node"]
    assert len({each["node"] for each in placement}) == 3


ELSEWHERE = {"spec": {"nodeSelector": {"zone": "elsewhere"}, "containers": [{"name": "node"}]}}
PATCH = {"spec": {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": ELSEWHERE}}}]}}


@pytest.mark.parametrize(
    "patches",
    [
        {"podTemplateOverrides": [{"targetJobs": [{"name": "node"}], **ELSEWHERE}]},
        {"runtimePatches": [{"manager": "me", "trainingRuntimeSpec": {"template": PATCH}}]},
    ],
)
def test_a_train_jobs_patches_count(three_nodes, patches):
    assert fit(*train_job(**patches), fleet=three_nodes, code=1).data["gangs"][0]["fitting"] == 0


def test_a_runtime_that_is_missing_or_in_another_namespace_is_named():
    runtime, job = example("trainjob")
    runtime["metadata"]["namespace"] = "other"
    for documents in ([job], [runtime, job]):
        assert "TrainingRuntime one-gpu-a-node, which has its pod templates" in fit(*documents, code=2).err


def fit_files(tmp_path, *documents, code=0):
    """Each document is in a file of its own: 0.yaml, 1.yaml..."""
    args = []
    for number, document in enumerate(documents):
        (path := tmp_path / f"{number}.yaml").write_text(yaml.safe_dump(document))
        args += ["-f", path]
    return invoke("fit", *args, "--fleet", FLEET, "-o", "json", code=code)


def test_several_files_are_read_as_one(tmp_path):
    documents = [*example("trainjob")[::-1], *example("job")]
    answer = fit_files(tmp_path, *documents).data
    assert len(answer["gangs"]) == 2 and answer == fit(*documents).data


def test_an_object_that_two_files_have_names_both(tmp_path):
    said = fit_files(tmp_path, example("job")[-1], example("job")[-1], code=2)
    assert "1.yaml: Job" in said.err and "0.yaml has it too" in said.err


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("fit", "-f", "-", "--fleet", FLEET, "--fleet", FLEET), "--fleet takes one file"),
        (("sandbox", "--fleet", "missing", "--fleet", "missing"), "--fleet takes one file"),
        (("convert", "-f", "-", "-f", "-"), "standard input can be read only once"),
    ],
)
def test_a_file_that_would_go_unread_is_refused(args, cause):
    assert cause in invoke(*args, code=2).err
