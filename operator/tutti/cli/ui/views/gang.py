"""One gang: what `explain`, `timeline`, `history` and `evidence` say of it."""

import asyncio
import time

from aiohttp import web

from tutti.cli.blocks import Block, Line
from tutti.cli.capacity.snapshot import PartialView, view_of
from tutti.cli.gangs import explain, timeline
from tutti.cli.gangs.evidence_bundle import summary
from tutti.cli.gangs.evidence_source import gather
from tutti.cli.report.decisions import describe, in_order
from tutti.cli.report.source import find_decisions, select
from tutti.cli.ui.answers import Answer
from tutti.cli.ui.state import ClusterState, Snapshot
from tutti.cli.ui.visit import NotFound, Page, Visit
from tutti.model.group import PodGroup
from tutti.model.history.records import DecisionRecord, Found, latest
from tutti.model.observed import ObservedWorkload
from tutti.model.workload import Workload
from tutti.policy.explaining.spans import attempts_of
from tutti.policy.lifecycle import evicted_members
from tutti.policy.lifecycle.records import decision_records
from tutti.policy.observing.decisions import decide

ANALYSIS_SECONDS = 10.0
HISTORY_SECONDS = 60.0


async def overview(visit: Visit) -> Page:
    key, state = _key(visit), visit.site.state
    group, source = await state.read(lambda snapshot: _find(snapshot, key))
    advice, history = await asyncio.gather(_advice(visit, group, source), _history(visit))
    stored = history.value.records if history.value else []
    decisions = in_order(latest([*stored, *(decision_records(group) if group and not source else ())]))
    if not group and history.value and not decisions and not history.value.gaps:
        raise NotFound(f"there is no gang {key}, and history has none")
    attempts = attempts_of(group, visit.now) if group else []
    values = {
        "key": key,
        "group": group,
        "source": source,
        "record": list(explain.record_blocks(group, visit.now)) if group else [],
        "advice": advice,
        "attempts": attempts,
        "scale": timeline.full_bar_seconds(attempts) if attempts else 0,
        "timeline": timeline,
        "describe_member": evicted_members.describe,
        "history": history,
        "decisions": decisions[::-1],
        "describe": describe,
    }
    return Page("gang.html", key, values)


def _key(visit: Visit) -> str:
    namespace, shown = visit.names["namespace"], visit.site.state.namespace
    if shown not in (None, namespace):
        raise NotFound(f"this page shows only the gangs of namespace {shown}")
    return f"{namespace}/{visit.names['name']}"


def _find(snapshot: Snapshot, key: str) -> tuple[PodGroup | None, str]:
    """The gang, and the kind of its workload if it is only observed."""
    group = next((each for each in (*snapshot.pod_groups, *snapshot.groups) if each.key == key), None)
    observed = group and snapshot.observed.get(group.uid)
    return group, observed[0].source if observed else ""


async def _advice(visit: Visit, group: PodGroup | None, source: str) -> Answer[list[Block]]:
    if group is None:
        return Answer([])
    if not source and not explain.asks_for_room(group):
        return Answer(list(explain.advice_blocks(group, None, None, visit.now)))
    status, work = group.status, _decision if source else _analysis
    key = ("advice", group.uid, status.phase, status.reason, status.shortfall and status.shortfall.stranded)
    return await visit.site.answers.get(key, ANALYSIS_SECONDS, lambda: work(visit.site.state, group))


async def _analysis(state: ClusterState, group: PodGroup) -> list[Block]:
    def analyse(values: list[object]) -> list[Block]:
        found, limit = None, None
        managed = (value for value in values if not isinstance(value, ObservedWorkload))
        try:
            found = explain.analysed(view_of(managed, state.denied, state.essential), group)
        except PartialView as partial:
            limit = partial.cause
        return list(explain.advice_blocks(group, found, limit, time.time()))

    # It tries changes on a world of its own, so other pages need not wait for it.
    return await asyncio.to_thread(analyse, await state.read(lambda snapshot: snapshot.values))


async def _decision(state: ClusterState, group: PodGroup) -> list[Block]:
    """What Tutti would have decided for a stranded job, as `tutti scan` says it."""
    values, observed = await state.read(lambda snapshot: (snapshot.values, snapshot.observed))
    stranded = {uid: gang for uid, (finding, gang) in observed.items() if finding.stranded}
    if group.uid in observed and (independence := observed[group.uid][0].independence):
        return [Line(f"Its pods seem to work independently, so it is never stranded: {independence}.")]
    if group.uid not in stranded or state.denied & state.essential:
        return []
    values = [v for v in values if isinstance(v, ObservedWorkload) or not isinstance(v, Workload)]
    decided = await asyncio.to_thread(decide, values, list(stranded.values()), time.time())
    return [Line(decided[stranded[group.uid].uid].message)]


async def _history(visit: Visit) -> Answer[Found[DecisionRecord]]:
    selection = select((None, None), visit.names["namespace"], None, visit.names["name"])

    async def read() -> Found[DecisionRecord]:
        groups = await visit.site.state.read(lambda snapshot: snapshot.pod_groups)
        own = [group for group in groups if group.namespace == selection.namespace]
        return await find_decisions(visit.site.client, own, selection)

    return await visit.site.answers.get(("history", _key(visit)), HISTORY_SECONDS, read)


async def evidence(visit: Visit) -> Page:
    key = _key(visit)

    async def read() -> tuple[list[str], list[str]]:
        warnings: list[str] = []
        bundle = await gather(visit.site.client, key, None, warnings.append)
        return summary(bundle).splitlines(), warnings

    answer = await visit.site.answers.get(("evidence", key), HISTORY_SECONDS, read)
    return Page("evidence.html", f"Evidence of {key}", {"key": key, "answer": answer})


async def evidence_file(visit: Visit) -> web.Response:
    bundle = await gather(visit.site.client, _key(visit), None, lambda _: None)
    return web.json_response(bundle, headers={"Content-Disposition": "attachment; filename=evidence.json"})
