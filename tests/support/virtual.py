"""A cluster in virtual time: the real Planner, with stand-ins for the runtime and for Kubernetes.

Controllers, the admission protocol and the kubelet all act at once, unless a test slows them down.
"""

import heapq
import itertools
import math
from collections import Counter
from dataclasses import dataclass, field, replace

from tests.support import objects
from tutti.fit.simulator import Simulator
from tutti.model import names
from tutti.model.claims import Claim, ClaimTemplate, Consumer
from tutti.model.devices import DeviceClass, Slice
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.gang_status import PodGroupStatus, StoppedOwner
from tutti.model.group import PodGroup
from tutti.model.history.ordinary_pods import OrdinaryPodAccounts
from tutti.model.namespaces import Namespace
from tutti.model.node_health import NodeHealth
from tutti.model.nodes import Node
from tutti.model.phases import Phase
from tutti.model.pods import Pod, PodPhase, Progress
from tutti.model.priorities import DisruptionBudget, PriorityClass
from tutti.model.priority_grant import PriorityGrant
from tutti.model.provisioning.orders import Orders
from tutti.model.queue import Queue
from tutti.model.raw import Owner
from tutti.model.reservation import Reservation
from tutti.model.updates import updated
from tutti.model.workload import GangPlan, RolePlan, Workload
from tutti.policy.lifecycle import steps
from tutti.policy.lifecycle.lifecycle import Lifecycle, commit
from tutti.policy.planner import actions, events
from tutti.policy.planner.planner import Planner

START = 1_800_000_000.0
NAMESPACE = "default"
DRA_GPU = objects.DRIVER + names.DEVICE_CLASS_SUFFIX

_KINDS = {
    "Node": Node,
    "ResourceSlice": Slice,
    "DeviceClass": DeviceClass,
    "ResourceClaim": Claim,
    "ResourceClaimTemplate": ClaimTemplate,
    "Queue": Queue,
    "Reservation": Reservation,
    "PriorityClass": PriorityClass,
    "PriorityGrant": PriorityGrant,
    "PodDisruptionBudget": DisruptionBudget,
    "Namespace": Namespace,
    "Pod": Pod,
}


def value_of(raw):
    """The model's value for a manifest, as if the API server had stored it."""
    metadata = {"namespace": NAMESPACE, "generation": 1, "uid": f"{raw['kind']}/{raw['metadata']['name']}"}
    return _KINDS[raw["kind"]].from_json({**raw, "metadata": metadata | raw["metadata"]})


def role(name, count, *, upfront=None, after_running=(), after_completed=(), **pod_spec):
    template = replace(value_of(objects.pod(name, labels={names.ROLE: name}, **pod_spec)), planned=True)
    if upfront is None:
        upfront = 0 if after_running or after_completed else count
    return RolePlan(name, count, template, upfront, tuple(after_running), tuple(after_completed))


@dataclass
class Job:
    name: str
    namespace: str
    spec: PodGroupSpec
    roles: tuple
    runs: float
    submitted: float
    suspended: bool = False
    finished: bool = False
    frozen: bool = False
    """Its controller makes no pods."""
    loses_member_after: float | None = None
    """In its first attempt a pod is deleted after this long, and not replaced."""
    pods: dict = field(default_factory=dict)
    starts: list = field(default_factory=list)
    """When each attempt was admitted."""
    evictions: list = field(default_factory=list)
    """The audit record of each, with its time."""
    events: list = field(default_factory=list)


def _raise(error):
    raise error


class VirtualCluster:
    def __init__(self, *manifests, termination=0.0, claim_lag=0.0):
        """Deleted pods last for `termination` seconds, and their claims for `claim_lag` more."""
        self.now = START
        self.jobs = {}
        self.status_writes = 0
        self.preempted = {}
        """By name, when each ordinary pod was preempted."""
        self.after_each_pass = lambda: None
        self.on_error = _raise
        self.admission_seconds = 0.0
        self.long_searches, self.long_search_seconds = [], 1.0
        self.on_start = lambda pod: pod
        """Gives a member as its kubelet leaves it, which is running unless a test says otherwise."""
        self.is_undone = lambda admission: False
        self._termination, self._claim_lag = termination, claim_lag
        self._stored, self._agenda, self._numbers = {}, [], itertools.count(1)
        self.signals, self._refusals = None, {}
        self._unsynced, self._terms = set(), itertools.count(1)
        self.restart()
        self.apply(*manifests)

    @property
    def world(self):
        return self.planner.world

    @property
    def scheduler(self):
        return self.planner.scheduler

    def restart(self, restarts_per_minute=1000, backstop_seconds=10):
        """A new leader, which knows only what is stored. What the last one had under way is dropped."""
        lifecycle = Lifecycle(restarts_per_minute, backstop_seconds)
        self.planner = Planner(f"s{next(self._terms)}x", lifecycle, signals=self.signals)
        self._events = [events.ObjectChanged(None, self._stored[key]) for key in sorted(self._stored)]
        self._admissions, self._wake_at = {}, self.now
        self.orders = Orders()
        self.held_rooms, self.ordinary_pods = (), OrdinaryPodAccounts()

    def post(self, event):
        self._events.append(event)

    def apply(self, *manifests):
        for raw in manifests:
            self.put((raw["kind"], raw["metadata"]["name"]), value_of(raw))

    def remove(self, kind, name):
        self.put((kind, name), None)

    def put(self, key, value):
        old = self._stored.pop(key, None)
        if isinstance(value, PodGroup) and old:
            value = replace(value, version=old.version + 1)
        if value is not None:
            self._stored[key] = value
        if old is not None or value is not None:
            self.post(events.ObjectChanged(old, value))

    def submit(self, name, size=0, *, roles=(), runs=math.inf, namespace=NAMESPACE, settle=True, **options):
        """`options` are fields of the PodGroup's spec, in snake case, or else `objects.pod_spec`'s."""
        spec = {key: options.pop(key) for key in list(options) if key in PodGroupSpec.model_fields}
        roles = tuple(roles) or (role("worker", size, **options),)
        spec = PodGroupSpec(**{"min_member": sum(each.count for each in roles), **spec})
        job = self.jobs[name] = Job(name, namespace, spec, roles, runs, self.now)
        owner = Owner("batch/v1", "Job", name, f"job/{name}")
        labels, created = {names.WORKLOAD_ID: name}, float(int(self.now))
        group = PodGroup(
            name, namespace, name, 1, 1, created, False, labels, {}, owner, spec, PodGroupStatus()
        )
        self.put(("PodGroup", name), group)
        self._put_workload(job)
        if settle:
            self.advance(0.01)
        return job

    def delete(self, name):
        job = self.jobs.pop(name)
        self.remove("Job", name)
        self.remove("PodGroup", name)
        for pod in list(job.pods.values()):
            self.delete_pod(job, pod)

    def finish(self, name, role=None):
        """The job succeeds, or only the pods of one role do."""
        job = self.jobs[name]
        for pod in list(job.pods.values()):
            if pod.node and role in (None, pod.role):
                self._put_pod(job, replace(pod, phase=PodPhase.SUCCEEDED))
                self._later(self._claim_lag, self._remove_claims, pod)
        job.finished = role is None
        job.roles = tuple(replace(each, count=0) if each.name == role else each for each in job.roles)
        self._put_workload(job)

    def fail(self, name, *pods):
        """These members exit with an error."""
        for pod in pods:
            failed = replace(pod, phase=PodPhase.FAILED, progress=replace(pod.progress, exit_codes=(1,)))
            self._put_pod(self.jobs[name], failed)
            self._later(self._claim_lag, self._remove_claims, pod)
        self.advance()

    def checkpoint(self, name, members=None):
        self.set_progress(name, members, checkpointed_at=int(self.now))

    def set_progress(self, name, members=None, **progress):
        for pod in self.running(name)[:members]:
            self._put_pod(self.jobs[name], replace(pod, progress=replace(pod.progress, **progress)))

    def annotate(self, name, key, value):
        group = self._stored["PodGroup", name]
        self.put(("PodGroup", name), replace(group, annotations={**group.annotations, key: value}))

    def status(self, name):
        return self._stored["PodGroup", name].status

    def grant_status(self, name):
        return self._stored["PriorityGrant", name].status

    def node_health(self, name):
        return self._stored.get(("NodeHealth", name), NodeHealth(name))

    def change_node(self, name, **fields):
        self.put(("Node", name), replace(self._stored["Node", name], **fields))
        self.advance()

    def ask_to_evict(self, *pods):
        """Returns the webhook's refusal for each. An empty one lets the eviction go ahead."""
        for pod in pods:
            self.post(events.EvictionRequested(pod.uid, pod))
        self.advance()
        return [self._refusals.pop(pod.uid) for pod in pods]

    def queue_status(self, name):
        return self._stored["Queue", name].status

    def reservation_status(self, name):
        return self._stored["Reservation", name].status

    def running(self, name):
        return [p for p in self.jobs[name].pods.values() if p.phase is PodPhase.RUNNING and not p.deleting]

    def nodes(self, name):
        return {pod.node for pod in self.running(name)}

    def evicted(self):
        """The jobs that were ever evicted whole."""
        return {name for name, job in self.jobs.items() if any(record["whole"] for record in job.evictions)}

    def advance(self, seconds=0.0):
        end = self.now + seconds
        for _ in range(1_000_000):
            while self._agenda and self._agenda[0][0] <= self.now:
                _, _, action, arguments = heapq.heappop(self._agenda)
                action(*arguments)
            if self._pass():
                continue
            times = (self._wake_at, *(item[0] for item in self._agenda[:1]))
            due = min((at for at in times if at is not None), default=math.inf)
            if due > end:
                self.now = end
                return
            self.now = max(due, self.now)
        raise AssertionError("the cluster never comes to rest")

    def _pass(self):
        """Returns whether anything happened."""
        while self._unsynced:
            if job := self.jobs.get(min(self._unsynced)):
                self._control(job)
            self._unsynced.remove(min(self._unsynced))
        return self._plan()

    def _plan(self):
        posted, self._events = self._events, []
        outcome = self.planner.run(posted, self.now)
        for _, error in outcome.errors:
            self.on_error(error)
        self._wake_at = outcome.wake_at
        for action in outcome.actions:
            self._dispatch(action)
        self.after_each_pass()
        return bool(posted or self._events or self._unsynced)

    def _dispatch(self, action):  # noqa: C901, one case each
        """What the engine does."""
        match action:
            case actions.Admit():
                self._hold(action.admission)
            case actions.RecheckAnswered():
                self._end_placement(self._admissions.pop(action.placement_id), action.result)
            case actions.UndoUncommitted():
                self._undo_holds(action.gang.waiting)
                self.post(events.RepairEnded(action.gang.uid))
            case actions.UndoOrphanHolds():
                self._undo_holds(action.pods)
            case actions.Nominate():
                self._nominate(action.pods)
            case actions.HoldDevices():
                self.held_rooms = action.rooms
            case actions.PlaceOrders():
                self.orders = action.orders
            case actions.DeferStatus():
                self._take(action.gang, replace(action.step, effects=[]))
            case actions.CarryOutStep():
                step = replace(action.step, effects=action.effects)
                if step.write_within:
                    step = replace(step, write_within=None, announcements=[])
                self._take(action.gang, step)
                self.post(events.StepEnded(action.gang.uid, events.StepResult.DONE, action.effects))
            case actions.WriteNodeHealth():
                for name, status in action.by_node.items():
                    stored = self._stored.get(("NodeHealth", name), NodeHealth(name))
                    self.put(("NodeHealth", name), status and replace(stored, status=status))
            case actions.WriteGrantStatuses():
                for name, status in action.by_name.items():
                    self.status_writes += 1
                    self.put(
                        ("PriorityGrant", name), replace(self._stored["PriorityGrant", name], status=status)
                    )
            case actions.BillOrdinaryPods():
                self.ordinary_pods.count(action.count)
            case actions.EvictionAnswered():
                self._refusals[action.id] = action.refusal
            case actions.RunLongSearch(search):
                self.long_searches.append(search)
                self._later(self.long_search_seconds, self._end_long_search, search)
            case actions.WriteQueueStatuses():
                for name, status in action.by_name.items():
                    self.put(("Queue", name), replace(self._stored["Queue", name], status=status))
            case actions.WriteReservationStatuses():
                for name, status in action.by_name.items():
                    self.status_writes += 1
                    self.put(("Reservation", name), replace(self._stored["Reservation", name], status=status))
            case _:
                assert isinstance(action, actions.CleanUpGang | actions.ReserveCountedDevices), action

    def _end_long_search(self, search):
        self.post(events.LongSearchEnded(search, Simulator.answer(search, lambda: True)))

    def _nominate(self, pods):
        for pod, node in pods:
            if self._stored.get(("Pod", pod.uid)) is pod:
                self._put_pod(self.jobs[pod.gang], replace(pod, nominated=node))

    def _hold(self, admission):
        placement, job = admission.placement, self.jobs[admission.placement.gang_uid]
        self._admissions[placement.id] = admission
        for assignment in placement.assignments:
            for hold in assignment.claims:
                claim = self._stored["ResourceClaim", hold.claim.name]
                users = (*claim.reserved_for, Consumer(assignment.pod.uid, assignment.pod.name))
                self.put(
                    ("ResourceClaim", claim.name),
                    replace(claim, allocation=hold.allocation, reserved_for=users),
                )
            where = {"nominated": assignment.node, "pinned": assignment.node, "placement": placement.id}
            self._put_pod(job, replace(job.pods[assignment.pod.uid], **where))
        self._later(self.admission_seconds, self._request_check, placement)

    def _request_check(self, placement):
        if placement.id in self._admissions:
            self.post(events.RecheckRequested(placement, devices_held=True))

    def _undo_holds(self, pods):
        for pod in filter(None, (self._stored.get(("Pod", pod.uid)) for pod in pods)):
            group = self._stored.get(("PodGroup", pod.gang))
            nominated = pod.nominated if group and group.status.is_preemptor else ""
            self._put_pod(self.jobs[pod.gang], replace(pod, nominated=nominated, pinned="", placement=""))
            for claim in filter(None, (self._stored.get(("ResourceClaim", n)) for n in pod.resource_claims)):
                users = tuple(user for user in claim.reserved_for if user.uid != pod.uid)
                allocation = claim.allocation if users else None
                self.put(
                    ("ResourceClaim", claim.name), replace(claim, allocation=allocation, reserved_for=users)
                )

    def _end_placement(self, admission, checked):
        placement = admission.placement
        if isinstance(checked, str) or self.is_undone(admission):
            self._undo_holds(assignment.pod for assignment in placement.assignments)
            cause = checked if isinstance(checked, str) else "it lost a race"
            self.post(events.PlacementEnded(placement, events.Failure(cause)))
        else:
            self._commit(admission, checked)
            self.post(events.PlacementEnded(placement))

    def _commit(self, admission, gang):
        job = self.jobs[gang.uid]
        if gang.status.phase is Phase.PENDING:
            job.starts.append(self.now)
            if job.loses_member_after is not None and len(job.starts) == 1:
                self._later(job.loses_member_after, self._lose_member, job)
            elif job.runs < math.inf:
                self._later(job.runs, self._end_attempt, job, len(job.starts))
        self._take(gang, commit(gang, admission, self.now))
        progress = Progress(ready=True, bound_at=self.now, started_at=self.now)
        for assignment in admission.placement.assignments:
            pod = replace(job.pods[assignment.pod.uid], gates=(), node=assignment.node, nominated="")
            self._put_pod(job, self.on_start(replace(pod, phase=PodPhase.RUNNING, progress=progress)))

    def _lose_member(self, job):
        job.frozen = True
        self.delete_pod(job, self.running(job.name)[0])

    def _end_attempt(self, job, attempt):
        if self.jobs.get(job.name) is job and len(job.starts) == attempt and self.running(job.name):
            self.finish(job.name)

    def _take(self, gang, step):
        job, status = self.jobs[gang.uid], step.status
        if step.stops_owners:
            owner = StoppedOwner(api_version="batch/v1", kind="Job", name=job.name, uid=f"job/{job.name}")
            status = updated(status, stopped=(owner,))
        if step.write_within is not None:
            self.status_writes += 1
            self.put(("PodGroup", job.name), replace(self._stored["PodGroup", job.name], status=status))
        job.events += step.announcements
        audits = (announcement.audit or {} for announcement in step.announcements)
        facts = {"at": self.now, "whole": step.stops_owners}
        job.evictions += [audit | facts for audit in audits if audit.get("action") == "evict"]
        for effect in step.effects:
            self._carry_out(job, effect)

    def _carry_out(self, job, effect):
        match effect:
            case steps.StopOwners() | steps.ResumeOwners():
                if job.suspended != isinstance(effect, steps.StopOwners):
                    job.suspended, job.frozen = not job.suspended, False
                    self._put_workload(job)
            case steps.DeletePods():
                for pod in effect.pods:
                    self.delete_pod(job, job.pods[pod.uid])
            case steps.PreemptPods():
                for pod in effect.pods:
                    self.preempted[pod.name] = self.now
                    self.put(("Pod", pod.name), replace(pod, deleting=True))
                    self._later(self._termination, self.remove, "Pod", pod.name)
                    self._later(self._termination + self._claim_lag, self._remove_claims, pod)
            case steps.AnnotatePods(pods, key, value):
                told = {key.removeprefix(names.PREFIX).replace("-", "_"): value or ""}
                for pod in (job.pods[pod.uid] for pod in pods):
                    self._put_pod(job, replace(pod, progress=replace(pod.progress, **told)))

    def _control(self, job):
        """What a workload's controller does."""
        live = [pod for pod in job.pods.values() if not pod.finished and not pod.deleting]
        if job.suspended or job.finished:
            for pod in live:
                self.delete_pod(job, pod)
            return
        made, counts = Counter(pod.role for pod in live), {each.name: each.count for each in job.roles}
        running = Counter(pod.role for pod in live if pod.phase is PodPhase.RUNNING)
        for each in () if job.frozen else job.roles:
            started = all(
                running[n] >= (each.upfront if n == each.name else counts[n]) for n in each.after_running
            )
            due = started and not any(counts[name] for name in each.after_completed)
            for _ in range(made[each.name], each.count if due else min(each.count, each.upfront)):
                self._create_pod(job, each)

    def _create_pod(self, job, plan):
        name = f"{job.name}-{plan.name}-{next(self._numbers):06}"
        templates = [ref for ref in plan.template.needs.claims if ref.template_name]
        labels = {objects.JOB_LABEL: job.name, names.POD_GROUP: job.name, names.WORKLOAD_ID: job.name}
        if plan.index_label:
            live = (p for p in job.pods.values() if p.role == plan.name and not p.finished and not p.deleting)
            taken = {pod.labels[plan.index_label] for pod in live}
            labels[plan.index_label] = next(str(n) for n in itertools.count() if str(n) not in taken)
        pod = replace(
            plan.template,
            uid=name,
            name=name,
            namespace=job.namespace,
            labels=plan.template.labels | labels,
            created=float(int(self.now)),
            owner=Owner("batch/v1", "Job", job.name, f"job/{job.name}"),
            gates=(*plan.template.gates, names.GATE),
            claim_names=tuple((ref.name, f"{name}-{ref.name}") for ref in templates),
            planned=False,
        )
        self._put_pod(job, pod)
        for ref in templates:
            if template := self._stored.get(("ResourceClaimTemplate", ref.template_name)):
                claim_name, owner = f"{name}-{ref.name}", Owner("v1", "Pod", name, name)
                claim = Claim(claim_name, job.namespace, claim_name, template.spec, owner=owner)
                self.put(("ResourceClaim", claim_name), claim)

    def delete_pod(self, job, pod):
        if pod.node and not pod.finished and self._termination:
            self._put_pod(job, replace(pod, deleting=True))
            self._later(self._termination, self._remove_pod, job, pod)
        else:
            self._remove_pod(job, pod)

    def _remove_pod(self, job, pod):
        job.pods.pop(pod.uid, None)
        self.remove("Pod", pod.uid)
        self._unsynced.add(job.name)
        self._later(self._claim_lag, self._remove_claims, pod)

    def _remove_claims(self, pod):
        for _, name in pod.claim_names:
            self.remove("ResourceClaim", name)

    def _later(self, seconds, action, *arguments):
        if seconds:
            heapq.heappush(self._agenda, (self.now + seconds, next(self._numbers), action, arguments))
        else:
            action(*arguments)

    def _put_pod(self, job, pod):
        job.pods[pod.uid] = pod
        self.put(("Pod", pod.uid), pod)
        self._unsynced.add(job.name)

    def _put_workload(self, job):
        workload = Workload(
            ref=Owner("batch/v1", "Job", job.name, f"job/{job.name}"),
            namespace=job.namespace,
            version=next(self._numbers),
            id=job.name,
            gangs=(GangPlan(job.name, job.spec, job.roles),),
            suspended=job.suspended,
            stopped_by_tutti=job.suspended,
            finished=Phase.SUCCEEDED if job.finished else None,
        )
        self.put(("Job", job.name), workload)
        self._unsynced.add(job.name)


def gpu_nodes(*gpus, dra=False, prefix="n", **node_fields):
    """Nodes n0, n1... with so many GPUs each. With `dra`, templates gpu1 to gpu8 ask for that many."""
    made = [objects.node(f"{prefix}{i}", gpus=0 if dra else n, **node_fields) for i, n in enumerate(gpus)]
    if dra:
        made += [objects.resource_slice(f"{prefix}{i}", n) for i, n in enumerate(gpus) if n]
        made += [objects.claim_template(f"gpu{n}", objects.request(count=n)) for n in range(1, 9)]
        made.append(objects.device_class())
    return made
