"""A SparkApplication: the role `driver`, and `executor`, whose pods the driver makes once it runs.

Its pod templates are optional. Spark and the operator's webhook build each pod from the role's own fields and
from `sparkConf`, so the adapter works out the same as far as scheduling goes.
"""

import re
from typing import Any, ClassVar

from tutti.cluster.workloads.adapter import Adapter, Part
from tutti.cluster.workloads.paths import Path, dig
from tutti.model.annotations import InvalidWorkload, quote
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.phases import Phase
from tutti.model.raw import Json, Resource

_DRIVER, _EXECUTOR = "driver", "executor"
_MEBIBYTE = 1 << 20
_LEAST_OVERHEAD_MEBIBYTES = 384
_MAX_PENDING = "spark.kubernetes.allocation.maxPendingPods"


class SparkApplication(Adapter):
    resource = Resource("sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkapplications")
    slug = "spark"
    template_patterns = (("spec", _DRIVER, "template"), ("spec", _EXECUTOR, "template"))
    name_labels = ("sparkoperator.k8s.io/app-name",)
    role_labels = ("spark-role",)
    phase_path = ("status", "applicationState", "state")
    endings: ClassVar = {"COMPLETED": Phase.SUCCEEDED, "FAILED": Phase.FAILED}
    # The operator deletes only the driver, and executors would run on until that is gone.
    stop_removes_pods = False

    def role_at(self, raw: Json, path: Path) -> str:
        return str(path[1])

    def pod_metadata(self, raw: Json) -> list[tuple[str, Path]]:
        return [(role, ("spec", role)) for role in (_DRIVER, _EXECUTOR)]

    def parts(self, raw: Json) -> list[Part]:
        spec = raw["spec"]
        if dig(spec, "mode", default="cluster") != "cluster":
            raise InvalidWorkload("its driver is no pod that could be stopped; set spec.mode to cluster")
        size, minimum = _executors(spec)
        return [
            Part(_DRIVER, _template(spec, _DRIVER), 1, essential=True),
            Part(
                _EXECUTOR,
                _template(spec, _EXECUTOR),
                size,
                minimum=minimum,
                upfront=0,
                after_running=(_DRIVER,),
            ),
        ]

    def independence(self, raw: Json) -> str:
        return "Spark works with the executors that it has"

    def check(self, raw: Json, spec: PodGroupSpec) -> list[str]:
        floors = [role.min_member for role in spec.roles or () if role.name == _EXECUTOR]
        needed, kept = max([spec.min_member - 1, *floors]), _executors(raw["spec"])[1]
        if int(_conf(raw["spec"], _MAX_PENDING, needed)) < needed:
            raise InvalidWorkload(
                f"{_MAX_PENDING} is below the {needed} executors that have to start together; raise it"
            )
        if kept is not None and kept < needed:
            return [
                f"dynamic allocation may leave {kept} executors, and a gang with fewer than {needed} has "
                f"lost members; set minExecutors to {needed}"
            ]
        return []


def _conf(spec: Json, key: str, default: Any = None) -> Any:
    return dig(spec, "sparkConf", key, default=default)


def _is_on(spec: Json, key: str) -> bool:
    return str(_conf(spec, key)).strip().lower() == "true"


def _executors(spec: Json) -> tuple[int, int | None]:
    """How many executors the driver asks for at first and, with dynamic allocation, how few it may keep."""
    instances = dig(spec, _EXECUTOR, "instances", default=_conf(spec, "spark.executor.instances"))
    fields = spec["dynamicAllocation"] if dig(spec, "dynamicAllocation", "enabled") else {}
    if not fields and not _is_on(spec, "spark.dynamicAllocation.enabled"):
        return 1 if instances is None else int(instances), None
    least, initial = (
        int(dig(fields, key, default=_conf(spec, f"spark.dynamicAllocation.{key}", 0)))
        for key in ("minExecutors", "initialExecutors")
    )
    return max(least, initial, int(instances or 0)), least


def _template(spec: Json, role: str) -> Json:
    own = dig(spec, role, default={})
    pod = dict(dig(own, "template", "spec", default={}))
    pod |= {key: own[key] for key in ("affinity", "priorityClassName", "hostNetwork") if own.get(key)}
    scheduler = own.get("schedulerName") or _conf(spec, "spark.kubernetes.scheduler.name")
    if scheduler:
        pod["schedulerName"] = scheduler
    pod["nodeSelector"] = {
        **dig(pod, "nodeSelector", default={}),
        **_prefixed(spec, "spark.kubernetes.node.selector."),
        **dig(spec, "nodeSelector", default={}),
        **_prefixed(spec, f"spark.kubernetes.{role}.node.selector."),
        **dig(own, "nodeSelector", default={}),
    }
    mounted = {mount["name"] for mount in own.get("volumeMounts") or ()}
    added = {
        "containers": own.get("sidecars"),
        "initContainers": own.get("initContainers"),
        "tolerations": own.get("tolerations"),
        "volumes": [volume for volume in spec.get("volumes") or () if volume["name"] in mounted],
    }
    pod["containers"] = _with_spark_container(spec, role, pod.get("containers") or [])
    pod |= {key: [*(pod.get(key) or ()), *more] for key, more in added.items() if more}
    labels = {**dig(own, "template", "metadata", "labels", default={}), **dig(own, "labels", default={})}
    return {"metadata": {"labels": labels}, "spec": pod}


def _prefixed(spec: Json, prefix: str) -> Json:
    settings = dig(spec, "sparkConf", default={})
    return {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}


def _with_spark_container(spec: Json, role: str, containers: list[Json]) -> list[Json]:
    """A template's containers, with Spark's resources on the one of Spark's name, or else on the first."""
    name, own = f"spark-kubernetes-{role}", dig(spec, role, default={})
    main, *others = sorted(containers, key=lambda each: each.get("name") != name) or [{"name": name}]
    cores = (
        own.get("coreRequest")
        or _conf(spec, f"spark.kubernetes.{role}.request.cores")
        or own.get("cores")
        or _conf(spec, f"spark.{role}.cores", 1)
    )
    memory = f"{_memory(spec, role)}Mi"
    limits = {"memory": own.get("memoryLimit") or memory, **_devices(spec, role)}
    if core_limit := own.get("coreLimit") or _conf(spec, f"spark.kubernetes.{role}.limit.cores"):
        limits["cpu"] = core_limit
    resources = dict(dig(main, "resources", default={}))
    resources["requests"] = dig(resources, "requests", default={}) | {"cpu": str(cores), "memory": memory}
    resources["limits"] = dig(resources, "limits", default={}) | limits
    return [main | {"resources": resources}, *others]


def _devices(spec: Json, role: str) -> Json:
    settings = _prefixed(spec, f"spark.{role}.resource.")
    kinds = [key.removesuffix(".vendor") for key in settings if key.endswith(".vendor")]
    devices = {f"{settings[f'{kind}.vendor']}/{kind}": settings.get(f"{kind}.amount", "0") for kind in kinds}
    gpu = dig(spec, role, "gpu", default={})
    if gpu.get("name") and gpu.get("quantity", 0) > 0:
        devices[gpu["name"]] = str(gpu["quantity"])
    return devices


def _memory(spec: Json, role: str) -> int:
    """The pod's memory in MiB: the heap, the overhead, and what an executor has outside the heap."""
    own, is_jvm = dig(spec, role, default={}), spec.get("type") in ("Java", "Scala")
    total = _mebibytes(own.get("memory") or _conf(spec, f"spark.{role}.memory", "1g"))
    if overhead := own.get("memoryOverhead") or _conf(spec, f"spark.{role}.memoryOverhead"):
        total += _mebibytes(overhead)
    else:
        factor = (
            _conf(spec, f"spark.{role}.memoryOverheadFactor")
            or spec.get("memoryOverheadFactor")
            or _conf(spec, "spark.kubernetes.memoryOverheadFactor", 0.1 if is_jvm else 0.4)
        )
        total += max(int(total * float(factor)), _LEAST_OVERHEAD_MEBIBYTES)
    if role == _EXECUTOR and spec.get("type") == "Python":
        total += _mebibytes(_conf(spec, "spark.executor.pyspark.memory", "0"))
    if role == _EXECUTOR and _is_on(spec, "spark.memory.offHeap.enabled"):
        total += _mebibytes(_conf(spec, "spark.memory.offHeap.size", "0"), unit="b")
    return total


def _mebibytes(size: object, unit: str = "m") -> int:
    """A size as the JVM writes it, where `g` is a gibibyte. `unit` holds for a bare number."""
    found = re.fullmatch(r"([0-9]{1,18})(b|[kmgtp]b?)?", str(size).strip().lower())
    if not found:
        raise InvalidWorkload(f"Spark cannot read the size {quote(size)}; write it like 512m or 4g")
    return (int(found[1]) << 10 * "bkmgtp".index((found[2] or unit)[0])) // _MEBIBYTE


ADAPTER = SparkApplication()
