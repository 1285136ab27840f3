"""What the wire formats share: asking, and learning from a refusal what a server cannot take."""

import contextlib
import hashlib
import json
import re
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import structlog

from agent_core.events import Emit
from agent_core.models import ollama
from agent_core.models.contract import Advice, BadAnswer, ModelError, ModelUnavailable, Request
from agent_core.models.draft import Draft
from agent_core.models.faults import Refusal
from agent_core.models.inline_calls import with_tools_as_text
from agent_core.models.pictures import Pictures, images_in, with_pictures
from agent_core.models.server import FIRST_BYTE_SECONDS, Server
from memory.journal.entries import Answer

log = structlog.get_logger()
Body = dict[str, Any]

_AFTER_THE_END_SECONDS = 5
_ROOM_TO_THINK = 4096
_WINDOW_KEYS = (
    *("context_length", "context_window", "max_model_len", "max_context_length"),
    *("max_input_tokens", "n_ctx"),
)
_IMAGES = r"image|vision|multi.?modal"
_CANNOT_SEE = r"support(?!ed (image )?(format|type))|unknown variant|not a multi|only allowed"
_ONE_IMAGE = r"unsupported image|invalid image|too large|exceed"
_SIGNED_REASONING = r"signature|encrypted.content|thinking.{0,40}block"
_NO_TOOLS = r"not support tools|tools? .{0,30}requires|support tool use"
_PLAIN_ID = re.compile(r"[\w-]{1,40}", re.ASCII)


class WireModel(ABC):
    path: ClassVar[str]
    lessons: ClassVar[dict[str, str]] = {}
    """Quirks of this format, each with the words of a refusal that shows it."""
    optional: ClassVar[tuple[str, ...]] = ()
    """Fields that are left out once a refusal names them. Each becomes the quirk `no <field>`."""
    schema_field: ClassVar[str] = "schema"

    def __init__(self, server: Server, name: str) -> None:
        self.server, self.traits = server, server.traits
        self.id, self.name = name, server.traits.prefix + name
        self.lean = server.traits.lean
        self.quirks = set(server.traits.quirks)
        self._window = server.traits.window
        self._listed: dict[str, Any] | None = None
        self._was_down = self._has_answered = False
        self._refused: set[str] = set()
        """Images and signed reasoning that the server would not take back."""

    @abstractmethod
    def encode(self, request: Request, pictures: Pictures) -> Body: ...

    @abstractmethod
    def decode(self, event: Any, draft: Draft) -> None: ...

    async def window(self) -> int | None:
        if self._window:
            return self._window
        listed = await self._listing()
        listed = {**(listed.get("meta") or {}), **listed}
        sizes = (size for key in _WINDOW_KEYS if isinstance(size := listed.get(key), int) and size)
        return next(sizes, self.traits.usual_window)

    async def sees_images(self) -> bool:
        if "blind" in self.quirks or self.name in self.traits.text_only:
            return False
        listed = await self._listing()
        inputs = (listed.get("architecture") or {}).get("input_modalities")
        return "image" in inputs if inputs else True

    async def answer(self, request: Request, emit: Emit) -> Answer:
        while True:
            sent, pictures = await self._adapted(request, emit)
            body = {**self.encode(sent, pictures), **self.traits.extra}
            body = {key: value for key, value in body.items() if f"no {key}" not in self.quirks}
            draft = Draft(emit, starts_in_thought="starts in thought" in self.quirks)
            try:
                await self._read(body, draft)
            except Refusal as refusal:
                if draft.size or not self._learn(refusal, sent, body, pictures):
                    raise self.server.where.explain(refusal, self.id) from None
                log.info("adapting to the model", model=self.name, refusal=refusal.said)
            else:
                if draft.from_ollama:
                    await self._watch_ollama(sent, draft)
                return self._finished(draft, request)

    def state_of(self, answer: Answer) -> list[dict[str, Any]]:
        """The signed reasoning of an earlier answer, if it is this model's to read."""
        if not answer.provider_state or answer.model != self.name:
            return []
        if _digest(answer.provider_state) in self._refused:
            return []
        state: list[dict[str, Any]] = json.loads(answer.provider_state)
        return state

    async def _adapted(self, request: Request, emit: Emit) -> tuple[Request, Pictures]:
        if request.tools and "no tools" in self.quirks:
            emit(Advice(f"`{self.name}` has no tool support, so it may use tools poorly."))
            request = with_tools_as_text(request)
        if request.json_schema and f"no {self.schema_field}" in self.quirks:
            shape = f"Answer with JSON alone, in this schema: {request.json_schema}"
            request = replace(request, system=f"{request.system}\n\n{shape}")
        if request.max_tokens and "thinks at length" in self.quirks:
            request = replace(request, max_tokens=request.max_tokens + _ROOM_TO_THINK)
        sighted = any(images_in(request)) and await self.sees_images()
        return await with_pictures(request, sighted=sighted, refused=self._refused)

    async def _read(self, body: Body, draft: Draft) -> None:
        def silence() -> float:
            if draft.finish:
                return _AFTER_THE_END_SECONDS
            return self.traits.stall_seconds if draft.size else FIRST_BYTE_SECONDS

        try:
            async with contextlib.aclosing(self.server.events(self.path, body, silence)) as events:
                async for event in events:
                    self.decode(event, draft)
        except (AttributeError, LookupError, TypeError) as error:
            raise BadAnswer("The model's answer was garbled.") from error
        except ModelUnavailable:
            if draft.finish is None:  # Otherwise only the count of tokens is lost.
                raise

    def _finished(self, draft: Draft, request: Request) -> Answer:
        if self._was_down:  # It is up now, so its listing is worth one more try.
            self._listed, self._was_down = None, False
        self._has_answered = True
        try:
            answer = draft.answer(self.name, request)
        except BadAnswer as error:
            if draft.finish == "length":
                self.quirks.add("thinks at length")
            error.usage = draft.usage
            raise
        if draft.started_in_thought:
            self.quirks.add("starts in thought")
        else:
            self.quirks.discard("starts in thought")
        return answer

    def _learn(self, refusal: Refusal, sent: Request, body: Body, pictures: Pictures) -> bool:
        """Return whether the request would now be different."""
        if refusal.overflow or refusal.status not in (400, 404, 413, 415, 422, 500):
            return False
        if pictures and (refusal.mentions(_IMAGES) or refusal.status == 413):
            if refusal.mentions(_CANNOT_SEE) and not refusal.mentions(_ONE_IMAGE):
                self.quirks.add("blind")
            else:  # The newest is the likeliest, as the others have passed before.
                self._refused.add(list(pictures)[-1].blob)
            return True
        signed = [
            a.provider_state for a in sent.items if isinstance(a, Answer) and self.state_of(a)
        ]
        if signed and refusal.mentions(_SIGNED_REASONING):
            self._refused.update(map(_digest, signed))
            return True
        lessons = [*self.lessons.items(), *([("no tools", _NO_TOOLS)] if sent.tools else [])]
        lessons += [(f"no {key}", rf"\b{key}\b") for key in self.optional if key in body]
        for quirk, words in lessons:
            if quirk not in self.quirks and refusal.mentions(words):
                self.quirks.add(quirk)
                return True
        return False

    async def _watch_ollama(self, sent: Request, draft: Draft) -> None:
        truncated = ollama.was_truncated(sent, draft.usage.input_tokens)
        # Asked each time, since the owner may have restarted it with a larger one.
        self._window = await ollama.loaded_window(self.server, self.id) or self._window
        if truncated:
            draft.emit(Advice(ollama.truncation_advice(self.name, self._window)))

    async def _listing(self) -> dict[str, Any]:
        if self._listed is None:
            try:
                listing = await self.server.listing()
            except (ModelError, Refusal) as error:
                listing = {}  # It is optional, and a real fault shows in the next request.
                self._was_down = isinstance(error, ModelUnavailable) and not self._has_answered
            # A server with one model, such as llama.cpp's, answers to any name.
            only = next(iter(listing.values())) if len(listing) == 1 else {}
            self._listed = listing.get(self.id, only)
        return self._listed


def plain_id(call_id: str) -> str:
    """A call's id in a form that every provider takes, whichever one made it."""
    return call_id if _PLAIN_ID.fullmatch(call_id) else f"call_{_digest(call_id)}"


def count(usage: Any, *path: str) -> int:
    for key in path:
        usage = (usage or {}).get(key)
    return int(usage) if isinstance(usage, int | float) and 0 < usage < 2**40 else 0


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
