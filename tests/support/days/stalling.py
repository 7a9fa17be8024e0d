"""The virtual cluster with watches that stall silently, and an operator that goes down.

As in the runtime, a write's answer updates the view, and the reads before a commit or a stop end a stall.
"""

from dataclasses import replace

from tests.support.virtual import VirtualCluster
from tutti.model.outages import Outages
from tutti.policy.lifecycle import steps
from tutti.policy.planner import actions, events

_KINDS = {
    "pods": "Pod",
    "resourceclaims": "Claim",
    "podgroups": "PodGroup",
    "jobs": "Workload",
    "deployments": "Workload",
    "resourcequotas": "ResourceQuota",
    "limitranges": "LimitRange",
}


class StallingCluster(VirtualCluster):
    def __init__(self, *manifests, **options):
        self._stalled, self._held_back = set(), []
        self._outages, self._down_until = Outages(), None
        super().__init__(*manifests, **options)

    def stall(self, resource, seconds):
        self._stalled.add(_KINDS[resource])
        self._later(seconds, self._catch_up)

    def go_down(self, seconds):
        """Meanwhile no member can be created, and the fence keeps nothing."""
        self._down_until = max(self._down_until or 0, self.now + seconds)
        self._outages = self._outages.plus(self.now, self._down_until)
        self._admissions, self.held_rooms = {}, ()
        self._later(seconds, self._come_up)

    def post(self, event):
        if isinstance(event, events.ObjectChanged) and type(event.new or event.old).__name__ in self._stalled:
            self._held_back.append(event)
        else:
            super().post(event)

    def _catch_up(self):
        self._events += self._held_back
        self._stalled, self._held_back = set(), []

    def _come_up(self):
        if self._down_until is not None and self.now >= self._down_until:
            self._down_until = None
            self._catch_up()
            self.restart()
            self.post(events.OutagesChanged(self._outages))
            self._unsynced |= self.jobs.keys()

    def _create_pod(self, job, plan):
        if self._down_until is None:
            super()._create_pod(job, plan)

    def _plan(self):
        if self._down_until is None:
            return super()._plan()
        self._events, self._wake_at = [], None
        return False

    def _dispatch(self, action):
        match action:
            case actions.Admit(admission) if not self._can_hold(admission.placement):
                self._catch_up()
                self.post(events.PlacementEnded(admission.placement, events.Failure("a write was refused")))
            case actions.CarryOutStep() if self._is_stale(action):
                self._catch_up()
                self.post(events.StepEnded(action.gang.uid, events.StepResult.STALE))
            case actions.DeferStatus() if action.gang.uid not in self.jobs:
                pass
            case _:
                super()._dispatch(action)
        if "PodGroup" in self._stalled and isinstance(action, actions.CarryOutStep | actions.DeferStatus):
            self._events += [event for event in self._held_back if _is_group(event, action.gang.uid)]
            self._held_back = [event for event in self._held_back if not _is_group(event, action.gang.uid)]

    def _request_check(self, placement):
        self._catch_up()
        super()._request_check(placement)

    def _commit(self, admission, gang):
        self._catch_up()
        super()._commit(admission, gang)

    def _carry_out(self, job, effect):
        if hasattr(effect, "pods"):
            effect = replace(effect, pods=tuple(pod for pod in effect.pods if pod.uid in job.pods))
        super()._carry_out(job, effect)

    def _can_hold(self, placement):
        """False if a pod or claim has gone, or the fence knows that a device is taken."""
        claims = {name: claim for (kind, name), claim in self._stored.items() if kind == "ResourceClaim"}
        taken = {
            device for claim in claims.values() if claim.allocation for device in claim.allocation.devices
        }
        holds = [hold for assignment in placement.assignments for hold in assignment.claims]
        return (
            placement.gang_uid in self.jobs
            and all(("Pod", assignment.pod.uid) in self._stored for assignment in placement.assignments)
            and all(hold.claim.name in claims and taken.isdisjoint(hold.allocation.devices) for hold in holds)
        )

    def _is_stale(self, action):
        stops = action.step.disrupts or any(
            isinstance(effect, steps.PreemptPods) for effect in action.effects
        )
        return action.gang.uid not in self.jobs or (stops and bool(self._held_back))


def _is_group(event, uid):
    return getattr(event.new or event.old, "uid", None) == uid
