"""`tutti fit` applies the admission plugins' objects that a file brings."""

import json

import pytest
import yaml

from tests.support.commands import invoke
from tests.support.objects import gang_job, manifest, priority_class

DEFAULT_CPU = manifest(
    "v1", "LimitRange", "d", spec={"limits": [{"type": "Container", "default": {"cpu": "500"}}]}
)
ELSEWHERE = manifest(
    "node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", scheduling={"nodeSelector": {"vm": "yes"}}
)
USUAL_ONLY = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["usual"]}]}
ONE_POD = manifest("v1", "ResourceQuota", "few", spec={"hard": {"pods": "1"}, "scopeSelector": USUAL_ONLY})


@pytest.mark.parametrize(
    ("others", "says"),
    [
        ([], "Yes"),
        ([DEFAULT_CPU], "cpu"),
        ([ELSEWHERE], "NoMatchingNodes"),
        ([ONE_POD], "Yes"),
        ([ONE_POD, priority_class("usual", 1, globalDefault=True)], "ResourceQuota few allows only 1"),
    ],
)
def test_fit_judges_pods_as_they_would_be_admitted(tmp_path, others, says):
    pool = {"name": "h100", "nodes": 2, "gpus": {"model": "H100", "count": 4, "driver": "dra"}}
    (tmp_path / "fleet.yaml").write_text(json.dumps({"version": 1, "pools": [pool]}))
    text = yaml.safe_dump_all([gang_job("train", 2, template="gpu", runtimeClassName="vm"), *others])

    result = invoke("fit", "-f", "-", "--fleet", tmp_path / "fleet.yaml", stdin=text, code=int(says != "Yes"))

    assert says.lower() in " ".join(result.out.split()).lower()
