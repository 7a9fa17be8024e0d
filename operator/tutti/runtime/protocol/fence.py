"""The fence: a webhook that makes the leader the single point of order for new device allocations.

kube-scheduler keeps allocated devices in a plain set. If two claims hold one device even for an instant and
one lets go, it gives the device to a third pod. So an overlap must never be stored.
"""

import asyncio
import math
import secrets
import time
from collections.abc import Callable

import structlog

from tutti.cluster.client import ApiError, Client
from tutti.cluster.informers import Informers
from tutti.model import names
from tutti.model.claims import Allocation, Claim
from tutti.model.raw import Json, version_of
from tutti.model.resources import CLAIMS
from tutti.policy.fencing import FenceState
from tutti.runtime.metrics.registry import Metrics
from tutti.runtime.settings import Settings
from tutti.runtime.webhooks.hooks import Allowed, Hook, Refusal, Review

log = structlog.get_logger()

TIMEOUT_SECONDS = 3
PROOF_SECONDS = 5.0
IDLE_PROBE_SECONDS = 30.0

# The field manager is the one part of a request that its sender chooses and a webhook's conditions can read.
_MANAGER = "tutti-leader-"
_PROBE = "tutti-fence-probe-"
_ANSWER = "the fence is live"
_IS_OWN = f"has(request.options.fieldManager) && request.options.fieldManager.startsWith('{_MANAGER}')"
_IS_NEW_ALLOCATION = (
    f"request.operation == 'CREATE' ? request.dryRun && request.name.startsWith('{_PROBE}') : "
    "has(object.status) && has(object.status.allocation) && "
    "!(has(oldObject.status) && has(oldObject.status.allocation))"
)


def _hook(name: str, writer: str, failure_policy: str) -> Hook:
    claims = {"apiGroups": [CLAIMS.group], "apiVersions": [CLAIMS.version], "scope": "Namespaced"}
    settings = {
        "rules": [
            {**claims, "operations": ["UPDATE"], "resources": ["resourceclaims/status"]},
            {**claims, "operations": ["CREATE"], "resources": ["resourceclaims"]},
        ],
        "matchConditions": [{"name": "new-allocation", "expression": f"({_IS_NEW_ALLOCATION}) && {writer}"}],
        "failurePolicy": failure_policy,
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": TIMEOUT_SECONDS,
    }
    return Hook(name, mutating=False, settings=settings, leader_only=True)


# Others' writes fail open, so that the cluster never depends on Tutti. Its own fail closed.
HOOKS = (_hook("fence", f"!({_IS_OWN})", "Ignore"), _hook("fence-own", f"({_IS_OWN})", "Fail"))


async def fence_problem(client: Client, namespace: str, manager: str = "tutti-probe") -> str:
    """Send a dry run that the leader's fence answers. Returns what is wrong, or "" if it did."""
    claim = {"metadata": {"namespace": namespace, "name": _PROBE + secrets.token_hex(8)}, "spec": {}}
    try:
        await client.create(CLAIMS, claim, dryRun="All", fieldManager=manager)
    except ApiError as error:
        if error.transient and "webhook" not in error.message:
            raise
        return "" if _ANSWER in error.message else error.message
    return "the API server does not reach the leader's fence"


class Fence:
    def __init__(
        self,
        informers: Informers,
        metrics: Metrics,
        settings: Settings,
        term: str,
        on_unseen: Callable[[str, Allocation | None], None],
    ) -> None:
        self.state = FenceState(on_unseen)
        self.manager = f"{_MANAGER}{term}"[:128]
        self.reviews: dict[str, Review] = {"fence": self._review_others, "fence-own": self._review_own}
        self.warmed_up = asyncio.Event()
        """Set once writes that an earlier leader's fence missed have had time to land."""
        self._client, self._claims = informers.client, informers.claims
        self._pods = informers.pods
        self._metrics, self._settings = metrics, settings
        self._live: bool | None = None
        self._probed_at = float("-inf")
        self._probing = asyncio.Lock()

    async def run(self, devices_exist: Callable[[], bool]) -> None:
        began = time.monotonic()
        while True:
            if self._settings.hold_devices and devices_exist():
                await self._check(patient=not self.warmed_up.is_set())
            if not self.warmed_up.is_set():
                await asyncio.sleep(began + TIMEOUT_SECONDS - time.monotonic())
                self.warmed_up.set()
            for _ in range(int(PROOF_SECONDS if self._live is False else IDLE_PROBE_SECONDS)):
                await asyncio.sleep(1)
                await self._read_overdue_claims()

    async def _read_overdue_claims(self) -> None:
        """Forget a permitted write only if a read shows that it holds nothing. The watch may be stalled."""
        now = time.monotonic()
        for claim in self.state.overdue(now):
            try:
                raw = await self._client.get(CLAIMS.path(claim.namespace, claim.name))
            except ApiError as error:
                log.warning("claim cannot be read, and its devices count as taken", cause=error.message)
                return
            if raw and raw["metadata"]["uid"] == claim.uid and (raw.get("status") or {}).get("allocation"):
                self._claims.expect(version_of(raw["metadata"]))
            else:
                self.state.forget_unwritten(claim.uid, now)

    async def is_live(self) -> bool:
        """Whether devices may be held now. Raises ApiError if the API server cannot say."""
        if not self._settings.hold_devices:
            return False
        await self.warmed_up.wait()
        async with self._probing:
            if time.monotonic() - self._probed_at > PROOF_SECONDS:
                self._conclude(await self._probe())
        return bool(self._live)

    async def _check(self, *, patient: bool) -> None:
        """At start, the API server takes a moment to pick up webhooks that have just been registered."""
        deadline = time.monotonic() + (2 * TIMEOUT_SECONDS if patient else 0)
        try:
            while (problem := await self._probe()) and time.monotonic() < deadline:
                await asyncio.sleep(0.2)
            self._conclude(problem)
        except ApiError as error:
            log.warning("fence cannot be probed", cause=error.message)

    def _conclude(self, problem: str) -> None:
        if problem and self._live is not False:
            log.error("fence is down: gangs are pinned without holding their devices", cause=problem)
        elif not problem and self._live is False:
            log.info("fence is live again")
        self._live, self._probed_at = not problem, time.monotonic()
        self._metrics.set_fence_live(self._live)

    async def _probe(self) -> str:
        """Both webhooks must answer: the one for other writers, and the one for this term."""
        client, namespace = self._client, self._settings.namespace
        return await fence_problem(client, namespace) or await fence_problem(client, namespace, self.manager)

    async def _review_others(self, request: Json) -> Allowed:
        return self._review(request, own=False)

    async def _review_own(self, request: Json) -> Allowed:
        if (request.get("options") or {}).get("fieldManager") != self.manager or not self._client.may_write():
            raise Refusal("this allocation comes from a replica of Tutti that no longer leads", 409)
        return self._review(request, own=True)

    def _review(self, request: Json, *, own: bool) -> Allowed:
        if request["operation"] == "CREATE":
            raise Refusal(_ANSWER, 403)
        claim = Claim.from_json(request["object"])
        is_placeholder = own and names.PLACEHOLDER_FOR in claim.annotations
        if not is_placeholder and (conflict := self.state.conflict(claim, own=own)):
            self._metrics.count_fence_refusal()
            # Not 409: the scheduler answers that by sending the same allocation again.
            raise Refusal(conflict, 403)
        if not own and self.state.held_rooms and self.state.is_held_from(claim, self._priority_of(claim)):
            raise Refusal("these devices are held for a gang that comes before this pod", 403)
        if not request.get("dryRun"):
            self.state.let_through(claim, version_of(request["oldObject"]["metadata"]), time.monotonic())
        return Allowed()

    def _priority_of(self, claim: Claim) -> float:
        """The highest priority among the claim's pods. A member that Tutti has placed outranks every hold."""
        pods = filter(None, (self._pods.get(claim.namespace, user.name) for user in claim.reserved_for))
        return max((math.inf if pod.pinned else pod.priority for pod in pods), default=-math.inf)
