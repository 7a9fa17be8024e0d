"""A seeded day in virtual time."""

from dataclasses import replace

from tests.support import objects
from tests.support.days import script
from tests.support.days.checks import Checks, SeenGang, SeenPod
from tests.support.days.kube_scheduler import KubeScheduler, size_of
from tests.support.days.stalling import StallingCluster
from tests.support.quotas import DEVICES, GPUS, AdmittingCluster, usage_of, written_role
from tests.support.virtual import NAMESPACE, START, VirtualCluster, value_of
from tutti.model.claims import Claim
from tutti.model.pod_defaults import LimitRange
from tutti.model.pods import Pod
from tutti.model.raw import Owner, format_time
from tutti.model.updates import updated
from tutti.model.workload import Rollout, Strategy, Workload
from tutti.policy.lifecycle import steps

HOUR = 3600
PACE, PATIENCE = 120, 60
FREE = "free"
REVISION = "pod-template-hash"
GRACE = "60s"


class VirtualDay(StallingCluster, AdmittingCluster):
    """Odd seeds have DRA, and even ones a device plugin."""

    def __init__(self, seed):
        self.seed, self.dra, self.asked, self.checks = seed, bool(seed % 2), {}, Checks(PATIENCE)
        self._kube_scheduler, self._changed = KubeScheduler(self, self.dra), False
        made = script.cluster_objects(self.dra, notice_seconds=30)
        super().__init__(*made, termination=20 * (seed // 2 % 2), claim_lag=0.5 * (seed // 4 % 2))
        self.admission_seconds = 2 * (seed // 8 % 2)
        self.webhook = self._admitted
        for template in (value_of(raw) for raw in made if raw["kind"] == "ResourceClaimTemplate"):
            self.put(("ResourceClaimTemplate", f"{FREE}/{template.name}"), replace(template, namespace=FREE))

    def play(self, hours, until=""):
        """Actions come for so long, and the rest may finish. A violation of the kind `until` ends the day."""
        for at, action in script.script(self.seed, hours * HOUR, PACE):
            self.advance(max(0, START + at - self.now))
            if any(each.startswith(until) for each in self.checks.violations):
                return self
            self._act(action)
        self.advance(12 * HOUR)
        self._observe()
        return self

    @property
    def unfinished(self):
        return {name: self.status(name).message for name, job in self.jobs.items() if not job.finished}

    def _act(self, action):
        match action:
            case script.Service() if action.name in self.jobs:
                self._edit(action)
            case script.Gang():
                self._submit(action)
            case script.Pod():
                self._create_ordinary_pod(action)
            case script.Deletion(name) if name in self.jobs:
                self.delete(name)
            case script.Deletion(name):
                self._kube_scheduler.delete(name)
            case script.Quota(gpus):
                self.checks.quota = gpus
                self.limit({DEVICES if self.dra else GPUS: gpus})
            case script.DefaultCpus(cpus):
                self.checks.default_cpus = cpus
                raw = script.limit_range(cpus)
                raw["metadata"]["namespace"] = NAMESPACE
                self.put(("LimitRange", "team"), LimitRange.from_json(raw))
            case script.Stall(resource, seconds):
                self.checks.excuse(self.now, seconds)
                self.stall(resource, seconds)
            case script.Outage(seconds):
                self.checks.excuse(self.now, seconds)
                self.checks.fence_is_down(self.now, seconds * self.dra)
                self.go_down(seconds)

    def _submit(self, gang):
        self.asked[gang.name] = gang
        options = {"queue": gang.queue, "min_member": gang.minimum, "grace_period": GRACE, "max_retries": 100}
        if isinstance(gang, script.Training):
            options |= {"runs": gang.runs, "preemptible": gang.preemptible}
            options |= {"expected_duration": f"{gang.estimate:.0f}s"} if gang.estimate else {}
        self.submit(gang.name, roles=[self._role(gang)], namespace=_namespace(gang), settle=False, **options)

    def _edit(self, service):
        job, group = self.jobs[service.name], self._stored["PodGroup", service.name]
        self.asked[service.name] = service
        job.roles, job.spec = (self._role(service),), updated(job.spec, min_member=service.minimum)
        self._put_workload(job)
        if job.spec != group.spec:
            self.put(("PodGroup", job.name), replace(group, spec=job.spec, generation=group.generation + 1))

    def _role(self, gang):
        stages = {"upfront": 1, "after_running": ["worker"]} if gang.ordered else {}
        plan = written_role("worker", gang.size, **stages, **gang.spec(self.dra))
        revision = {REVISION: str(gang.revision)} if isinstance(gang, script.Service) else {}
        template = replace(plan.template, namespace=_namespace(gang), labels=plan.template.labels | revision)
        return replace(plan, template=template)

    def _admitted(self, pod):
        """What the API server's admission plugins make of a pod."""
        spec, name = pod.written, pod.written["priorityClassName"]
        requests = {"cpu": str(self.checks.default_cpus)} if pod.namespace == NAMESPACE else {}
        containers = [c | {"resources": c["resources"] | {"requests": requests}} for c in spec["containers"]]
        needs = value_of(objects.pod(pod.name) | {"spec": spec | {"containers": containers}}).needs
        ranked = {"priority": script.PRIORITIES[name], "may_preempt": name != "patient"}
        return replace(pod, needs=needs, written=None, **ranked)

    def _create_ordinary_pod(self, asked):
        raw = objects.pod(asked.name, namespace=_namespace(asked), **asked.spec(self.dra))
        raw["metadata"]["creationTimestamp"] = format_time(int(self.now))
        pod = self._admitted(replace(value_of(raw), written=raw["spec"]))
        if not self.dra:
            if self._has_room(pod):
                self.put(("Pod", pod.uid), pod)
            return
        name, spec = f"{pod.name}-gpu", self._stored["ResourceClaimTemplate", f"gpu{asked.gpus}"].spec
        claim = Claim(name, pod.namespace, name, spec, owner=Owner("v1", "Pod", pod.name, pod.uid))
        if self._has_room(claim):
            self.put(("Pod", pod.uid), replace(pod, claim_names=(("gpu", name),)))
            VirtualCluster.put(self, ("ResourceClaim", name), claim)

    def _has_room(self, value):
        if value.namespace != NAMESPACE:
            return True
        stored = (each for each in self._stored.values() if isinstance(each, Pod | Claim))
        ((name, hard),) = self.hard.items()
        used = sum(usage_of(each)[name] for each in stored if each.namespace == NAMESPACE)
        return not usage_of(value)[name] or used + usage_of(value)[name] <= hard

    def _control(self, job):
        serves = isinstance(self.asked[job.name], script.Service)
        if serves and not job.suspended:
            self._roll_out(job, self.asked[job.name])
        else:
            super()._control(job)
        if serves and self._stored["Job", job.name].rollout != self._rollout(job):
            self._put_workload(job)

    def _roll_out(self, job, service):
        """One move of the Deployment controller, with a surge of one pod or one pod unavailable."""
        live = sorted((pod for pod in job.pods.values() if not pod.deleting), key=lambda pod: bool(pod.node))
        new = [pod for pod in live if pod.labels[REVISION] == str(service.revision)]
        old = [pod for pod in live if pod.labels[REVISION] != str(service.revision)]
        least = service.size - (not service.surge)
        if len(new) > service.size:
            self.delete_pod(job, new[0])
        elif len(new) < service.size and len(live) < service.size + service.surge:
            self._create_pod(job, job.roles[0])
        elif old and len(old) + sum(bool(pod.node) for pod in new) > least:
            self.delete_pod(job, old[0])

    def _rollout(self, job):
        revision = str(self.asked[job.name].revision)
        outdated = any(pod.labels[REVISION] != revision for pod in job.pods.values() if not pod.deleting)
        return Rollout(revision, Strategy.POD_BY_POD, outdated=outdated)

    def put(self, key, value):
        if isinstance(value, Workload) and isinstance(self.asked[key[1]], script.Service):
            value = replace(value, finishes=False, rollout=self._rollout(self.jobs[key[1]]))
        self._changed = True
        super().put(key, value)

    def _pass(self):
        if self._changed:
            self._changed = False
            self._observe()
            self._kube_scheduler.run(on_preemption=self._observe)
        return super()._pass() or self._changed

    def _carry_out(self, job, effect):
        self._observe()
        match effect:
            case steps.PreemptPods(pods):
                self._stopped(pods, job.name)
                for pod in pods:
                    self._kube_scheduler.delete(pod.name)
                return
            case steps.StopOwners() if not job.suspended:
                self._stopped(job.pods.values(), self._evicted_for(job))
            case steps.DeletePods(pods) if not job.suspended:
                self._stopped(pods, self._evicted_for(job))
        super()._carry_out(job, effect)

    def _stopped(self, pods, for_gang):
        stored = filter(None, (self._stored.get(("Pod", pod.uid)) for pod in pods))
        self.checks.stopped([_seen(pod) for pod in stored if not pod.finished], for_gang)

    def _evicted_for(self, job):
        status = self.status(job.name)
        is_evicted = status.notice and status.notice.id == status.handled_eviction
        return status.notice.for_gang.partition("/")[2] if is_evicted else None

    def pods(self):
        return [pod for (kind, _), pod in self._stored.items() if kind == "Pod" and not pod.finished]

    def _observe(self):
        gangs = [
            SeenGang(self.asked[name], job.suspended, status.reason, status.message or "")
            for name, job in self.jobs.items()
            if not job.finished and (status := self.status(name))
        ]
        self.checks.observe(self.now, [_seen(pod) for pod in self.pods()], gangs)


def _namespace(asked):
    return NAMESPACE if asked.limited else FREE


def _seen(pod):
    return SeenPod(
        pod.uid,
        pod.name,
        pod.gang,
        pod.namespace == NAMESPACE,
        *size_of(pod),
        pod.priority,
        pod.node,
        pod.nominated,
        pod.gated,
        pod.deleting,
        pod.progress.evicted,
    )
