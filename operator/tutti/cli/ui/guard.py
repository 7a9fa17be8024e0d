"""Who gets an answer. The page has the user's rights, and loopback is open to more than that user.

Other users of the machine do not know the secret that every path begins with. It is not a cookie, as browsers
send those to every port of a host. Another site's page is refused by the headers that the browser adds to its
requests, and by its Host if it has pointed its own name at loopback.
"""

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

# Any port, because a tunnel may end at another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guard(secret: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        if not _LOOPBACK.fullmatch(host):
            raise web.HTTPForbidden(text="This page answers only at 127.0.0.1 and localhost.")
        same_origin = request.headers.get("Origin", f"http://{host}") == f"http://{host}"
        if not same_origin or request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            raise web.HTTPForbidden(text="Another site may not open this page. Paste its address instead.")
        given = request.raw_path.removeprefix("/").partition("/")[0]
        if not (given.isascii() and secrets.compare_digest(given, secret)):
            raise web.HTTPForbidden(
                text="Open the whole address that `tutti ui` printed when it last started."
            )
        return await handler(request)

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
