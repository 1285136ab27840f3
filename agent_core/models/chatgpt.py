"""A ChatGPT plan's stored sign-in, kept fresh. `chatgpt_sign_in.py` makes it."""

import asyncio
import json
import time
from dataclasses import dataclass, replace
from typing import Any

import httpx2

from agent_core.models.contract import ModelUnavailable, Provider
from agent_core.models.providers import OPENAI_URL, ChatGPTSettings, open_server, sign_in_file
from config.codec import decode, encode
from config.errors import SetupError
from config.files import read_text, write_atomically
from config.http_client import HttpClient
from config.locks import FileLock
from config.settings import Config

SIGN_IN = "Run `keryx model login`."
_EARLY_SECONDS = 120
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Session:
    """This is stored, so a new field needs a default."""

    host: str = ""
    client: str = ""
    subject: str = ""
    access_token: str = ""
    refresh_token: str = ""
    expires_at: float = 0

    def renewed(self, tokens: dict[str, Any]) -> "Session":
        return replace(
            self,
            access_token=tokens["access_token"],
            refresh_token=tokens.get("refresh_token") or self.refresh_token,
            expires_at=time.time() + float(tokens.get("expires_in") or 0),
        )


class Plan:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._path = sign_in_file(config)
        self.issuer = config.read(ChatGPTSettings).issuer

    def load(self) -> Session:
        try:
            session = decode(Session, read_text(self._path) or "{}")
        except ValueError:
            raise SetupError(f"{self._path} is damaged.", fix=f"Delete it. {SIGN_IN}") from None
        self._config.secrets.add(session.access_token)
        self._config.secrets.add(session.refresh_token)
        return session

    async def save(self, session: Session) -> None:
        await asyncio.to_thread(write_atomically, self._path, encode(session))

    async def token(self) -> str:
        session = await asyncio.to_thread(self.load)
        if session.expires_at - _EARLY_SECONDS < time.time():
            # Renewing spends the refresh token, so a /stop must not lose the new one.
            session = await asyncio.shield(self._renew())
        return session.access_token

    async def ask(self, path: str, form: dict[str, str] | None = None) -> Any:
        """The issuer's answer. A refusal is a `SetupError`, and an outage `ModelUnavailable`."""
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                HttpClient(timeout=None) as client,
            ):
                reply = await client.request(
                    "POST" if form else "GET", self.issuer + path, data=form
                )
            if reply.status_code in (400, 401):
                raise SetupError(
                    "ChatGPT refused the sign-in: it has ended, or the plan is not eligible.",
                    fix=SIGN_IN,
                )
            return json.loads(reply.raise_for_status().content or "{}")
        except (httpx2.HTTPError, TimeoutError, ValueError) as error:
            raise ModelUnavailable(f"Cannot reach ChatGPT's sign-in at {self.issuer}.") from error

    async def grant(self, client: str, **form: str) -> dict[str, Any]:
        form |= {"client_id": client, "resource": OPENAI_URL}
        tokens = await self.ask("/api/accounts/oauth/token", form)
        if not isinstance(tokens, dict) or not tokens.get("access_token"):
            raise ModelUnavailable("ChatGPT's sign-in gave no token.")
        return tokens

    async def sign_out(self) -> bool:
        """Forget the tokens, and return whether the issuer confirmed their end."""
        session = self.load()
        if not session.refresh_token:
            return True
        await self.save(Session(session.host, session.client, session.subject))
        form = {"token": session.refresh_token, "token_type_hint": "refresh_token"}
        try:
            await self.ask("/api/accounts/oauth/revoke", {**form, "client_id": session.client})
        except (SetupError, ModelUnavailable):
            return False
        return True

    async def _renew(self) -> Session:
        lock = FileLock(self._config.home.run / "chatgpt.lock")
        while not lock.acquire():  # noqa: ASYNC110 (another process may hold it)
            await asyncio.sleep(0.05)
        try:
            session = await asyncio.to_thread(self.load)
            if not session.refresh_token:
                raise SetupError("Keryx is not signed in with ChatGPT.", fix=SIGN_IN)
            if session.expires_at - _EARLY_SECONDS < time.time():
                form = {"grant_type": "refresh_token", "refresh_token": session.refresh_token}
                await self.save(session.renewed(await self.grant(session.client, **form)))
            return await asyncio.to_thread(self.load)
        finally:
            lock.release()


def open_plan(config: Config) -> Provider:
    plan = Plan(config)
    if not plan.load().refresh_token:
        raise SetupError("Keryx is not signed in with ChatGPT.", fix=SIGN_IN)
    return open_server(
        config,
        "responses",
        config.read(ChatGPTSettings).base_url,
        plan.token,
        key_setting="the sign-in (`keryx model login`)",
        url_setting="CHATGPT_BASE_URL",
        prefix="chatgpt:",
        quirks=frozenset({"namespaced", "no max_output_tokens"}),
    )
