"""`tutti convert` keeps a quota or says that it cannot, and warns of what will have no effect."""

import pytest
import yaml

from tests.cli.volcano.test_hazards import SCHEDULING, convert, spec_of, task, volcano_job
from tests.support.commands import invoke
from tests.support.objects import claim_template, manifest
from tests.support.workloads import EXAMPLES, example

GPUS = "gpu.nvidia.com.deviceclass.resource.k8s.io/devices"


def volcano_queue(**spec):
    return manifest(SCHEDULING, "Queue", "research", spec=spec)


@pytest.mark.parametrize(("size", "code"), [(3, 0), (4, 1)])
def test_a_quota_on_a_device_class_still_holds_a_job_back(tmp_path, size, code):
    three, two = ({"deviceclass/gpu.nvidia.com": count} for count in (3, "2"))
    said = convert(
        volcano_queue(capability=three, deserved=two),
        claim_template(),
        volcano_job(task(replicas=size, template="gpu"), queue="research"),
    )
    assert (spec_of(said, "Queue")["limit"], spec_of(said, "Queue")["guaranteed"]) == (
        {GPUS: "3"},
        {GPUS: "2"},
    )
    (fleet := tmp_path / "fleet").write_text(
        "{version: 1, pools: [{name: a, nodes: 1, gpus: {model: H100, count: 8}}]}"
    )
    answer = invoke("fit", "-f", "-", "--fleet", fleet, stdin=said.out, code=code)
    assert ("limit of 3" in " ".join(answer.out.split())) == bool(code)


@pytest.mark.parametrize("name", ["memory.deviceclass/gpu.nvidia.com", "gpu", "requests.cpu"])
def test_a_quota_that_can_limit_nothing_is_named(name):
    assert f"{name} matches no resource" in convert(volcano_queue(capability={name: "8"})).err


def test_fit_names_a_limit_in_the_file_that_limits_nothing():
    spec = {"namespaceSelector": {}, "limit": {"deviceclass/gpu.nvidia.com": "1"}}
    text = yaml.safe_dump_all(
        [manifest("tutti.dev/v1alpha1", "Queue", "default", spec=spec), *example("job")]
    )
    said = invoke("fit", "-f", "-", "--fleet", EXAMPLES / "fleets/small.yaml", stdin=text)
    assert f"deviceclass/gpu.nvidia.com matches no resource; write {GPUS}" in " ".join(said.err.split())


@pytest.mark.parametrize(("event", "action"), [("PodFailed", "SyncJob"), ("CommandIssued", "RestartJob")])
def test_a_policy_with_volcanos_internal_words_is_left_out(event, action):
    said = convert(volcano_job(policies=[{"event": event, "action": action}]))
    assert "policies" not in spec_of(said, "PodGroup")
    assert any("spec.policies[0]" in line and "left out" in line for line in said.err.splitlines())


@pytest.mark.parametrize(
    ("container", "plugins", "warning"),
    [
        ({"args": ["--id=$(VC_TASK_INDEX)"]}, {}, "nothing defines it; the plugin env"),
        ({"args": ["--id=$(VC_TASK_INDEX)"]}, {"env": []}, None),
        ({"command": ["run", "$(VC_WROKER_HOSTS)"]}, {"svc": []}, "nothing defines it"),
        ({"env": [{"name": "A", "value": "$(B)"}, {"name": "B", "value": "1"}]}, {}, "only after"),
        ({"env": [{"name": "B", "value": "1"}, {"name": "A", "value": "$(B)"}], "args": ["$(A)"]}, {}, None),
        ({"args": ["$(hostname) $$(A) $(JOB_COMPLETION_INDEX) $(KUBERNETES_SERVICE_HOST)"]}, {}, None),
        ({"args": ["$(A)"], "envFrom": [{"configMapRef": {"name": "settings"}}]}, {}, None),
    ],
)
def test_a_variable_that_will_not_be_expanded_is_named(container, plugins, warning):
    worker = task()
    worker["template"]["spec"]["containers"][0] |= container
    said = convert(volcano_job(worker, plugins=plugins))
    assert warning in said.err if warning else "$(" not in said.err


def volcano_root(**spec):
    return manifest(SCHEDULING, "Queue", "root", spec={"reclaimable": False, "deserved": {"cpu": 64}, **spec})


@pytest.mark.parametrize("parent", ["", "root"])
def test_the_capability_of_the_root_still_holds_a_job_back(parent):
    root = volcano_root(capability={"deviceclass/gpu.nvidia.com": 1})
    job = volcano_job(task(template="gpu"), queue="research")
    said = convert(volcano_queue(parent=parent), root, claim_template(), job)
    assert said.data["items"][1]["spec"] == {"limit": {GPUS: "1"}}
    answer = invoke("fit", "-f", "-", "--fleet", EXAMPLES / "fleets/small.yaml", stdin=said.out, code=1)
    assert "queue root's whole limit of 1" in " ".join(answer.out.split())


@pytest.mark.parametrize("capability", [{}, {"cpu": 0}])
def test_a_root_that_limits_nothing_is_left_out(capability):
    (only,) = convert(volcano_root(capability=capability), volcano_queue(parent="root")).data["items"]
    assert "parent" not in only["spec"]
