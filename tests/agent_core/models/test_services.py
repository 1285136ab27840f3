"""What particular services send and refuse, in the shapes of their docs and recordings."""

import io
import json
from dataclasses import replace

import pytest
from PIL import Image

from agent_core.events import unwatched
from agent_core.models.contract import (
    BadAnswer,
    Declined,
    ModelError,
    ModelUnavailable,
    Request,
    Said,
)
from agent_core.policy import Effect, Reach
from agent_core.tool import Output, tool
from memory.journal.entries import Answer, StoredFile, ToolCall, ToolResult
from tests.agent_core.media.test_images import images_in
from tests.agent_core.models.test_chat_quirks import ASK, END, LOOK, delta, following
from tests.fakes.model import KEY, Step, calls, says
from tests.fakes.wires import WIRES, Raw, Reply, events, refusal

CALL = Answer("", (ToolCall("a", "look", "{}"),), "Mine.", "m")
DONE = "data: [DONE]\n\n"


@pytest.mark.parametrize("wire", WIRES)
async def test_silence_after_a_call_ends_the_turn_and_the_history_stays_valid(wires, connect, wire):
    wires.script(Reply(""))
    llm, request = connect(wire), following(CALL)
    answer = await llm.answer(request, unwatched)
    assert (answer.text, answer.calls) == ("", ())
    await llm.answer(replace(request, items=(*request.items, answer, Said("And?"))), unwatched)
    assert len(wires.requests) == 2


async def test_a_turn_that_ends_in_silence_has_not_failed(world):
    world.model.script(says("Noted.") + calls("todo"), says(""), calls("todo"), says(""))
    assert await world.owner.dm("Plan it") == "Noted."
    assert await world.owner.dm("Again") == "I have nothing to add."
    assert len(world.model.requests) == 4


async def test_the_person_hears_of_an_end_in_silence_after_their_approval(world):
    world.model.script(says("One moment.") + calls("terminal", command="sudo true"), says(""))
    await world.owner.dm("Go")
    assert await world.owner.dm("/deny") == "I have nothing to add."


async def test_xml_that_was_asked_for_is_not_taken_for_thought(world):
    world.model.script(says(xml := "<verdict>Yes</verdict>\n<reasoning>It fits.</reasoning>"))
    await world.owner.dm("As XML")
    await world.owner.dm("Thanks")
    assert xml in world.model.last_prompt


async def test_a_model_that_only_thinks_after_its_report_has_not_failed(world):
    thoughts = [says("<think>All is said.</think>")] * 3
    world.model.script(says("Rain at noon.") + calls("todo"), *thoughts, calls("todo"), *thoughts)
    assert await world.owner.dm("Weather?") == "Rain at noon."
    assert "answer was empty" in await world.owner.dm("Again")


@pytest.mark.slow
async def test_a_script_gets_the_words_that_came_before_a_last_call(idle_world):
    idle_world.model.script(says("Rain at noon.") + calls("todo"), says(""))
    assert (await idle_world.keryx("chat", "-q", "Weather?")).out == "Rain at noon.\n"


async def test_claudes_blocks_go_back_as_they_came(wires, connect):
    content = [
        {"type": "thinking", "thinking": "One.", "signature": "s1"},
        {"type": "text", "text": "\n\nFirst this. "},
        {"type": "tool_use", "id": "a", "name": "look", "input": {"at": "é"}},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "text", "text": "Then that."},
        {"type": "tool_use", "id": "b", "name": "look", "input": {}},
    ]
    wires.script(Raw({"type": "message", "content": content, "stop_reason": "tool_use"}))
    llm = connect("messages")
    answer = await llm.answer(ASK, unwatched)
    await llm.answer(following(answer), unwatched)
    assert wires.requests[1]["messages"][1]["content"] == content
    assert answer.text.split("\n\n") == ["First this. ", "Then that."]


async def test_openais_items_go_back_in_their_order(wires, connect):
    thought = {"type": "reasoning", "summary": [], "encrypted_content": "e"}
    call = {"type": "function_call", "name": "look", "arguments": "{}"}
    output = [thought, call | {"call_id": "a"}, thought, call | {"call_id": "b"}]
    wires.script(Raw({"output": output}))
    llm = connect("responses")
    await llm.answer(following(await llm.answer(ASK, unwatched)), unwatched)
    assert wires.requests[1]["input"][1:5] == output


@pytest.mark.parametrize(
    ("wire", "state"),
    [
        ("messages", {"type": "thinking", "thinking": "Hm.", "signature": "s"}),
        ("responses", {"type": "reasoning", "summary": [], "encrypted_content": "e"}),
    ],
)
async def test_an_answer_stored_without_its_order_still_replays(wires, connect, wire, state):
    old = replace(CALL, text="Looking.", provider_state=json.dumps([state]))
    await connect(wire).answer(following(old), unwatched)
    body = wires.requests[0]
    thought, text, call = (
        body["messages"][1]["content"] if "messages" in body else body["input"][1:4]
    )
    assert (thought, "Looking." in str(text), call["name"]) == (state, True, "look")


def failed(code):
    error = {"code": code, "message": "Flagged as potentially violating our usage policy."}
    return events({"type": "response.failed", "response": {"status": "failed", "error": error}})


@pytest.mark.parametrize(
    ("wire", "reply"),
    [
        ("messages", Raw({"type": "message", "content": [], "stop_reason": "refusal"})),
        ("responses", failed("invalid_prompt")),
        ("responses", events({"type": "error", "code": "bio_policy", "message": "No."})),
        ("chat", events(delta(content="Step"), {"choices": [{"finish_reason": "sensitive"}]})),
        ("chat", events({"choices": [{"finish_reason": "content_filter: SAFETY"}]})),
        ("chat", refusal(400, "The response was filtered", code="content_filter")),
        ("chat", refusal(200, "No.", code=502, metadata={"error_type": "refusal"})),
        ("chat", refusal(403, "It requires moderation. Your input was flagged for a reason.")),
    ],
)
async def test_a_safety_stop_is_known_as_one(wires, connect, wire, reply):
    wires.script(reply)
    with pytest.raises(Declined):
        await connect(wire).answer(ASK, unwatched)


async def test_what_a_refusal_quotes_is_not_taken_for_its_own_words(wires, connect):
    wires.script(Raw({"detail": [{"msg": "Wrong", "input": "Read me the usage policy"}]}, 422))
    with pytest.raises(ModelError, match="refused the request"):
        await connect().answer(ASK, unwatched)


async def test_a_safety_stop_goes_to_no_other_model_and_the_person_is_told(idle_world, wires):
    world = idle_world
    world.environ |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": wires.url}
    world.environ["KERYX_MODELS_FALLBACKS"] = "anthropic:m"
    await world.start()
    world.model.script(says("", finish="content_filter"))
    assert "provider declined" in await world.ada.dm("Something")
    assert await world.ada.dm("Something else") == "You said: Something else"
    assert (len(world.model.requests), wires.requests) == (2, [])


@pytest.mark.parametrize(
    ("reply", "passes"),
    [
        (refusal(402, "Credits", metadata={"limit_source": "openrouter_in_flight_budget"}), True),
        (Raw({"error": {"message": "Insufficient credits"}}, 402, {"Retry-After": "3"}), True),
        (refusal(402, "Credits", metadata={"limit_source": "openrouter_credits"}), False),
        (refusal(429, "No", details={"error_code": "enforced_spend_limit_reached"}), False),
        (refusal(429, "Quota exceeded for metric: free_tier_requests, limit: 0"), False),
        (refusal(429, "Quota", details=[{"quotaId": "GenerateRequestsPerDayPerProject"}]), False),
        (refusal(429, "You exceeded your current quota", details=[{"retryDelay": "9s"}]), True),
        (refusal(429, "Rate limit exceeded: free-models-per-day"), False),
        (refusal(429, "Request too large on tokens per min (TPM): Limit 30000"), False),
        (refusal(429, "The usage limit has been reached", type="usage_limit_reached"), False),
    ],
)
async def test_only_a_limit_that_will_lift_is_waited_for(wires, connect, reply, passes):
    wires.script(reply)
    with pytest.raises(ModelError) as raised:
        await connect().answer(ASK, unwatched)
    assert isinstance(raised.value, ModelUnavailable) == passes
    assert ("Add credit" in str(raised.value)) != passes


async def test_openrouter_is_sent_a_cap_and_gives_the_real_error_and_cost(wires, connect):
    raw = json.dumps({"error": {"message": "Top_k is wrong."}})
    usage = {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}
    wires.listing = [{"id": "m", "top_provider": {"max_completion_tokens": 8192}}, {"id": "big"}]
    wires.script(refusal(400, "Provider returned error", metadata={"raw": raw}))
    for own_key in (True, False):
        wires.script(events(delta(content="Hi"), END, {"usage": usage | {"is_byok": own_key}}))
    quirks = frozenset({"reserves credit"})
    with pytest.raises(ModelError, match="Top_k is wrong"):
        await connect(quirks=quirks).answer(ASK, unwatched)
    llm = connect(name="big", quirks=quirks)
    costs = [(await llm.answer(ASK, unwatched)).usage.cost for _ in range(2)]
    assert costs == pytest.approx([0.21, 0.01])
    assert [body["max_tokens"] for body in wires.requests] == [8192, 32_000, 32_000]


async def test_what_groq_would_not_pass_is_still_the_models_answer(wires, connect):
    for written in (LOOK, "Maybe.", LOOK[:-5]):
        wires.script(refusal(400, "Failed", code="tool_use_failed", failed_generation=written))
    llm = connect()
    assert (await llm.answer(ASK, unwatched)).calls[0].name == "look"
    assert (await llm.answer(ASK, unwatched)).text == "Maybe."
    with pytest.raises(BadAnswer):
        await llm.answer(ASK, unwatched)


async def test_a_stream_with_no_finish_reason_is_whole_only_if_its_server_says_so(wires, connect):
    said, llm = events(delta(content="Four.")).body, connect()
    counted = events({"x_groq": {"usage": {"completion_tokens": 2}}}).body
    for _ in "12":
        wires.script(Raw(said + DONE))
        with pytest.raises(BadAnswer, match="broke off"):  # Nothing is known of this server yet.
            await llm.answer(ASK, unwatched)
    wires.script(Raw(said + DONE), Reply("Five."), Raw(said + counted + DONE), Raw(said + DONE))
    assert [(await llm.answer(ASK, unwatched)).text for _ in "123"] == ["Four.", "Five.", "Four."]
    with pytest.raises(BadAnswer, match="broke off"):  # This server is known to give reasons.
        await llm.answer(ASK, unwatched)


async def test_zai_streams_calls_and_ollama_gets_its_reasoning_back(wires, connect):
    llm = connect(quirks=frozenset({"tool_stream", "takes reasoning"}))
    wires.script(events(delta(reasoning="Hmm."), delta(content="Hi"), END))
    assert (await llm.answer(following(CALL), unwatched)).reasoning == "Hmm."
    (body,) = wires.requests
    assert (body["tool_stream"], body["messages"][2]["reasoning"]) == (True, "Mine.")


async def pixels(_):
    return b"pixels"


def photos(count):
    return tuple(StoredFile(str(n), f"{n}.png", "image/png") for n in range(count))


async def test_mistrals_rules_are_learnt_and_its_reasoning_read(wires, connect):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}
    wires.script(events(delta(content=[thought, {"type": "text", "text": "4"}]), END))
    items = (*ASK.items, CALL, ToolResult("a", "look", "Here.", files=photos(12)))
    answer = await connect(name="mistral-x").answer(Request("", items, read_file=pixels), unwatched)
    assert (answer.text, answer.reasoning) == ("4", "Hmm.")
    assert len(images_in(wires.requests[-1])) == 8


async def test_old_images_leave_ten_at_a_time_but_an_album_is_seen_whole(wires, connect):
    llm = connect()
    for count in (20, 21, 22, 30, 31):
        turns = [item for file in photos(count) for item in (Answer("And?"), Said("", (file,)))]
        await llm.answer(Request("", tuple(turns), read_file=pixels), unwatched)
    for count in (30, 101):
        await llm.answer(Request("", (Said("", photos(count)),), read_file=pixels), unwatched)
    assert [len(images_in(body)) for body in wires.requests] == [20, 11, 12, 20, 11, 30, 100]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
async def test_a_wide_image_of_few_bytes_is_scaled_whoever_brings_it(world, kind):
    Image.new("RGB", (3000, 30)).save(wide := io.BytesIO(), kind)

    @tool(Effect.READ, Reach.CONVERSATION)
    async def screenshot(turn) -> Output:
        """Take one."""
        blob = await turn.core.blobs.put(turn.scopes.own, wide.getvalue())
        return Output("Here.", files=(StoredFile(blob, "shot", "image/png"),))

    world.offer(screenshot)
    world.model.script(calls("screenshot"))
    await world.owner.dm(photo=[world.telegram.upload(wide.getvalue(), width=1, height=1)])
    sent = images_in(world.model.requests[-1])
    assert [Image.open(io.BytesIO(data)).size for _, data in sent] == [(2000, 20)] * 2


async def test_a_server_that_never_gives_a_reason_answers_its_first_turn(world):
    world.model.default = lambda _: Step(chunks=[delta(content="Four.")])
    assert await world.owner.dm("Two and two?") == "Four."
