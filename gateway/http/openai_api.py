"""`/v1/models` and `/v1/chat/completions`: to a chat client, the agent looks like a model."""

import contextlib
import hashlib
import json
import secrets
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from typing import cast

from connectors.api import INSTANCE, NAME, Api
from connectors.envelope import Address, Envelope, Sender, Session
from connectors.http import HttpError, Request, Response, Route
from gateway.features.contract import HostedFeature
from gateway.features.people.keys import account_of
from gateway.http.chat_request import ChatRequest
from gateway.http.exchange import Exchange
from memory.db.cursors import delete_cursor, read_cursor, save_cursor
from memory.people.accounts import Account

OWN_CHATS, CURRENT_CHAT = "keryx", "keryx-current"
_KEEP_ALIVE_SECONDS = 10
_UNANSWERED = "unanswered"
_STREAM_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class OpenAiApi(HostedFeature):
    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", "/v1/models", self._models),
            Route("POST", "/v1/chat/completions", self._complete),
        ]

    async def _models(self, request: Request) -> Response:
        await self._account(request)
        model = {"object": "model", "created": 0, "owned_by": "keryx"}
        data = [{"id": name, **model} for name in (OWN_CHATS, CURRENT_CHAT)]
        return Response.json({"object": "list", "data": data})

    async def _complete(self, request: Request) -> Response:
        account, chat = await self._account(request), ChatRequest.of(request)
        head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(self._host.clock.now()),
            "model": CURRENT_CHAT if chat.model == CURRENT_CHAT else OWN_CHATS,
        }
        usage: dict[str, int] = {}
        pieces = self._converse(account, chat, hashlib.sha256(request.body).hexdigest(), usage)
        if chat.stream:
            events = self._events(head, chat, pieces, usage)
            return Response(events, content_type="text/event-stream", headers=_STREAM_HEADERS)
        text = "".join([piece async for piece in pieces])
        message = {"role": "assistant", "content": text, "refusal": None}
        choices = [{"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}]
        return Response.json(
            {**head, "object": "chat.completion", "choices": choices, "usage": usage}
        )

    async def _account(self, request: Request) -> Account:
        if account := await account_of(self._host.db, request.bearer):
            return account
        raise HttpError(401, "The API key is missing, wrong or revoked.", fix="See `keryx keys`.")

    async def _converse(
        self, account: Account, chat: ChatRequest, digest: str, usage: dict[str, int]
    ) -> AsyncGenerator[str, None]:
        """Fills in `usage` once the text is complete."""
        host, address = self._host, Address(NAME, INSTANCE, str(account.id))
        async with cast(Api, host.connectors.all[NAME]).listening(address) as heard:
            envelope = await self._envelope(account, address, chat, digest)
            exchange = Exchange(host, envelope)
            async with contextlib.aclosing(exchange.run(heard, live=bool(chat.stream))) as pieces:
                async for piece in pieces:
                    yield piece
            usage |= await exchange.usage()
            async with host.db.write() as tx:
                await delete_cursor(tx, _cursor(account, _UNANSWERED))
                if side := envelope.session.side:
                    # Only its latest exchange leads back to a conversation: an edit is a new one.
                    for mark in chat.marks:
                        await delete_cursor(tx, _cursor(account, mark), if_at=side)
                    for mark in chat.marks_with(exchange.text):
                        await save_cursor(tx, _cursor(account, mark), side)

    async def _key(self, account: Account, digest: str) -> str:
        """A repeat of a request that got no answer is the same message, after a restart too."""
        async with self._host.db.write() as tx:
            name = _cursor(account, _UNANSWERED)
            earlier, _, key = (await read_cursor(tx, name) or "").partition(" ")
            if earlier != digest:
                key = secrets.token_hex(12)
                await save_cursor(tx, name, f"{digest} {key}")
        return key

    async def _envelope(
        self, account: Account, address: Address, chat: ChatRequest, digest: str
    ) -> Envelope:
        host, key, body, side = self._host, await self._key(account, digest), chat.news, None
        if chat.model != CURRENT_CHAT:
            for mark in chat.marks:
                side = side or await read_cursor(host.db, _cursor(account, mark))
            if side is None:
                side, body = f"api-{key}", replace(body, quotes=chat.opening)
        sender, now = Sender(account.user, account.name), host.clock.now()
        return Envelope(key, address, sender, body, now, key, session=Session(side=side))

    async def _events(
        self,
        head: dict[str, object],
        chat: ChatRequest,
        pieces: AsyncGenerator[str, None],
        usage: dict[str, int],
    ) -> AsyncGenerator[str, None]:
        counted = chat.stream_options and chat.stream_options.include_usage
        chunk = head | {"object": "chat.completion.chunk"} | ({"usage": None} if counted else {})

        def event(**fields: object) -> str:
            return f"data: {json.dumps(chunk | fields)}\n\n"

        def delta(finish: str | None = None, **fields: str) -> str:
            return event(choices=[{"index": 0, "delta": fields, "finish_reason": finish}])

        clock = self._host.clock
        async with contextlib.aclosing(pieces):
            yield delta(role="assistant", content="")
            written = clock.steady()
            async for piece in pieces:
                if piece or clock.steady() - written > _KEEP_ALIVE_SECONDS:
                    yield delta(content=piece) if piece else ": working\n\n"
                    written = clock.steady()
        yield delta("stop")
        if counted:
            yield event(choices=[], usage=usage)
        yield "data: [DONE]\n\n"


def _cursor(account: Account, mark: str) -> str:
    return f"{NAME}/{account.id}/{mark}"
