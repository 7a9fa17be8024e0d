"""Keeps `status.telemetry`. It only informs: no decision reads it."""

from tutti.model.gang_status import TELEMETRY_VALID_SECONDS, Telemetry
from tutti.model.pods import Pod
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.world import World

_REFRESH_SECONDS = TELEMETRY_VALID_SECONDS * 2 / 3


def record_telemetry(context: StepContext, world: World) -> None:
    """Means always move a little, so they alone are stored only now and then, and with the evidence."""
    readings, stored, gang = world.gpu_readings, context.status.telemetry, context.gang
    admitted_at = context.status.admitted_at
    if readings is None or admitted_at is None or readings.at <= admitted_at or not gang.placed:
        return
    if stored and readings.at <= stored.at:
        return
    uuids = {pod.name: _uuids(world, pod) for pod in gang.placed if pod.node}
    fresh = readings.summary(gang.group.namespace, uuids)
    is_old = stored is not None and readings.at - stored.at >= _REFRESH_SECONDS
    if is_old or context.step.disrupts or _findings(fresh) != _findings(stored):
        context.set(telemetry=fresh)


def _findings(telemetry: Telemetry | None) -> object:
    return telemetry and (telemetry.gpus, telemetry.idle_gpus, telemetry.xid_errors)


def _uuids(world: World, pod: Pod) -> list[str]:
    grants = (
        grant for claim in world.claims_of(pod) if claim.allocation for grant in claim.allocation.grants
    )
    found = (world.simulator.describe(grant.device).get("uuid") for grant in grants if not grant.admin)
    return [uuid for uuid in found if uuid]
