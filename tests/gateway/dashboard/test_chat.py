"""The dashboard's chat, with no browser."""

import asyncio
import io
import os

import pytest

from connectors.contract import Capabilities, Kind
from connectors.terminal.seats import DASHBOARD, MAIN
from gateway.cli.commands.dashboard import dashboard
from gateway.dashboard.site import open_site
from gateway.dashboard.uploads import Uploaded
from gateway.features.terminal.forwarding import GRACE_SECONDS
from gateway.outbound.outbox import Reply
from gateway.sessions.intake import ATTACHMENTS, MESSAGE_CHARACTERS
from gateway.terminal import own_gateway
from gateway.terminal.uploads import FILE_BYTES
from memory.queues import notices
from memory.queues.outbox import has_waiting_reply
from tests.fakes.model import calls, says
from tests.fakes.server import until
from tests.gateway.dashboard.client import add_note, client_of, served


async def texts(api):
    return [line.get("text") for line in (await api("chat"))["lines"]]


async def upload(api, data):
    async with api.session.post(f"{api.base}files/new", data=data, headers=api.headers) as answer:
        return await answer.json()


async def streams(api, words):
    async def has_come():
        return words in str(await api("chat.stream"))

    await until(has_come, 10)


async def forwarded(world):
    def has_come():
        world.clock.skip(1)
        return world.owner.heard[before:]

    before = len(world.owner.heard)
    return await until(has_come)


async def test_a_message_is_stored_once_and_its_answer_shown_once(world, api):
    for _ in range(2):
        await api("chat.send", key="a" * 24, text="Hello")
    await api.line_with("You said: Hello")
    assert await texts(api) == ["Hello", "You said: Hello"]
    await api.see_all()
    assert (await texts(api), await api("chat.unseen")) == (["Hello", "You said: Hello"], [])


async def test_a_commands_reply_outlasts_the_dashboard_until_it_is_forgotten(world):
    await add_note(world, "Hoards kohlrabi")
    async with served(world) as api:
        await api.say("/memory")
        await api.line_with("kohlrabi")
        await api.see_all()
    async with served(world) as api:
        await api.line_with("kohlrabi")
        await api.act("note.forget", await api("forget.preview", what="1"))
        assert "kohlrabi" not in str(await api("chat"))


async def test_a_question_stays_in_sight_wherever_it_was_asked(world, api):
    world.model.script(calls("terminal", command="echo build | xargs rm -r"))
    await world.owner.dm("Clear it")
    await api.say("/status")
    await until(lambda: api("chat.unseen"))
    await world.restart()
    (question,) = await api("questions")
    assert "echo build | xargs rm -r" in str(question["prose"])


async def test_a_stopped_answer_keeps_its_text_and_a_message_shows_while_it_waits(world, api):
    world.model.script(says("Once upon a time there was", gate=asyncio.Event()))
    await api.say("A story")
    await streams(api, "Once upon")
    await api.say("/title Later")
    assert (await api.line_with("/title Later"))["state"] == "Waiting for its turn"
    seen = (await api("chat"))["seen"]
    await api("chat.steer", command="stop", seen=seen)
    assert (await api.line_with("Once upon a"))["outcome"] == "stopped"
    assert (await api.post("chat.steer", command="stop", seen=seen))[0] == 409


async def test_a_stopped_answer_keeps_its_text_in_a_chat_app_too(world):
    world.model.script(says("Once upon a time there was", gate=asyncio.Event()))
    world.owner.send("A story")

    def is_shown():
        world.clock.skip(0.5)
        return "Once upon" in str(world.telegram.calls)

    await until(is_shown)
    await world.owner.dm("/stop")
    assert world.owner.heard == ["Once upon a …", "Stopped."]


async def test_undo_takes_back_only_the_exchange_that_it_was_shown_for(world, api):
    for text in ("One", "Two"):
        await world.owner.dm(text)
    seen = (await api("chat"))["seen"]
    await asyncio.gather(*(api.post("chat.steer", command="undo", seen=seen) for _ in "12"))
    await world.settled()
    assert (await texts(api))[:2] == ["One", "You said: One"]
    assert "Two" not in await texts(api)
    assert (await api.post("chat.steer", command="undo", seen=seen))[0] == 409


async def test_a_button_is_pressed_once(world, api):
    world.model.script(calls("clarify", question="Tea or coffee?", choices=["Tea", "Coffee"]))
    await api.say("A drink, please")
    asked = await api.line_with("Tea or coffee?")
    tea, coffee = (button["value"] for button in asked["buttons"])
    await api("chat.press", number=asked["number"], value=tea)
    assert (await api.post("chat.press", number=asked["number"], value=coffee))[0] == 409
    await api.line_with("You said: 1")


async def test_what_no_page_takes_goes_to_the_owners_chat(world):
    await world.owner.dm("Hello")
    async with served(world) as api:
        await api.say("/cron remind me in 1 hour to call")
        await until(lambda: api("chat.unseen"))
        await api.see_all()
    world.clock.skip(3600)
    assert "call" in (await forwarded(world))[0]
    async with served(world) as api:
        await api.say("Still there?")
    assert await forwarded(world) == ["You said: Still there?"]


async def test_a_reminder_leaves_a_closed_terminal_and_an_answer_waits_there(world, api):
    await world.owner.dm("Hello")
    async with world.gateway.db.write() as tx:
        for reply in (Reply("An answer"), Reply("A reminder", portable=True)):
            await world.gateway.outbox.post(tx, str(MAIN), reply)
    assert (await texts(api))[2:] == ["A reminder"]
    assert await forwarded(world) == ["A reminder"]
    assert await has_waiting_reply(world.gateway.db, str(MAIN))


async def test_with_no_other_chat_a_reply_waits_for_the_next_page(world, api):
    await api.say("/whoami")
    await until(lambda: api("chat.unseen"))
    world.clock.skip(10 * GRACE_SECONDS)
    await world.restart()
    assert (await api.line_with("owner"))["role"] == "notice"


async def test_files_go_in_and_come_out_and_no_copy_is_left(world, api):
    (report := world.home.workspace("owner") / "report.html").parent.mkdir(
        parents=True, exist_ok=True
    )
    report.write_text("<b>Mine</b>")
    world.model.script(calls("send_message", text="For you", files=[str(report)]), says("Sent."))
    await api.say(
        "Read it", files=[{"ref": await upload(api, b"Buy kohlrabi"), "name": "notes.txt"}]
    )
    (file,) = (await api.line_with("For you"))["files"]
    assert "Buy kohlrabi" in str(world.model.requests[0])
    async with api.session.get(f"{api.base}files/{file['blob']}", headers=api.headers) as answer:
        assert (await answer.text(), answer.content_type) == (
            "<b>Mine</b>",
            "application/octet-stream",
        )
    await api.see_all()
    await until(lambda: not list(world.home.run.glob("uploads/*/*")))


@pytest.mark.slow
async def test_the_chats_limits(world, api):
    file = {"ref": "0" * 16, "name": "a.txt"}
    for given, cause in (
        ({"text": "x" * (MESSAGE_CHARACTERS + 1)}, "Attach it as a file"),
        ({"text": "", "files": [file] * (ATTACHMENTS + 1)}, "up to 20 files"),
        ({"text": "", "files": [file | {"ref": "../../keryx.db"}]}, "does not fit"),
    ):
        assert cause in (await api.post("chat.send", key="a" * 24, **given))[1]["error"]
    assert "up to 50 MB" in (await upload(api, io.BytesIO(bytes(FILE_BYTES + 1))))["error"]
    assert await upload(api, io.BytesIO(bytes(FILE_BYTES)))
    assert len(list(world.home.run.glob("uploads/*/*"))) == 1
    async with world.gateway.db.write() as tx:
        for number in range(notices.KEPT + 1):
            await world.gateway.outbox.post(tx, str(DASHBOARD), Reply(str(number)))
    await api.see_all()
    assert await texts(api) == list(map(str, range(1, notices.KEPT + 1)))


async def test_it_follows_the_browsers_language(world, api):
    await api.say("/stop", language="es-MX")
    assert await api.line_with("No hay nada en marcha.")


@pytest.mark.slow
async def test_the_command_line_stays_in_english(world):
    await world.owner.dm("/language de")
    assert (await world.keryx("chat", "-q", "/stop")).out == "Nothing is running.\n"


async def test_a_retried_answer_can_be_stopped_again(world, api):
    async def steer(command):
        await api("chat.steer", command=command, seen=(await api("chat"))["seen"])

    world.model.script(*(says(f"{n} try, and more", gate=asyncio.Event()) for n in ("1st", "2nd")))
    await api.say("A story")
    await streams(api, "1st")
    await steer("stop")
    await api.line_with("1st")
    await steer("retry")
    await streams(api, "2nd")
    await steer("stop")
    assert (await api.line_with("2nd"))["outcome"] == "stopped"


async def test_two_dashboards_both_stream_and_one_outlasts_the_other(world, api):
    await api.say("Hello")
    await api.line_with("You said: Hello")
    gate = asyncio.Event()
    world.model.script(says("For both of them", gate=gate), says("For the one left", gate=gate))
    async with dashboard(world.config, "127.0.0.1", 0) as link, client_of(link) as other:
        await other.say("A story")
        for each in (api, other):
            await streams(each, "For both")
        await other.say("/stop")
        await api.line_with("For both")
    await api.say("Another")
    await streams(api, "For the")


async def test_a_button_still_works_in_the_chat_that_it_was_forwarded_to(world, api):
    await world.owner.dm("Hello")
    world.model.script(calls("clarify", question="Tea or coffee?", choices=["Tea", "Coffee"]))
    await api.say("A drink, please")
    await api.line_with("Tea or coffee?")
    assert "Tea or coffee?" in (await forwarded(world))[0]
    await world.owner.press("Coffee")
    await until(lambda: "You said: 2" in world.owner.heard, 10)


@pytest.mark.parametrize("chat", ["kept apart", "drops notices"])
async def test_a_reply_is_not_forwarded_to_a_chat_that_does_not_suit_it(world, monkeypatch, chat):
    await world.owner.dm("/link apart" if chat == "kept apart" else "Hello")
    gateway, telegram = world.gateway, world.gateway.connectors.get("telegram")
    if chat == "drops notices":
        monkeypatch.setattr(telegram, "capabilities", lambda _: Capabilities(notices=False))
    async with gateway.db.write() as tx:
        for reply in (Reply("An offer", Kind.NOTICE), Reply("A reminder", portable=True)):
            await gateway.outbox.post(tx, str(DASHBOARD), reply)
    assert await forwarded(world) == ["A reminder"]
    assert await has_waiting_reply(gateway.db, str(DASHBOARD))


async def test_the_page_is_told_when_a_secret_is_awaited_and_never_shown_it(world, api):
    await api.say("/secret NOTES_API_KEY")
    await api.line_with("next message")
    assert (await api("chat"))["secret_awaited"]
    await api.say("kohlrabi-0123456789")
    assert (await api.line_with("is saved"))["text"].endswith("in effect now.")
    chat = await api("chat")
    assert ("kohlrabi" in str(chat), chat["secret_awaited"]) == (False, False)


async def test_a_file_is_kept_while_it_is_being_sent_and_no_copy_outlasts_its_turn(world):
    async def chunks():
        yield b"Buy kohlrabi"

    async with open_site(world.gateway.core) as site:
        chat = site.chat
        file = Uploaded(ref=await chat.uploads.receive(chunks()), name="a.txt")
        (path,) = world.home.run.glob("uploads/*/*")
        os.utime(path, (0, 0))
        await chat.uploads.keep([file])
        await chat.tidy()
        assert path.exists()
        chat.uploads.mark_sent([file])
    assert not path.exists()


async def test_a_finished_answer_leaves_no_copy_in_the_stream(world):
    async with served(world) as api:
        await api.say("kohlrabi")
        await api.line_with("You said: kohlrabi")

        async def is_gone():
            return not (await api("chat.stream"))["prose"]

        await api.see_all()
        await until(is_gone, 10)


@pytest.mark.slow
async def test_a_daemon_that_starts_does_not_cut_off_a_script_run_from_the_page(idle_world):
    started, go = idle_world.root / "started", idle_world.root / "go"
    script = f"touch {started}; until [ -e {go} ]; do sleep 0.1; done"
    added = await idle_world.keryx("cron", "add", "in 1 hour", "--script", script)
    assert added.code == 0, added.err
    async with own_gateway.running(idle_world.config) as (_, operations, is_busy):
        await operations["cron.run"]({"job": 1})
        await until(started.exists)
        assert is_busy()
        go.touch()
        await until(lambda: not is_busy())


async def test_a_forwarded_reminder_is_headed_in_its_readers_language(world):
    await world.owner.dm("/language de")
    async with world.gateway.db.write() as tx:
        reply = Reply("Reminder: Pills {now}", portable=True)
        await world.gateway.outbox.post(tx, str(MAIN), reply)
    assert await forwarded(world) == ["Erinnerung: Pills {now}"]
