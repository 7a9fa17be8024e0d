"""The page's addresses, and the web server that answers them."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web

from tutti.cli.common import Problem
from tutti.cli.templates import render
from tutti.cli.ui.answers import problem_of
from tutti.cli.ui.guard import add_headers, guard
from tutti.cli.ui.state import ClusterState
from tutti.cli.ui.views import gang, gangs, gpus, queues, report, reservations
from tutti.cli.ui.visit import NotFound, Page, Site, Visit
from tutti.cluster.client import Client

View = Callable[[Visit], Awaitable[Page | web.Response]]

# Each path, the tab that it lies under, and its view.
_VIEWS: list[tuple[str, str, View]] = [
    ("", "gpus", gpus.first_page),
    ("gpus", "gpus", gpus.gpu_map),
    ("nodes/{name}", "gpus", gpus.node),
    ("queues", "queues", queues.tree),
    ("gangs", "gangs", gangs.listing),
    ("gangs/{namespace}/{name}", "gangs", gang.overview),
    ("gangs/{namespace}/{name}/evidence", "gangs", gang.evidence),
    ("gangs/{namespace}/{name}/evidence.json", "gangs", gang.evidence_file),
    ("reservations", "reservations", reservations.calendar),
    ("report", "report", report.period),
    ("report.csv", "report", report.spreadsheet),
]
_TABS = {
    "gpus": "GPUs",
    "queues": "Queues",
    "gangs": "Gangs",
    "reservations": "Reservations",
    "report": "Report",
}
_STATIC = Path(__file__).parent / "static"
_FILES = {
    "report.css": _STATIC.parents[1] / "report" / "page.css",
    **{name: _STATIC / name for name in ("ui.css", "live.js", "icon.svg")},
}


@asynccontextmanager
async def serving(
    listener: socket.socket, client: Client, state: ClusterState, rates: Sequence[str] = ()
) -> AsyncIterator[str]:
    """Serve on the socket. Gives the address to open."""
    secret = secrets.token_hex(16)
    site = Site(client, state, f"/{secret}/", rates)
    app = web.Application(middlewares=[guard(secret)])
    app.on_response_prepare.append(add_headers)
    for name, file in _FILES.items():
        app.router.add_get(site.root + name, partial(_send_file, file))
    for path, tab, view in (*_VIEWS, ("{rest:.+}", "", _no_such_page)):
        app.router.add_get(site.root + path, partial(_answer, site, tab, view))
    app.router.add_get(f"/{secret}", partial(_answer, site, "gpus", gpus.first_page))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}{site.root}"
    finally:
        await runner.cleanup()
        site.answers.close()


async def _send_file(file: Path, _: web.Request) -> web.FileResponse:
    return web.FileResponse(file)


async def _no_such_page(_: Visit) -> Page:
    raise NotFound("there is no such page")


async def _answer(site: Site, tab: str, view: View, request: web.Request) -> web.Response:
    visit, status = Visit(site, request), 200
    try:
        page = await view(visit)
    except web.HTTPRedirection:
        raise
    except Exception as error:
        status = 404 if isinstance(error, NotFound) else 200 if isinstance(error, Problem) else 500
        page = Page("problem.html", _TABS.get(tab, "Not found"), {"problem": problem_of(error)})
    if isinstance(page, web.Response):
        return page
    frame = {"visit": visit, "state": site.state, "title": page.title, "tabs": _TABS, "tab": tab}
    text = await asyncio.to_thread(render, f"ui/templates/{page.template}", **frame, **page.values)
    return web.Response(text=text, content_type="text/html", status=status)
