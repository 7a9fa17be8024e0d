import json

import pytest

from tutti.cluster.evidence.redaction import REDACTED, redact

SECRET = "hf_s3cr3tValue"
MANIFEST = json.dumps({"spec": {"containers": [{"env": [{"name": "OLD", "value": SECRET}]}]}})


@pytest.mark.parametrize(
    "place",
    [
        {"spec": {"initContainers": [{"env": [{"name": "A", "value": SECRET}]}]}},
        {"spec": {"ephemeralContainers": [{"env": [{"name": "A", "value": SECRET}]}]}},
        {"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": MANIFEST}}},
        {"metadata": {"annotations": {"kapp.k14s.io/original": MANIFEST}}},
        {"metadata": {"annotations": {"twice": json.dumps({"template": MANIFEST})}}},
        {"metadata": {"annotations": {"yaml": f"env:\n- name: A\n  value: {SECRET}"}}},
        {"readinessProbe": {"httpGet": {"httpHeaders": [{"name": "Authorization", "value": SECRET}]}}},
        {"command": ["sh", "-c", f"export hf={SECRET}; train"]},
        {"command": ["sh", "-c", f"WANDB_KEY='a {SECRET}' train"]},
        {"command": ["mpirun", "-x", f"HF={SECRET}"]},
        {"args": [f"--hub-token={SECRET}"]},
        {"args": ["--password", SECRET]},
        {"args": [f"train --api-key {SECRET} --lr 1"]},
        {"args": [f"git clone https://me:{SECRET}@example.com/repo"]},
    ],
)
def test_a_value_is_removed_wherever_it_stands(place):
    assert SECRET not in json.dumps(redact({"pods": [place]}))


def test_a_value_is_removed_where_other_text_repeats_it():
    pod = {"env": [{"name": "A", "value": SECRET}], "args": [f"login {SECRET}"]}
    found = redact({"pods": [pod], "events": [{"message": f"bad login {SECRET}!"}]})
    assert found["events"] == [{"message": f"bad login {REDACTED}!"}]
    assert found["pods"] == [{"env": [{"name": "A", "value": REDACTED}], "args": [f"login {REDACTED}"]}]


def test_what_explains_a_failure_stays():
    reference = {"name": "B", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}}
    values = [{"name": "A", "value": value} for value in ("train-0", "1", "nvidia")]
    kept = {
        "driver": "gpu.nvidia.com",
        "args": ["--lr=0.1", "--tokenizer", "gpt2", "--max-tokens=1"],
        "message": "train-0: 1 image cannot be pulled",
    }
    found = redact({"env": [reference, *values], **kept}, public=["train-0-x7k2p"])
    assert found.pop("env") == [reference, *[{"name": "A", "value": REDACTED}] * 3]
    assert found == kept
