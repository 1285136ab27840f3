import pytest

from connectors.discord.connector import Discord
from connectors.envelope import Address
from connectors.slack.connector import Slack
from tests.agent_core.tools.working import use
from tests.fakes import discord, slack
from tests.fakes.server import until


async def test_it_is_off_until_configured(world, call):
    assert "No tool called" in await call("chat", action="pin")


async def test_telegram_reacts_pins_and_opens_topics_but_has_no_history(idle_world, call):
    idle_world.environ["KERYX_CHAT_TOOLS"] = "1"
    telegram = (await idle_world.start()).telegram
    assert await call("chat", action="react", emoji="👍") == "Done."
    assert len(telegram.called("setMessageReaction")) == 1
    await call("chat", action="pin", message_id="5")
    assert telegram.called("pinChatMessage") == [{"chat_id": "100", "message_id": "5"}]
    assert "telegram:100:77" in await call("chat", action="thread", title="Trip")
    assert "not possible on telegram" in await call("chat", action="history")


async def test_only_the_owner_reads_another_channel_and_nobody_anothers_chat(idle_world, call):
    async with slack.FakeSlack() as fake:
        idle_world.environ |= fake.environ | {"KERYX_CHAT_TOOLS": "1"}
        fake.record("UBEN", slack.CHANNEL, "Release on Friday")
        world = await idle_world.start()
        await until(lambda: fake.socket)
        there = {"action": "history", "where": f"slack:{slack.CHANNEL}"}
        assert (await call("chat", **there)).endswith("Ben: Release on Friday")
        assert "Release" not in await use(world, world.ada, "chat", **there)
        assert "direct chat" in await call("chat", action="history", where="Ada")
        await world.stop()


@pytest.mark.parametrize("platform", ["discord", "slack"])
async def test_history_pages_back_and_marks_reach_their_message(idle_world, platform):
    make_fake, make, channel, author, emoji = {
        "discord": (discord.FakeDiscord, Discord, discord.CHANNEL, 101, "👍"),
        "slack": (slack.FakeSlack, Slack, slack.CHANNEL, "UBEN", "thumbsup"),
    }[platform]
    async with make_fake() as fake:
        idle_world.environ |= fake.environ
        written = [await fake.write(author, channel, text) for text in ("One", "Two", "Three")]
        connector, address = make(idle_world.config), Address(platform, "", str(channel))
        try:
            *_, last = posted = await connector.history(address, 3, None)
            assert [message.text for message in posted] == ["One", "Two", "Three"]
            assert (await connector.history(address, 3, last.id))[-1].text == "Two"
            await connector.react(address, last.id, emoji)
            await connector.pin(address, last.id, pinned=True)
            assert [mark.removesuffix(".add") for mark in written[-1]["marks"]] == [emoji, "pins"]
            thread = await connector.open_thread(address, "Trip")
            assert int(thread) in fake.threads if platform == "discord" else fake.said(channel)
        finally:
            await connector.aclose()
