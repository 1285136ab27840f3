"""What the wire formats share: asking, and learning from a refusal what a server cannot take."""

import asyncio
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
from agent_core.models.contract import (
    Advice,
    BadAnswer,
    Declined,
    Item,
    ModelError,
    ModelUnavailable,
    Request,
)
from agent_core.models.deferred import dispatcher, name_is_taken, with_tools_in_results
from agent_core.models.draft import WHOLE_TEXT, Draft
from agent_core.models.efforts import Efforts
from agent_core.models.estimates import estimated_usage
from agent_core.models.faults import Refusal
from agent_core.models.inline_calls import with_tools_as_text
from agent_core.models.pictures import MOST_IMAGES, Pictures, files_in, images_in, with_pictures
from agent_core.models.schemas import Fit, Fitting
from agent_core.models.server import DONE, Server
from config.translation import _
from memory.journal.entries import Answer, ToolResult

log = structlog.get_logger()
Body = dict[str, Any]

LONGEST_ANSWER = 32_000
"""In tokens, for the servers that need a cap."""
_AFTER_THE_END_SECONDS = 5
_MOST_CALLS = 1000
_ROOM_TO_THINK = 4096
_WINDOW_KEYS = (
    *("context_length", "context_window", "max_model_len", "max_context_length"),
    *("max_input_tokens", "n_ctx"),
)
_IMAGES = r"image|vision|multi.?modal"
_CANNOT_SEE = r"support(?!ed (image )?(format|type))|unknown variant|not a multi|only allowed"
_ONE_IMAGE = r"unsupported image|invalid image|too large|exceed"
_MANY_IMAGES = r"too many images|many-image|(up to|at most|more than) \d+ image|number of images"
_SIGNED_REASONING = r"signature|encrypted.content|thinking.{0,40}block|required following item"
_NOTHING_TO_ADD = "(Nothing to add.)"
_NO_TOOLS = r"not support tools|tools? .{0,30}requires|support tool use"
# What llama.cpp and Ollama call a model's owner, under whatever name they were set up.
_HOME_SERVERS = ("llamacpp", "library")
_PLAIN_ID = re.compile(r"[\w-]{1,40}", re.ASCII)


class WireModel(ABC):
    path: str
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
        self._most_images: int | None = None
        self._efforts = Efforts(name)
        self._is_gemini = "gemini" in name.lower()
        self._fitting = Fitting(Fit.PLAIN if self._is_gemini else Fit.WHOLE)

    @abstractmethod
    def encode(self, request: Request, pictures: Pictures) -> Body: ...

    @abstractmethod
    def decode(self, event: Any, draft: Draft) -> None: ...

    def defers_tools(self) -> bool:
        """Whether `encode` has a way of its own to declare deferred tools."""
        return False

    def ended(self, draft: Draft) -> None:  # noqa: B027 (most formats have an event for it)
        """The server said that its stream is whole."""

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
        effort, fits = request.effort or self.traits.effort, dict(self._fitting.fits)
        while True:
            sent, pictures = await self._adapted(request, effort, emit)
            body = {**self.encode(sent, pictures), **self.traits.extra}
            body = {key: value for key, value in body.items() if f"no {key}" not in self.quirks}
            draft = Draft(emit, starts_in_thought="starts in thought" in self.quirks)
            try:
                await self._read(body, draft)
            except Refusal as refusal:
                error = self.server.where.explain(refusal, self.id)
                if draft.size or not self._learn(refusal, request, sent, body, pictures):
                    # Some servers refuse an effort without saying so. Try once without.
                    unexplained = refusal.status in (400, 422) and type(error) is ModelError
                    if not (unexplained and request.effort and sent.effort and not draft.size):
                        self._fitting.fits = fits  # The tools were not the cause after all.
                        raise error from None
                    effort = None
                log.info("adapting to the model", model=self.name, refusal=refusal.said)
            else:
                if request.effort and not effort:
                    self._efforts.give_up()
                if draft.from_ollama:
                    await self._watch_ollama(sent, draft)
                return self._finished(draft, request)

    def cache_control(self, request: Request) -> Body:
        """Claude's cache. Writing costs twice the input for an hour, 1.25 times for 5 minutes."""
        lasting = request.pauses and "no ttl" not in self.quirks
        return {"type": "ephemeral", "ttl": "1h"} if lasting else {"type": "ephemeral"}

    def state_of(self, answer: Answer) -> list[dict[str, Any]]:
        """The signed reasoning of an earlier answer, if it is this model's to read."""
        if not answer.provider_state or answer.model != self.name:
            return []
        if _digest(answer.provider_state) in self._refused:
            return []
        state: list[dict[str, Any]] = json.loads(answer.provider_state)
        return [p | {"text": answer.text} if p.get("text") is WHOLE_TEXT else p for p in state]

    async def _adapted(
        self, request: Request, effort: str | None, emit: Emit
    ) -> tuple[Request, Pictures]:
        effort = effort and self._efforts.nearest(effort, await self._listing())
        request = replace(request, effort=effort, items=tuple(map(_spoken, request.items)))
        if request.deferred is not None and await self._is_small():
            request = replace(request, deferred=None)
        request = self._with_fitted_tools(request, emit)
        if request.tools and "no tools" in self.quirks:
            emit(
                Advice(
                    _("`{name}` has no tool support, so it may use tools poorly.").format(
                        name=self.name
                    )
                )
            )
            request = with_tools_as_text(request)
        if request.json_schema and f"no {self.schema_field}" in self.quirks:
            shape = f"Answer with JSON alone, in this schema: {request.json_schema}"
            request = replace(request, system=f"{request.system}\n\n{shape}")
        request = replace(request, max_tokens=await self._cap(request))
        if not any(files_in(request)):
            return request, {}
        sighted = any(images_in(request)) and await self.sees_images()
        return await with_pictures(
            request, sighted=sighted, refused=self._refused, most=self._most_images
        )

    async def _is_small(self) -> bool:
        """Such a model is lost without real declarations, and pays for no cache."""
        if self.lean or {"no tools", "runs small models"} & self.quirks:
            return True
        return (await self._listing()).get("owned_by") in _HOME_SERVERS

    def _with_fitted_tools(self, request: Request, emit: Emit) -> Request:
        for tool, fit in self._fitting.fits.items():
            if fit is Fit.LEFT_OUT and tool in request.tools:
                emit(
                    Advice(
                        _("`{name}` refuses the tool `{tool_name}`, so it goes without.").format(
                            name=self.name, tool_name=tool.name
                        )
                    )
                )
        request = replace(request, tools=self._fitting.fitted(request.tools))
        if name_is_taken(request):
            return replace(request, deferred=None)
        if request.deferred:  # A tool whose loading was since forgotten is declared up front.
            calls = {item.call for item in request.items if isinstance(item, ToolResult)}
            deferred = {name: call for name, call in request.deferred.items() if call in calls}
            request = replace(request, deferred=deferred)
        if request.deferred is None or self.defers_tools():
            return request
        return with_tools_in_results(request, dispatcher(as_text=self._is_gemini))

    async def _cap(self, request: Request) -> int | None:
        if request.max_tokens:  # It is meant for the answer, but thought counts against it.
            thinks = request.effort not in (None, "none") or "thinks at length" in self.quirks
            if not thinks:
                return request.max_tokens
            window = await self.window()
            return request.max_tokens + min(
                _ROOM_TO_THINK, window // 6 if window else _ROOM_TO_THINK
            )
        if "reserves credit" not in self.quirks:
            return None
        # Uncapped, OpenRouter holds credit for the longest answer that the model could give.
        provider = (await self._listing()).get("top_provider") or {}
        caps = (count(provider, "max_completion_tokens"), (await self.window() or 0) // 6)
        return min([LONGEST_ANSWER, *filter(None, caps)])

    async def _read(self, body: Body, draft: Draft) -> None:
        try:
            await self._follow(body, draft)
        except Refusal as refusal:
            if isinstance(refusal.generated, str):
                _take_over(refusal.generated, draft)
            elif draft.finish != "length":  # OpenRouter follows that ending with an error.
                raise
        except (AttributeError, LookupError, TypeError) as error:
            raise BadAnswer(_("The model's answer was garbled.")) from error
        except ModelUnavailable:
            if draft.finish is None:  # Otherwise only the count of tokens is lost.
                raise

    async def _follow(self, body: Body, draft: Draft) -> None:
        """Only progress wins time. A proxy sends comments and pings while its model is dead."""
        now = asyncio.get_running_loop().time
        seen, since = (draft.progress, draft.finish), now()
        try:
            async with (
                asyncio.timeout(self._patience(draft)) as deadline,
                contextlib.aclosing(self.server.events(self.path, body)) as events,
            ):
                async for event in events:
                    self.ended(draft) if event is DONE else self.decode(event, draft)
                    if len(draft.calls) > _MOST_CALLS:
                        raise BadAnswer(_("The model's answer was garbled."))
                    if self.lean and not draft.finish and draft.end_if_looping():
                        return
                    if (state := (draft.progress, draft.finish)) != seen:
                        seen, since = state, now()
                    if not deadline.expired():
                        deadline.reschedule(since + self._patience(draft))
        except TimeoutError:
            setting = "models.stall_seconds" if draft.writing else "models.think_seconds"
            raise ModelUnavailable(
                _("The model's answer stalled for {silence:g} s.").format(
                    silence=self._patience(draft)
                ),
                fix=_("If it is only slow, raise `{setting}`.").format(setting=setting),
            ) from None

    def _patience(self, draft: Draft) -> float:
        if draft.finish:
            return _AFTER_THE_END_SECONDS
        return self.traits.stall_seconds if draft.writing else self.traits.think_seconds

    def _finished(self, draft: Draft, request: Request) -> Answer:
        if self._was_down:  # It is up now, so its listing is worth one more try.
            self._listed, self._was_down = None, False
        self._has_answered = True
        try:
            answer = draft.answer(self.name, request)
        except (BadAnswer, Declined) as error:
            if draft.finish == "length":
                self.quirks.add("thinks at length")
            error.usage = draft.usage
            raise
        if draft.looped:  # The server's count comes last, and was not waited for.
            answer = replace(answer, usage=estimated_usage(request, answer))
        if draft.started_in_thought:
            self.quirks.add("starts in thought")
        else:
            self.quirks.discard("starts in thought")
        return answer

    def _learn(
        self, refusal: Refusal, asked: Request, sent: Request, body: Body, pictures: Pictures
    ) -> bool:
        """Return whether the request would now be different."""
        if refusal.declined:
            if pictures and refusal.mentions(_IMAGES):  # Or it would stop every later turn too.
                self._refused.add(list(pictures)[-1].blob)
            return False
        if refusal.overflow or refusal.status not in (400, 404, 413, 415, 422, 500):
            return False
        lessons = [*self.lessons.items(), *([("no tools", _NO_TOOLS)] if sent.tools else [])]
        return (
            self._learn_quirk(refusal, lessons)
            or self._fitting.learn(refusal, asked.tools)
            or self._learn_images(refusal, pictures)
            or self._learn_signatures(refusal, sent)
            or bool(sent.effort and self._efforts.learn(refusal, sent.effort))
            or self._learn_quirk(
                refusal, [(f"no {key}", rf"\b{key}\b") for key in self.optional if key in body]
            )
        )

    def _learn_images(self, refusal: Refusal, pictures: Pictures) -> bool:
        if not pictures or not (refusal.mentions(_IMAGES) or refusal.status == 413):
            return False
        if refusal.mentions(_MANY_IMAGES) and len(pictures) > 1:
            self._most_images = min(len(pictures) * 2 // 3, MOST_IMAGES)
        elif refusal.mentions(_CANNOT_SEE) and not refusal.mentions(_ONE_IMAGE):
            self.quirks.add("blind")
        else:  # The newest is the likeliest, as the others have passed before.
            self._refused.add(list(pictures)[-1].blob)
        return True

    def _learn_signatures(self, refusal: Refusal, sent: Request) -> bool:
        signed = [
            a.provider_state for a in sent.items if isinstance(a, Answer) and self.state_of(a)
        ]
        if signed and refusal.mentions(_SIGNED_REASONING):
            self._refused.update(map(_digest, signed))
            return True
        return False

    def _learn_quirk(self, refusal: Refusal, lessons: list[tuple[str, str]]) -> bool:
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


def _spoken(item: Item) -> Item:
    """Servers refuse an empty answer in the history, even their own."""
    if isinstance(item, Answer) and not (item.text or item.calls):
        return Answer(_NOTHING_TO_ADD)
    return item


def _take_over(generated: str, draft: Draft) -> None:
    """Read a call that the server would not pass, so that its tool can say what is wrong."""
    if generated.lstrip().startswith(("{", "[")):
        generated = f"<tool_call>{generated}"  # If it cannot be read, it is not shown either.
    draft.write(generated)
    draft.finish = "tool_calls"


def in_order(state: list[Body], answer: Answer, *, text: str, call: str) -> bool:
    """Whether the stored parts, of those two types, are all of the answer and nothing more.

    They are not once tags or calls were taken out of its text, nor in an answer of 0.1.0.
    """
    said = "".join(part.get("text", "") for part in state if part["type"] == text)
    calls = sum(part["type"] == call for part in state)
    return calls == len(answer.calls) and "".join(said.split()) == "".join(answer.text.split())


def cache_key(request: Request) -> str:
    """Leads requests that begin alike to the machine that has their cache."""
    return hashlib.sha256(request.system.encode()).hexdigest()[:32]


def plain_id(call_id: str) -> str:
    """A call's id in a form that every provider takes, whichever one made it."""
    return call_id if _PLAIN_ID.fullmatch(call_id) else f"call_{_digest(call_id)}"


def count(usage: Any, *path: str) -> int:
    for key in path:
        usage = (usage or {}).get(key)
    return int(usage) if isinstance(usage, int | float) and 0 < usage < 2**40 else 0


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
