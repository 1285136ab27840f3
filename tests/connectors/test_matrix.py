"""Against a real Synapse. The owner's chat is encrypted from end to end, and the group is not."""

import asyncio
import base64
import functools
import hmac
import itertools
import json
import operator
import os
import time
import urllib.request
from types import SimpleNamespace

import aiohttp
import nio
import pytest
from bs4 import BeautifulSoup
from Crypto.Cipher import AES
from Crypto.Hash import SHA256
from Crypto.Protocol.KDF import HKDF
from Crypto.Signature import eddsa
from nio.crypto.attachments import decrypt_attachment

from connectors.matrix import listener
from tests.connectors.contract import contract_for, post_file, post_reply
from tests.connectors.harness import Harness, Lack, Shown
from tests.connectors.noticing import receipt_comes_and_goes, warning
from tests.fakes.model import says
from tests.fakes.server import until
from tests.needs import need
from tests.servers.running import Relay, free_port, serving

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("matrix"), pytest.mark.timeout(400)]
PASSWORD = "correct-horse"
ENCRYPTED = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
_numbers = itertools.count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    need(program := os.environ.get("KERYX_TESTS_SYNAPSE"), "KERYX_TESTS_SYNAPSE names no Synapse")
    root, port = tmp_path_factory.mktemp("synapse"), free_port()
    free = {"per_second": 1000, "burst_count": 1000}
    listening = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http"}
    settings = {
        "server_name": "chat.test",
        "listeners": [listening | {"resources": [{"names": ["client"]}]}],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "signing_key": f"ed25519 a {'A' * 43}",
        "macaroon_secret_key": "secret",
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "max_upload_size": "1M",
        "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), free),
        "rc_joins": {"local": free},
        "presence": {"enabled": False},
        **dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), free),
        "rc_login": dict.fromkeys(("address", "account", "failed_attempts"), free),
    }
    (root / "server.yaml").write_text(json.dumps(settings))
    with serving([program, "-c", "server.yaml"], port, root):
        yield f"http://127.0.0.1:{port}"


class MatrixHarness(Harness):
    name = "matrix"
    lacks = frozenset({Lack.REPLAY, Lack.BUTTONS})
    wrong_credentials = {"MATRIX_PASSWORD": "a-wrong-password", "MATRIX_USER_ID": "@x:chat.test"}

    def __init__(self, relay, root):
        self.fake, self.root, self.events, self.clients = relay, root, [], []
        self.syncing = asyncio.Lock()

    async def register(self, name):
        form = {"username": f"{name}{next(_numbers)}", "password": PASSWORD}
        url = f"{self.fake.upstream}/_matrix/client/v3/register"
        async with aiohttp.request(
            "POST", url, json=form | {"auth": {"type": "m.login.dummy"}}
        ) as r:
            return await r.json()

    async def call(self, token, method, path, body=None):
        url, headers = f"{self.fake.upstream}/_matrix/client/v3/{path}", {}
        headers["Authorization"] = f"Bearer {token}"
        async with aiohttp.request(method, url, json=body, headers=headers) as response:
            assert response.ok, await response.text()
            return await response.json()

    async def as_owner(self, method, path, body=None):
        return await self.call(self.owner.access_token, method, path, body)

    async def has_joined(self, room):
        return self.bot in (await self.as_owner("GET", f"rooms/{room}/joined_members"))["joined"]

    async def person(self, name):
        login = await self.register(name)
        self.clients.append(client := nio.AsyncClient(self.fake.upstream, store_path=self.root))
        client.restore_login(login["user_id"], login["device_id"], login["access_token"])
        await client.keys_upload()
        return client

    async def __aenter__(self):
        self.owner, self.stranger = await self.person("olga"), await self.person("mallory")
        self.login = await self.register("keryx")
        self.bot, invite = self.login["user_id"], [self.login["user_id"]]
        self.direct = (
            await self.owner.room_create(invite=invite, initial_state=[ENCRYPTED])
        ).room_id
        self.group = (await self.owner.room_create(name="Team", invite=invite)).room_id
        self.strangers = (await self.stranger.room_create(invite=invite)).room_id
        await self.stranger.sync()
        self.owner.add_event_callback(
            lambda room, e: self.events.append((room.room_id, e.source)), nio.Event
        )
        self.following = asyncio.create_task(self.owner.sync_forever(10_000))
        self.environ = {
            "MATRIX_HOMESERVER": self.fake.url,
            "MATRIX_USER_ID": self.bot,
            "MATRIX_PASSWORD": PASSWORD,
            "MATRIX_OWNER": self.owner.user_id,
            "MATRIX_ALLOWED_GROUPS": self.group,
        }
        return self

    async def __aexit__(self, *_):
        self.following.cancel()
        await asyncio.wait([self.following])
        for client in self.clients:
            await client.close()

    async def started(self):
        if self.world.gateway.connectors.health["matrix"].state == "connected":
            await self.caught_up()
            self.owner.olm.users_for_key_query.add(self.bot)
            await self.owner.keys_query()

    async def caught_up(self):
        """A state event, which Keryx passes over, marks the end."""
        sent = await self.owner.room_put_state(self.group, "test.mark", {"n": next(_numbers)})
        await until(lambda: any(event["event_id"] == sent.event_id for _, event in self.events))

    async def write(self, text, *, stranger=False, group=False, mention=False, file=None, **more):
        content = {"msgtype": "m.text", "body": text, **more}
        if mention:
            content["m.mentions"] = {"user_ids": [self.bot]}
        if file:
            stored, keys = await self.owner.upload(
                lambda *_: file[1], encrypt=True, filesize=len(file[1])
            )
            content |= {
                "msgtype": "m.file",
                "filename": file[0],
                "file": keys | {"url": stored.content_uri},
            }
        client = self.stranger if stranger else self.owner
        room = self.strangers if stranger else self.group if group else self.direct
        sent = await client.room_send(
            room, "m.room.message", content, ignore_unverified_devices=True
        )
        return sent.event_id

    def answers(self, group=False):
        """By event id, as their edits leave them."""
        found = {}
        for room, event in self.events:
            if (room, event["sender"]) == (self.group if group else self.direct, self.bot):
                assert event["type"] != "m.room.encrypted", "The owner cannot decrypt it"
                if edited := (content := event["content"]).get("m.new_content"):
                    found[content["m.relates_to"]["event_id"]].update(edited)
                elif event["type"] == "m.room.message":
                    found[event["event_id"]] = dict(content)
        return found

    def shown(self, *, group=False):
        return list(map(self._shown, self.answers(group).values()))

    def _shown(self, content):
        if file := content.get("file"):
            request = urllib.request.Request(
                f"{self.fake.upstream}/_matrix/client/v1/media/download/{file['url'][6:]}",
                headers={"Authorization": f"Bearer {self.owner.access_token}"},
            )
            keys = (file["key"]["k"], file["hashes"]["sha256"], file["iv"])
            data = decrypt_attachment(urllib.request.urlopen(request).read(), *keys)
            return Shown(files={content["body"]: data})
        page = BeautifulSoup(content["formatted_body"].replace("<br>", "\n"), "html.parser")
        bold, code = ([tag.text for tag in page(name)] for name in ("strong", "code"))
        return Shown(page.text, bold, code, pings=content.get("m.mentions") != {})


@pytest.fixture
async def harness(server, tmp_path):
    async with (
        Relay(server, lambda request: "/send/" in request.path) as relay,
        MatrixHarness(relay, str(tmp_path)) as harness,
    ):
        yield harness


class TestContract(contract_for(MatrixHarness)):
    pass


async def test_a_thread_is_answered_in_itself_followed_and_edited_in(chat):
    harness = chat.harness
    root = await harness.write("Build 7 failed", group=True)
    relation = {"rel_type": "m.thread", "event_id": root, "is_falling_back": True}
    await chat.ask("why?", group=True, **{"m.relates_to": relation})
    assert "Build 7 failed" in chat.model.last_prompt
    await chat.restart()
    second = await harness.write("and teh fix?", group=True, **{"m.relates_to": relation})
    await chat.hears("teh fix", group=True)
    edit = {"m.new_content": {"body": "and the fix?"}}
    edit["m.relates_to"] = {"rel_type": "m.replace", "event_id": second}
    await chat.ask("* and the fix?", group=True, **edit)

    assert [a["m.relates_to"]["event_id"] for a in harness.answers(True).values()] == [root] * 3
    assert chat.texts(group=True)[-1].endswith(" and the fix?")


async def test_an_outage_longer_than_a_sync_is_caught_up_and_older_history_is_not(idle_chat):
    harness = idle_chat.harness
    await harness.caught_up()
    await harness.write("before the first start", group=True, mention=True)
    chat = await idle_chat.start()
    await chat.ask("hello", group=True)
    before = await chat.stored()
    await chat.stop()
    for number in range(70):
        await harness.write(f"note {number}", group=True)
    await chat.start()
    await chat.ask("hello")

    assert await chat.stored() == before + 71


async def test_a_message_waits_for_its_key_and_one_without_is_owned_up_to(chat, monkeypatch):
    owner, room = chat.harness.owner, chat.harness.direct
    await chat.ask("hello")
    owner.invalidate_outbound_session(room)
    owner.olm.create_outbound_group_session(room)
    session = owner.olm.outbound_group_sessions[room]
    users = list(owner.rooms[room].users)
    ((_, keys),) = owner.olm.share_group_session_parallel(room, users, True)
    session.shared = True
    await chat.harness.write("early")
    await chat.restart()
    await owner.send(*nio.Api.to_device(owner.access_token, "m.room.encrypted", keys, "late"))
    await chat.hears("You said: early")

    owner.olm.create_outbound_group_session(room)
    owner.olm.outbound_group_sessions[room].shared = True
    await chat.harness.write("never")
    await chat.harness.caught_up()
    assert not any("could not be decrypted" in text for text in chat.texts())
    monkeypatch.setattr(listener, "time", SimpleNamespace(time=lambda: time.time() + 90))
    await chat.harness.write("later")
    await chat.hears("could not be decrypted")


@pytest.mark.full
async def test_when_too_many_wait_for_their_keys_the_next_is_owned_up_to(chat):
    owner, room = chat.harness.owner, chat.harness.direct
    await chat.ask("hello")
    owner.olm.create_outbound_group_session(room)
    owner.olm.outbound_group_sessions[room].shared = True
    owner.olm.outbound_group_sessions[room].max_messages = 1000  # Or a new key would be shared.
    for _ in range(200):
        await chat.harness.write("never")
    await chat.harness.caught_up()
    assert not any("could not be decrypted" in text for text in chat.texts())
    await chat.harness.write("one more")
    await chat.hears("could not be decrypted")


async def test_a_token_works_unless_its_device_has_another_clients_keys(idle_chat):
    environ, harness = idle_chat.world.environ, idle_chat.harness
    del environ["MATRIX_PASSWORD"], environ["MATRIX_USER_ID"]
    environ["MATRIX_ACCESS_TOKEN"] = harness.login["access_token"]
    chat = await idle_chat.start()
    assert "owner" in (await chat.ask("!whoami"))[0].text

    environ["MATRIX_ACCESS_TOKEN"] = harness.stranger.access_token
    await chat.restart()
    assert "keys that Keryx does not hold" in chat.health.last_error


async def test_nothing_private_goes_to_a_chat_that_a_third_person_has_been_invited_to(chat):
    harness, db = chat.harness, chat.world.gateway.db
    await chat.ask("hello")
    await harness.owner.room_invite(harness.direct, harness.stranger.user_id)
    await chat.ask("hello", group=True)
    await post_reply(chat, await db.value("SELECT place FROM outbox ORDER BY id"), "Your results")

    assert "become a group" in await until(lambda: db.value("SELECT max(error) FROM outbox"))


def reply_to(event_id):
    return {"m.relates_to": {"m.in_reply_to": {"event_id": event_id}}}


async def test_a_reply_quotes_all_of_an_answer_that_was_streamed_and_the_name_of_a_file(chat):
    def previewed():
        chat.world.clock.skip(0.2)
        return chat.texts()

    chat.model.script(says("First half, other half.", gate=(gate := asyncio.Event())))
    await chat.harness.write("Take your time")
    await until(previewed)
    gate.set()
    await chat.hears("other half")
    await chat.ask("why?", **reply_to(*chat.harness.answers()))
    assert "In reply to you:\nFirst half, other half." in chat.model.last_prompt

    picture = {"msgtype": "m.image", "url": "mxc://chat.test/a"}
    sent = await chat.harness.write("cat.png", group=True, **picture)
    await chat.ask("whose?", group=True, **reply_to(sent))
    assert "[Image: cat.png]" in chat.model.last_prompt


async def test_stickers_polls_and_places_are_read_and_a_request_to_verify_is_not(chat):
    harness, text = chat.harness, "org.matrix.msc1767.text"
    await harness.write("Olga asks to verify your key", msgtype="m.key.verification.request")
    poll = {"question": {text: "Where?"}, "answers": [{text: "Rome"}, {text: "Milan"}]}
    place = {"msgtype": "m.location", "body": "Big Ben", "geo_uri": "geo:51.5,0.1"}
    for words, kind, content in [
        ("[Sticker A cat]", "m.sticker", {"body": "A cat", "url": "mxc://a/b", "info": {}}),
        ("[Poll: Where? Rome / Milan]", name := "org.matrix.msc3381.poll.start", {name: poll}),
        ("[Location: Big Ben, geo:51.5,0.1]", "m.room.message", place),
    ]:
        await harness.owner.room_send(harness.direct, kind, content, ignore_unverified_devices=True)
        await chat.hears(words)

    assert await chat.stored() == 3


async def test_a_command_follows_a_mention_in_any_form_and_only_its_author_edits_it(chat):
    harness, bot = chat.harness, chat.harness.bot
    for mention in (bot, f"[{bot}](https://matrix.to/#/{bot})"):
        assert "owner" in (await chat.ask(f"{mention} !whoami", group=True))[0].text
    edit = {"m.new_content": {"body": f"{bot} forged"}}
    edit["m.relates_to"] = {"rel_type": "m.replace", "event_id": next(iter(harness.answers(True)))}
    await harness.write("* forged", group=True, **edit)
    await chat.ask("hello", group=True)

    assert await chat.stored() == 3


async def test_a_paired_owner_invites_it_to_a_room_and_allows_that_from_inside(idle_chat):
    harness, environ = idle_chat.harness, idle_chat.world.environ
    del environ["MATRIX_OWNER"]
    chat = await idle_chat.start()
    await harness.write("hello")
    code = await until(lambda: chat.world.gateway.db.value("SELECT code FROM pairings"))
    await chat.world.keryx("people", "approve", code, "--role", "owner")
    invite = [harness.bot, harness.stranger.user_id]
    harness.group = (await harness.owner.room_create(name="New", invite=invite)).room_id
    await until(lambda: harness.has_joined(harness.group))
    await chat.ask("!room allow", group=True)

    assert (await chat.ask("hello", group=True))[0].text.endswith("hello")


@pytest.mark.parametrize("group", [True, False])
async def test_an_upgraded_room_is_followed_with_its_conversation_and_its_sends(chat, group):
    harness, name = chat.harness, "group" if group else "direct"
    await chat.ask("The word is tangerine", group=group)
    place = await chat.world.gateway.db.value("SELECT place FROM outbox")
    path = f"rooms/{getattr(harness, name)}/upgrade"
    new = (await harness.as_owner("POST", path, {"new_version": "12"}))["replacement_room"]
    if group:
        assert "Invite me" in await warning(chat)
    await harness.owner.room_invite(new, harness.bot)
    await until(lambda: harness.has_joined(new))
    setattr(harness, name, new)
    await harness.caught_up()
    await chat.restart()
    await chat.ask("Which word?", group=group)
    assert "tangerine" in chat.model.last_prompt

    await post_reply(chat, place, "Tea time.")
    await chat.hears("Tea time.", group=group)


async def test_a_room_cannot_hand_its_place_to_one_that_does_not_continue_it(chat):
    harness = chat.harness
    await chat.ask("hello", group=True)
    tombstone = {"body": "Moved", "replacement_room": harness.direct}
    await harness.owner.room_put_state(harness.group, "m.room.tombstone", tombstone)

    assert "upgraded" in await warning(chat)
    assert not await chat.world.gateway.db.value("SELECT count(*) FROM moved_chats")


async def test_a_receipt_comes_and_goes(idle_chat):
    def shown():
        kinds = [event["type"] for _, event in idle_chat.harness.events]
        return kinds.count("m.reaction") > kinds.count("m.room.redaction")

    await receipt_comes_and_goes(idle_chat, shown)


async def test_a_file_over_the_servers_own_limit_is_left_out_at_once(chat, tmp_path):
    await post_file(chat, tmp_path, "big.bin", "application/octet-stream", bytes(2**20 + 1))

    assert "big.bin is over 1,048,576 bytes" in " ".join(chat.texts())


async def test_an_owner_without_the_sign_matches_and_an_alias_is_warned_of(idle_chat):
    environ = idle_chat.world.environ
    environ["MATRIX_OWNER"] = environ["MATRIX_OWNER"].removeprefix("@")
    environ["MATRIX_ALLOWED_GROUPS"] += ",#team:chat.test"
    chat = await idle_chat.start()
    await chat.harness.write("!whoami")
    await chat.hears("owner")

    assert "#team:chat.test" in await warning(chat)


def unpadded(data):
    return base64.b64encode(data).decode().rstrip("=")


def check_signature(signed, key):
    """With another library than the one that signed."""
    ((name, public),) = key["keys"].items()
    bare = {
        field: value for field, value in signed.items() if field not in ("signatures", "unsigned")
    }
    verifier = eddsa.new(eddsa.import_public_key(base64.b64decode(public + "==")), "rfc8032")
    signature = base64.b64decode(signed["signatures"][key["user_id"]][name] + "==")
    verifier.verify(json.dumps(bare, sort_keys=True, separators=(",", ":")).encode(), signature)


async def verified_identity(harness):
    """The master key, if the owner sees a chain from it to each of the bot's devices."""
    found = await harness.as_owner("POST", "keys/query", {"device_keys": {harness.bot: []}})
    master, signing = (found[kind][harness.bot] for kind in ("master_keys", "self_signing_keys"))
    check_signature(signing, master)
    (device,) = found["device_keys"][harness.bot].values()
    check_signature(device, signing)
    return master["keys"], device["device_id"]


async def test_its_device_is_cross_signed_and_so_is_the_next_after_it_is_signed_out(chat):
    harness = chat.harness
    identity, device = await verified_identity(harness)
    await harness.call(harness.login["access_token"], "POST", "logout/all", {})
    await harness.write("wake up", group=True)
    await until(lambda: chat.health.last_error and chat.health.state == "connected")

    again, other = await verified_identity(harness)
    assert (again, other != device) == (identity, True)
    assert (await chat.ask("hello", group=True))[0].text.endswith("hello")


async def test_an_identity_from_another_client_is_kept_and_its_recovery_key_signs(idle_chat):
    chat, harness = await idle_chat.start(), idle_chat.harness
    identity, _ = await verified_identity(harness)
    await chat.stop()
    folder, name = chat.world.home.root / "matrix", "m.cross_signing.self_signing"
    (kept,) = folder.glob("*.signing")
    seed, key, iv = json.loads(kept.read_text())["self_signing"], os.urandom(32), bytes(16)
    kept.unlink()
    await harness.call(next(folder.glob("*.token")).read_text(), "POST", "logout", {})
    for_aes, for_mac = HKDF(key, 32, bytes(32), SHA256, 2, name.encode())
    sealed = AES.new(for_aes, AES.MODE_CTR, nonce=b"", initial_value=iv).encrypt(seed.encode())
    copy = {"iv": iv, "ciphertext": sealed, "mac": hmac.digest(for_mac, sealed, "sha256")}
    secret = {"encrypted": {"id": {field: unpadded(value) for field, value in copy.items()}}}
    path = f"user/{harness.bot}/account_data/{name}"
    await harness.call(harness.login["access_token"], "PUT", path, secret)
    await chat.start()
    assert "Set MATRIX_RECOVERY_KEY" in await warning(chat)

    chat.world.environ["MATRIX_RECOVERY_KEY"] = as_recovery_key(os.urandom(32))
    await chat.restart()
    assert "does not open" in await warning(chat)
    chat.world.environ["MATRIX_RECOVERY_KEY"] = as_recovery_key(key)
    await chat.restart()
    assert (await verified_identity(harness))[0] == identity


def as_recovery_key(key):
    data, alphabet = b"\x8b\x01" + key, "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
    number = int.from_bytes(data + bytes([functools.reduce(operator.xor, data)]))
    text = "".join(alphabet[number // 58**place % 58] for place in reversed(range(48)))
    return " ".join(text[at : at + 4] for at in range(0, 48, 4))
