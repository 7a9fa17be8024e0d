"""A seeded week of a cluster that a random tree of queues shares, in virtual time.

The checks count from the pods and read the clock themselves, and share no code with the operator. Each pod
takes one GPU, so that a gang fits whenever enough GPUs are free.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from tests.support.objects import GPU, priority_class, queue
from tests.support.sharing import HOUR, flavor, models
from tests.support.virtual import DRA_GPU, VirtualCluster

MODELS = {"h100": [8, 8, 8], "l40s": [8, 4, 4]}
ZONE = "Europe/Berlin"
# From Thursday to Thursday, with the start of daylight saving time in between.
BEGINS = datetime(2027, 3, 25, tzinfo=ZoneInfo(ZONE)).timestamp()
TERMINATION = 20
# What the operator may take beyond notice and minRuntime: pods end, and their devices come free.
SLACK = 120


@dataclass
class Team:
    """A queue as the checks know it. Amounts are by model, and under "" for all models together."""

    name: str
    parent: "Team | None"
    guaranteed: dict
    limit: dict = field(default_factory=dict)
    spec: dict = field(default_factory=dict)
    window: tuple | None = None
    budget: float | None = None

    @property
    def path(self):
        return [self, *(self.parent.path if self.parent else ())]

    def is_open(self, at):
        hour, (opens, closes) = datetime.fromtimestamp(at, ZoneInfo(ZONE)).hour, self.window or (0, 0)
        return hour >= opens or hour < closes

    def manifest(self, resource):
        def quota(model):
            kinds = {"guaranteed": self.guaranteed, "limit": self.limit}
            return {kind: {resource: by[model]} for kind, by in kinds.items() if model in by}

        spec = {"parent": self.parent and self.parent.name, **quota(""), **self.spec}
        spec["flavors"] = [flavor(model, **quota(model)) for model in MODELS if quota(model)]
        if self.window:
            opens, closes = self.window
            spec["borrowingWindows"] = [{"from": f"{opens}:00", "to": f"{closes}:00", "timeZone": ZONE}]
        if self.budget:
            spec["budget"] = {"gpuHours": self.budget, "period": "Day", "timeZone": ZONE}
        return queue(self.name, **spec)


def random_tree(rng, by_model, parent=None, depth=1):
    """Guarantees never add up to more than the parent's. They are all by model, or none is."""
    whole = {model: sum(sizes) for model, sizes in MODELS.items()}
    left = dict(parent.guaranteed if parent else whole if by_model else {"": sum(whole.values())})
    teams = []
    for index in range(rng.randint(2, 3)):
        part = {key: rng.randint(amount // 3, amount * 3 // 4) for key, amount in left.items()}
        left = {key: amount - part[key] for key, amount in left.items()}
        team = Team(f"{parent.name if parent else 'q'}{index}", parent, part)
        team.spec = {"weight": rng.randint(1, 3), "noticeSeconds": rng.choice([0, 60, 600])}
        team.spec["minRuntime"] = rng.choice(["0", "0", "20m"])
        if rng.random() < 0.3:
            team.limit[""] = sum(part.values()) + rng.randint(0, 10)
        if rng.random() < 0.15:
            team.limit["h100"] = part.get("h100", 0) + rng.randint(0, 6)
        if rng.random() < 0.2:
            team.window = (rng.randint(18, 23), rng.randint(4, 8))
        if rng.random() < 0.15:
            team.budget = rng.randint(20, 100)
        teams.append(team)
        if depth < 4 and rng.random() < 0.9 - depth / 4:
            teams += random_tree(rng, by_model, team, depth + 1)
    return teams


class Week:
    def __init__(self, seed):
        self.rng, self.by_model, dra = random.Random(seed), seed % 4 > 1, seed % 2 == 1
        self.teams = {team.name: team for team in random_tree(self.rng, self.by_model)}
        queues = [team.manifest(DRA_GPU if dra else GPU) for team in self.teams.values()]
        self.cluster = VirtualCluster(
            *models(dra, **MODELS), *queues, priority_class("high", 1000), termination=TERMINATION
        )
        self.cluster.now = self._counted_at = BEGINS
        self._want = {"template": "gpu1"} if dra else {"gpus": 1}
        self._half_life = self.cluster.world.usage_half_life = 6 * HOUR if seed % 3 == 0 else 0
        self._model_of, self._entitled_since, self._seen = {}, {}, Counter()
        self._used, self._spent, self._turns, self._outside = Counter(), Counter(), set(), None
        self.violations, self.reclaims, self._passes_at_once = [], 0, 0
        self.cluster.after_each_pass = self._check

    def play(self, days=7):
        rng, cluster = self.rng, self.cluster
        while cluster.now < BEGINS + days * 24 * HOUR:
            name, model = f"job{len(self._model_of)}", rng.choice([*MODELS, *[""] * 4 * (not self.by_model)])
            self._model_of[name] = model
            options = {"nodeSelector": {"model": model}} if model else {}
            options |= {"priority_class_name": "high"} if rng.random() < 0.1 else {}
            # Half of the gangs borrow, and half are of a size that their queue is guaranteed.
            teams = list(self.teams.values())
            owners = [team for team in teams if team.guaranteed.get(model) and self._is_leaf(team)]
            team, size = rng.choice(teams), rng.choice([2, 3, 4, 6, 8])
            if owners and rng.random() < 0.5:
                team = rng.choice(owners)
                size = rng.randint(1, team.guaranteed[model])
            cluster.submit(
                name,
                size,
                queue=team.name,
                runs=rng.uniform(4, 36) * HOUR,
                preemptible=rng.random() < 0.8,
                **options,
                **self._want,
            )
            cluster.advance(rng.expovariate(1 / HOUR))
            for old in [
                n
                for n, job in cluster.jobs.items()
                if job.finished or job.submitted < cluster.now - 36 * HOUR
            ]:
                cluster.delete(old)
            if rng.random() < 0.05:
                cluster.restart()
                cluster.world.usage_half_life = self._half_life
        return self

    def _check(self):
        now = self.cluster.now
        self._passes_at_once = self._passes_at_once + 1 if now == self._counted_at else 0
        assert self._passes_at_once < 100, "a decision flaps"
        self._count_spending(now)
        self._used, jobs = Counter(), [job for job in self.cluster.jobs.values() if not job.finished]
        for job in jobs:
            for model in (pod.node.partition("-")[0] for pod in job.pods.values() if pod.node):
                self._used.update((team.name, key) for team in self._path(job) for key in ("", model))
        for team in self.teams.values():
            self._check_bounds(team, now)
        # Only a change from outside may reverse who takes from whom.
        open_teams = [team.name for team in self.teams.values() if team.is_open(now)]
        outside = ([job.name for job in jobs], open_teams, _day(now), self._exhausted(0))
        if outside != self._outside:
            self._outside, self._turns = outside, set()
        for job in jobs:
            self._check_starts_and_evictions(job)
        self._check_guarantees(jobs, now)

    def _count_spending(self, now):
        since, self._counted_at = self._counted_at, now
        if _day(since) != _day(now):
            since, self._spent = _day(now), Counter()
        for name in self.teams:
            self._spent[name] += self._used[name, ""] * (now - since) / HOUR

    def _exhausted(self, margin):
        return [t.name for t in self.teams.values() if t.budget and self._spent[t.name] >= t.budget + margin]

    def _check_bounds(self, team, now):
        for key, limit in team.limit.items():
            self._expect(self._used[team.name, key] <= limit, f"{team.name} is over its limit of {key}")
        for key, most in () if team.is_open(now) else team.guaranteed.items():
            self._expect(self._used[team.name, key] <= most, f"{team.name} borrows outside its window")

    def _check_starts_and_evictions(self, job):
        if len(job.starts) > self._seen[job.name, "starts"]:
            self._seen[job.name, "starts"] += 1
            spent = set(self._exhausted(0.1)) & {team.name for team in self._path(job)}
            freed_for_it = self._seen[job.name, "freed"] > job.starts[-1] - SLACK - 600
            self._expect(not spent or freed_for_it, f"{job.name} started on a spent budget")
        for eviction in job.evictions[self._seen[job.name, "evictions"] :]:
            self._seen[job.name, "evictions"] += 1
            if gainer := self.cluster.jobs.get((eviction.get("for_gang") or "").partition("/")[2]):
                self._seen[gainer.name, "freed"] = eviction["at"]
                protected = 1200 * (self.teams[job.spec.queue].spec["minRuntime"] != "0")
                self._expect(
                    eviction["at"] >= job.starts[-1] + protected, f"{job.name} went before minRuntime"
                )
                turn = (gainer.spec.queue, job.spec.queue, self._model_of[gainer.name])
                if turn[0] != turn[1]:
                    self.reclaims += 1
                    self._expect(
                        (turn[1], turn[0], turn[2]) not in self._turns, f"{turn} evict each other in turn"
                    )
                    self._turns.add(turn)

    def _check_guarantees(self, jobs, now):
        """The first waiting gang of each queue must start in time, if its queue's own guarantee covers it."""
        waiting = [job for job in jobs if not any(pod.node for pod in job.pods.values())]
        first = {}
        for job in sorted(waiting, key=lambda job: (job.spec.priority_class_name is None, job.submitted)):
            first.setdefault(job.spec.queue, job)
        entitled = {job.name for job in first.values() if self._is_entitled(job)}
        for name, since in self._entitled_since.items():
            self._expect(now - since <= 1200 + 600 + TERMINATION + SLACK, f"{name} waited for its guarantee")
        self._entitled_since = {name: self._entitled_since.get(name, now) for name in entitled}

    def _is_entitled(self, job):
        path, model = self._path(job), self._model_of[job.name]
        if not self._is_leaf(path[0]) or {team.name for team in path} & set(self._exhausted(-0.1)):
            return False
        size, own = job.spec.min_member, path[0]
        if self._used[own.name, ""] + size > own.limit.get("", math.inf):
            return False
        # A guarantee of any GPUs promises none of a certain model.
        if not self.by_model and (model or any("h100" in team.limit for team in path)):
            return False
        return self._used[own.name, model] + size <= own.guaranteed[model]

    def _is_leaf(self, team):
        return not any(other.parent is team for other in self.teams.values())

    def _path(self, job):
        return self.teams[job.spec.queue].path

    def _expect(self, holds, what):
        if not holds and what not in (known for _, known in self.violations):
            self.violations.append((math.floor(self.cluster.now - BEGINS), what))


def _day(at):
    return (
        datetime.fromtimestamp(at, ZoneInfo(ZONE))
        .replace(hour=0, minute=0, second=0, microsecond=0)
        .timestamp()
    )
