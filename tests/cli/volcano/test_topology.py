"""Volcano's network topology, partitions and sub-groups."""

from tests.cli.volcano.test_convert import SCHEDULING, Converted, task, volcano_job
from tests.support.objects import manifest

TIERS = ("--tier", "1=example.com/rack", "--tier", "spine=example.com/block")
RACK = {"mode": "hard", "highestTierAllowed": 1}
PARTITIONS = {"totalPartitions": 2, "partitionSize": 2, "minPartitions": 1, "networkTopology": RACK}


def test_partitions_become_segments():
    job = volcano_job(
        task("master", 1),
        task("worker", 4, partitionPolicy=PARTITIONS),
        networkTopology={"mode": "soft", "highestTierName": "spine"},
        plugins={"pytorch": []},
    )
    converted = Converted(job, flags=TIERS)
    spec = converted["PodGroup/train"]["spec"]
    assert spec["minMember"] == 3 and spec["topology"] == {
        "preferred": "example.com/block",
        "segment": {"label": "example.com/rack", "size": 2, "roles": ["worker"]},
    }
    assert converted["Job/train-worker-3"]["spec"]["template"]["metadata"]["labels"]["tutti.dev/index"] == "3"
    unmapped = Converted(job)
    assert "topology" not in unmapped["PodGroup/train"]["spec"] and "--tier spine=LABEL" in unmapped.remarks


def test_sub_groups_become_segments():
    def group(minimum, **policy):
        policies = [{"name": "part", "subGroupSize": 4, "networkTopology": RACK, **policy}]
        spec = {
            "minMember": minimum,
            "subGroupPolicy": policies,
            "networkTopology": {"highestTierName": "spine"},
        }
        return Converted(manifest(SCHEDULING, "PodGroup", "train", spec=spec), flags=TIERS)

    assert group(8)["PodGroup/train"]["spec"]["topology"] == {
        "required": "example.com/block",
        "segment": {"label": "example.com/rack", "size": 4},
    }
    by_label = group(8, labelSelector={"matchLabels": {"app": "x"}})
    assert "segment" not in by_label["PodGroup/train"]["spec"]["topology"]
    assert "spec.subGroupPolicy[0] has no equivalent" in by_label.remarks
    assert group(6).result.exit_code == 2 and "must be a multiple" in group(6).remarks


def test_bad_partitions_and_tiers_are_refused():
    odd = Converted(volcano_job(task("worker", 3, partitionPolicy=PARTITIONS)), flags=TIERS)
    assert odd.result.exit_code == 2 and "no multiple of 2" in odd.remarks
    assert "--tier needs a tier and a node label" in Converted(volcano_job(), flags=("--tier", "1")).remarks
