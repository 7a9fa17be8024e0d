"""The pods that Spark makes for a SparkApplication, as far as scheduling goes."""

import pytest

from tests.support.workloads import example
from tutti.cluster.workloads.kinds.spark_application import ADAPTER
from tutti.cluster.workloads.paths import Edit
from tutti.cluster.workloads.submission import describe, submit
from tutti.model import names
from tutti.model.annotations import InvalidWorkload
from tutti.model.quantity import UNIT


def application(executor=None, settings=None, **spec):
    (raw,) = example("sparkapplication", **(settings or {}))
    raw["metadata"]["namespace"] = "default"
    raw["spec"] |= {"executor": executor or {}, **spec}
    return raw


def executor_of(raw):
    return describe(raw).gangs[0].roles[1].template


@pytest.mark.parametrize(
    ("raw", "mebibytes"),
    [
        (application(), 1024 + 384),
        (application({"memory": "8G"}), 8192 + 819),
        (application({"memory": "8g"}, type="Python"), 8192 + 3276),
        (application({"memory": "8g"}, memoryOverheadFactor="0.5"), 8192 + 4096),
        (application({"memory": "2048", "memoryOverhead": "1gb"}), 2048 + 1024),
        (application({"memory": "1g"}, sparkConf={"spark.executor.memory": "9g"}), 1024 + 384),
        (application(sparkConf={"spark.executor.memory": "2g"}), 2048 + 384),
        (application(type="Python", sparkConf={"spark.executor.pyspark.memory": "100"}), 1024 + 409 + 100),
        (
            application(
                sparkConf={"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "1048576"}
            ),
            1024 + 384 + 1,
        ),
    ],
)
def test_memory_is_the_heap_and_all_that_spark_adds(raw, mebibytes):
    assert executor_of(raw).needs.requests["memory"] == mebibytes * 2**20 * UNIT


GPU_CONF = {"spark.executor.resource.gpu.vendor": "nvidia.com", "spark.executor.resource.gpu.amount": "2"}
SIDECAR = {"name": "logs", "resources": {"requests": {"cpu": "1"}}}


@pytest.mark.parametrize(
    "raw",
    [
        application({"cores": 3, "gpu": {"name": "nvidia.com/gpu", "quantity": 2}}),
        application({"cores": 8, "coreRequest": "2000m", "sidecars": [SIDECAR]}, sparkConf=GPU_CONF),
        application(sparkConf=GPU_CONF | {"spark.executor.cores": "3"}),
    ],
)
def test_cores_and_gpus_count_however_they_are_asked_for(raw):
    requests = executor_of(raw).needs.requests
    assert (requests["cpu"], requests["nvidia.com/gpu"]) == (3 * UNIT, 2 * UNIT)


def test_node_selectors_add_up():
    conf = {"spark.kubernetes.node.selector.zone": "a", "spark.kubernetes.driver.node.selector.spot": "no"}
    raw = application({"nodeSelector": {"pool": "gpu"}}, sparkConf=conf)
    assert executor_of(raw).written["nodeSelector"] == {"zone": "a", "pool": "gpu"}


def test_the_labels_go_where_spark_reads_them_and_no_template_is_made_up():
    edit = Edit(application())
    submit(ADAPTER, edit)
    for role in ("driver", "executor"):
        assert edit.raw["spec"][role]["labels"][names.ROLE] == role
        assert "template" not in edit.raw["spec"][role]


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (application(mode="client"), "set spec.mode to cluster"),
        (application({"memory": "4Gi"}), "write it like 512m or 4g"),
        (application({"annotations": {"tutti.dev/queue": "a"}}), "no effect in spec.executor"),
        (
            application({"instances": 4}, sparkConf={"spark.kubernetes.allocation.maxPendingPods": "2"}),
            "below the 4 executors",
        ),
    ],
)
def test_what_could_never_run_is_refused(raw, message):
    with pytest.raises(InvalidWorkload, match=message):
        describe(raw)


def test_a_minimum_that_dynamic_allocation_may_undercut_gets_a_warning():
    raw = application({"instances": 4}, {"min_member": 3}, dynamicAllocation={"enabled": True})
    (warning,) = submit(ADAPTER, Edit(raw))
    assert "set minExecutors to 2" in warning
