"""Serves the page and its API.

The token travels in a header, never a cookie, so no other site can make a browser send it.
"""

import contextlib
import json
import secrets
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

import structlog
from aiohttp import web

from config.errors import KeryxError, SetupError
from config.secrets import Secrets
from gateway.dashboard.mounting import page_files
from gateway.features.pages import Action

log = structlog.get_logger()
_BODY_BYTES = 2 * 1024 * 1024
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@contextlib.asynccontextmanager
async def serving(
    actions: Mapping[str, Action], token: str, host: str, port: int, known: Secrets
) -> AsyncIterator[int]:
    """Gives the port."""
    files = page_files()

    async def page(request: web.Request) -> web.Response:
        name = request.match_info["name"] or "index.html"
        if name not in files:
            raise web.HTTPNotFound
        kind = _TYPES[Path(name).suffix]
        return web.Response(body=files[name], content_type=kind, charset="utf-8", headers=_HEADERS)

    async def api(request: web.Request) -> web.Response:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(given, f"Bearer {token}".encode()):
            return _answer(401, {"error": "The token is missing or wrong."})
        if (action := actions.get(request.match_info["name"])) is None:
            return _answer(404, {"error": "There is no such action."})
        try:
            return _answer(200, await action(await request.json()))
        except KeryxError as error:
            return _answer(400, {"error": known.mask(str(error))})
        except web.HTTPRequestEntityTooLarge:
            return _answer(413, {"error": f"That is over {_BODY_BYTES:,} bytes."})
        except Exception:
            log.exception("dashboard request failed", action=request.match_info["name"])
            return _answer(500, {"error": "Keryx hit a fault. Its log has more."})

    app = web.Application(client_max_size=_BODY_BYTES)
    app.add_routes([web.get("/{name:[^/]*}", page), web.post("/api/{name}", api)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise SetupError(
                f"Cannot listen on {host}:{port}: {error}.",
                fix="Choose another with --port or --host.",
            ) from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def _answer(status: int, body: object) -> web.Response:
    return web.json_response(text=json.dumps(body, default=str), status=status, headers=_HEADERS)
