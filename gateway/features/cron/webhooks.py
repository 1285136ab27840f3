"""Named routes that start a job. A call is checked, then stored, and only then answered."""

import hashlib
import hmac
import json
import re
from collections.abc import Callable
from urllib.parse import parse_qsl

from config.clock import Clock
from config.errors import KeryxError
from config.text import well_formed
from connectors.http import HttpError, Request, Response, same_secret
from connectors.markdown import escape_markdown
from gateway.features.cron.inputs import clipped
from gateway.features.cron.jobs import Job
from gateway.features.cron.runs import State
from gateway.features.cron.store import (
    Webhook,
    add_receipt,
    add_run,
    find_webhook,
    get_job,
    open_runs,
)
from memory.db.database import Database

AUTHS = ("github", "hmac", "bearer")
FRESH_SECONDS = 300
MOST_WAITING = 100
_VALUE_CHARACTERS = 4000
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_PLACEHOLDER = re.compile(r"\{([\w-]+(?:\.[\w-]+)*)\}")
_WHOLE_BODY = ("payload", "__raw__")


def webhook_for(job: Job, auth: str, secret: str, events: str) -> Webhook:
    if not _NAME.fullmatch(job.name):
        raise KeryxError(
            f"“{job.name}” cannot be part of an address.",
            fix="Use up to 64 lower-case letters, digits, hyphens and underscores.",
        )
    return Webhook(job.name, job.id, auth, _digest(secret) if auth == "bearer" else secret, events)


async def receive(
    db: Database, clock: Clock, stored: Callable[[], None], request: Request
) -> Response:
    now, hook = clock.now(), await find_webhook(db, request.params["name"])
    # An unknown name is answered like a bad signature, so that names cannot be probed.
    if not hook or not (receipt := _receipt(hook, request, now)):
        raise HttpError(401, "The signature or token is missing, wrong or out of date.")
    payload = _payload(request)
    event = request.headers.get("X-GitHub-Event") or request.headers.get("X-Webhook-Event", "")
    wanted = {event, f"{event}.{_look_up(payload, 'action')}"} & {*hook.events.split(",")}
    ignored = (hook.auth == "github" and event == "ping") or (hook.events and not wanted)
    async with db.write() as tx:
        if (job := await get_job(tx, hook.job)) is None or not job.enabled:
            raise HttpError(503, "This webhook is paused.")
        if not await add_receipt(tx, hook, *receipt, now):
            raise HttpError(409, "This call has been received before.")
        if ignored:
            return Response.json({"status": "ignored"})
        if len(await open_runs(tx, job.id)) >= MOST_WAITING:
            raise HttpError(429, f"{MOST_WAITING} calls are waiting already.")
        run = await add_run(tx, job, State.WAITING, now, _filled_in(job, event, payload))
        tx.after_commit(stored)
    return Response.json({"status": "accepted", "run": run}, 202)


def _receipt(hook: Webhook, request: Request, now: float) -> tuple[str, float | None] | None:
    """For an authentic call: what tells it from all others, and until when that matters."""
    headers, signed = request.headers, request.body
    if hook.auth == "bearer":
        if not same_secret(_digest(request.bearer), hook.secret):
            return None
        if key := headers.get("Idempotency-Key"):
            return _digest(key), None
        return _digest(signed), now + FRESH_SECONDS
    expires_at = None
    given = headers.get("X-Hub-Signature-256" if hook.auth == "github" else "X-Webhook-Signature")
    if hook.auth == "hmac" and (stamp := headers.get("X-Webhook-Timestamp")):
        if not re.fullmatch(r"[0-9]{1,12}", stamp) or abs(now - int(stamp)) > FRESH_SECONDS:
            return None
        signed, expires_at = f"{stamp}.".encode() + signed, int(stamp) + FRESH_SECONDS + 1
    elif re.match(rb"\d{9,12}\.", signed):  # An old call, with its timestamp moved to the body.
        return None
    expected = hmac.new(hook.secret.encode(), signed, "sha256").hexdigest()
    if not same_secret((given or "").removeprefix("sha256=").lower(), expected):
        return None
    # Not a delivery id: headers are unsigned, so a replay could bring a new one.
    return _digest(signed), expires_at


def _payload(request: Request) -> object:
    """JSON whatever it calls itself, else a form, else text."""
    text = request.body.decode("utf-8-sig", errors="replace")
    is_form = "x-www-form-urlencoded" in request.headers.get("Content-Type", "")
    form = dict(parse_qsl(text)) if is_form else {}
    try:
        return json.loads(form.get("payload", text))  # GitHub's default is JSON inside a form.
    except (ValueError, RecursionError):
        return form or text


def _filled_in(job: Job, event: str, payload: object) -> str:
    def value(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        found = payload if name in _WHOLE_BODY else _look_up(payload, name)
        found = event if name == "event" and found is None else found
        text = _as_text(found) if name in _WHOLE_BODY else _as_text(found)[:_VALUE_CHARACTERS]
        return escape_markdown(text) if job.options.verbatim else text

    if job.options.verbatim or _PLACEHOLDER.search(job.prompt):
        text = _PLACEHOLDER.sub(value, job.prompt)
    else:
        text = f"{event}\n{_as_text(payload)}".strip()
    return well_formed(clipped(text)) or _as_text(None)  # Or the bare template would be sent.


def _look_up(value: object, path: str) -> object:
    for key in path.split("."):
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _as_text(value: object) -> str:
    if value is None:
        return "(none)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _digest(data: str | bytes) -> str:
    raw = data.encode(errors="replace") if isinstance(data, str) else data
    return hashlib.sha256(raw).hexdigest()
