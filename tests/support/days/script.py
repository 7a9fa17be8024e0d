"""The cluster of a seeded day, and what its users and its faults do."""

import random
from dataclasses import dataclass, field, replace

from tests.support import objects
from tests.support.virtual import DRA_GPU, gpu_nodes

NODES, NODE_GPUS, NODE_CPUS = 4, 8, 16
QUEUE_LIMITS = {"a": 16, "b": 24, "c": 32}
GUARANTEES = {"a": 8, "b": 8, "c": 0}
# The value of each PriorityClass. Pods of the class `patient` preempt nobody.
PRIORITIES = {"spot": -10, "normal": 0, "high": 100, "patient": 500, "urgent": 1000, "critical": 10_000}
WATCHES = ("pods", "resourceclaims", "podgroups", "jobs", "deployments", "resourcequotas", "limitranges")


@dataclass(frozen=True)
class Pod:
    """An ordinary pod. The other workloads add to it."""

    name: str
    limited: bool
    """It is in the namespace that has the ResourceQuota and the LimitRange."""
    gpus: int
    priority_class: str

    @property
    def priority(self):
        return PRIORITIES[self.priority_class]

    def spec(self, dra):
        wants = {"template": f"gpu{self.gpus}"} if dra else {"gpus": self.gpus}
        return {"priorityClassName": self.priority_class, **wants}


@dataclass(frozen=True)
class Gang(Pod):
    queue: str
    size: int
    minimum: int
    preemptible: bool = field(default=False, kw_only=True)
    ordered: bool = field(default=False, kw_only=True)
    """Each pod is created once the one before it runs."""


@dataclass(frozen=True)
class Training(Gang):
    runs: float
    estimate: float | None


@dataclass(frozen=True)
class Service(Gang):
    """A Deployment. If one of its name exists, this is an edit."""

    surge: bool
    """A rollout adds a pod before it takes one away."""
    revision: int = 1


@dataclass(frozen=True)
class Deletion:
    name: str


@dataclass(frozen=True)
class Quota:
    gpus: int


@dataclass(frozen=True)
class DefaultCpus:
    """What the LimitRange gives a container."""

    cpus: int


@dataclass(frozen=True)
class Stall:
    resource: str
    seconds: float


@dataclass(frozen=True)
class Outage:
    seconds: float


def cluster_objects(dra, notice_seconds):
    gpu = DRA_GPU if dra else objects.GPU
    made = gpu_nodes(*[NODE_GPUS] * NODES, dra=dra, cpu=NODE_CPUS)
    if dra:
        made.append(objects.claim_template(f"gpu{NODE_GPUS + 1}", objects.request(count=NODE_GPUS + 1)))
    for name, limit in QUEUE_LIMITS.items():
        share = {"limit": {gpu: str(limit)}} | (
            {"guaranteed": {gpu: str(GUARANTEES[name])}} if GUARANTEES[name] else {}
        )
        made.append(objects.queue(name, noticeSeconds=0 if name == "b" else notice_seconds, **share))
    for name, value in PRIORITIES.items():
        policy = "Never" if name == "patient" else "PreemptLowerPriority"
        made.append(objects.priority_class(name, value, preemptionPolicy=policy))
    return made


def limit_range(cpus):
    limits = [{"type": "Container", "defaultRequest": {"cpu": str(cpus)}}]
    return objects.manifest("v1", "LimitRange", "team", spec={"limits": limits})


def script(seed, seconds, pace):
    """(Time, action), in order. Actions come `pace` seconds apart on average, and some in bursts.

    Services and ordinary pods are deleted in the end, so that every training job can run.
    """
    rng, services, at = random.Random(seed), {}, 0.0
    actions = [(at, Quota(16)), (at, DefaultCpus(2))]
    while (at := at + _pause(rng, pace, opening=len(actions) < 24)) < seconds:
        name, roll = str(len(actions)), rng.random()
        if roll < 0.3:
            actions.append((at, _training(rng, f"train-{name}", pace)))
        elif roll < 0.62:
            pod = Pod(f"pod-{name}", rng.random() < 0.2, rng.choice([1, 1, 2, 4]), _pod_class(rng))
            lasts = pace * rng.uniform(3, 40 if pod.priority < 0 else 12)
            actions += [(at, pod), (min(at + lasts, seconds), Deletion(pod.name))]
        elif roll < 0.85:
            name = rng.choice(["serve-0", "serve-1"])
            services[name] = _edit(rng, services[name]) if name in services else _service(rng, name)
            actions.append((at, services[name]))
        elif roll < 0.9:
            actions.append(
                (at, rng.choice([Quota(rng.choice([12, 16, 24])), DefaultCpus(rng.randint(1, 4))]))
            )
        elif roll < 0.97:
            actions.append((at, Stall(rng.choice(WATCHES), min(31, pace * rng.uniform(1, 8)))))
        else:
            actions.append((at, Outage(pace * rng.uniform(0.2, 4))))
    actions += [(seconds, Deletion(name)) for name in services]
    return sorted([*_fillers(rng, seconds, pace), *actions], key=lambda action: action[0])


def _fillers(rng, seconds, pace):
    """Now and then more pods of the lowest priority than the cluster holds, so some wait for any room."""
    at = 0.0
    while at < seconds:
        for index in range(12):
            pod = Pod(f"filler-{at:.0f}-{index}", False, 4, "spot")
            yield at, pod
            yield min(at + pace * rng.uniform(8, 20), seconds), Deletion(pod.name)
        at += pace * rng.uniform(20, 40)


def _pause(rng, pace, opening):
    """The opening burst fills the cluster."""
    if opening or rng.random() < 0.3:
        return rng.uniform(0, min(2, pace / 4))
    return rng.expovariate(0.7 / pace)


def _pod_class(rng):
    return rng.choice(["spot", "spot", *PRIORITIES])


def _training(rng, name, pace):
    limited = rng.random() < 0.4
    size, gpus = rng.choice([(1, 1), (2, 1), (1, 4), (4, 2), (6, 1), (3, 3), (1 if limited else 2, 8)])
    runs, kind = pace * rng.uniform(3, 12), rng.choice(["whole"] * 4 + ["elastic", "ordered"])
    return Training(
        name,
        limited,
        gpus,
        rng.choice(["normal", "normal", "normal", "high", "patient", "urgent"]),
        queue=rng.choice(list(QUEUE_LIMITS)),
        size=size,
        minimum=(size + 1) // 2 if kind == "elastic" else size,
        runs=runs,
        preemptible=rng.random() < 0.7,
        estimate=runs * rng.uniform(0.7, 2) if rng.random() < 0.5 else None,
        ordered=kind == "ordered",
    )


def _service(rng, name):
    priority_class, surge = rng.choice(["normal", "high", "urgent"]), rng.random() < 0.5
    return Service(name, rng.random() < 0.3, 1, priority_class, rng.choice("bc"), 2, 2, surge)


def _edit(rng, service):
    """A resize or a rollout. Some revisions fit no node, and the next one corrects that."""
    if rng.random() < 0.5:
        size = rng.randint(2, 5)
        return replace(service, size=size, minimum=size)
    gpus = rng.choice([1, 1, 1, 2, NODE_GPUS + 1]) if service.gpus <= NODE_GPUS else 1
    return replace(service, gpus=gpus, revision=service.revision + 1)
