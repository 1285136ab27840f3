import json

import pytest

from config.errors import KeryxError
from gateway.features.people.keys import account_of
from gateway.features.people.service import link
from gateway.outbound.outbox import Reply
from memory.people.accounts import home_of
from memory.scopes import OWNER_ID
from tests.gateway.features.cron.jobs import Jobs, printed
from tests.gateway.inbound.test_access import code_in
from tests.world import ADA, BEN, OWNER, STRANGER, User


@pytest.fixture
def jobs(world):
    return Jobs(world)


@pytest.fixture
def second(world):
    return User(world, 201, "Second")


@pytest.fixture
def third(world):
    return User(world, 202, "Third")


async def join(known, other):
    await other.dm(f"/link {code_in(await known.dm('/link'))}")
    assert await known.press("Yes, link it") == "Linked."
    assert await gets_in(other)


async def gets_in(user):
    return "role" in await user.dm("/whoami")


async def allow(world, *users):
    world.environ["TELEGRAM_ALLOWED_USERS"] = ",".join(map(str, users))
    await world.restart()


async def test_links_end_with_their_persons_entry_and_return_with_it(
    world, jobs, second, third, capsys
):
    await world.ada.dm("My cat is called Miso")
    await join(world.ada, second)
    await join(second, third)
    await allow(world, BEN)

    assert [await gets_in(user) for user in (world.ada, second, third)] == [False] * 3
    assert await third.mention("hello") == ""
    capsys.readouterr()
    await jobs.cli("people", "list", "--json")
    let_in = {row["account"] for row in json.loads(printed(capsys)) if row["access"]}
    assert let_in == {f"telegram:{OWNER}", f"telegram:{BEN}"}

    await allow(world, ADA)
    await third.dm("And her name?")
    assert "Miso" in world.model.last_prompt


async def test_a_person_stays_while_any_of_their_accounts_is_listed(world, second):
    await world.ada.dm("My cat is called Miso")
    await join(world.ada, world.ben)
    await join(world.ada, second)
    await allow(world, BEN)

    assert not await gets_in(world.ada)
    await second.dm("And her name?")
    assert "Miso" in world.model.last_prompt


@pytest.mark.parametrize("action", ["unlink", "remove"])
async def test_links_and_keys_end_with_a_pairing_at_once(world, jobs, second, action, capsys):
    await world.owner.dm(f"/pair {code_in(await world.stranger.dm('hello'))}")
    await join(world.stranger, second)
    capsys.readouterr()
    await jobs.cli("keys", "add", "phone", "--person", f"telegram:{STRANGER}")
    assert await account_of(world.gateway.db, key := printed(capsys))
    await jobs.cli("people", action, f"telegram:{STRANGER}")

    assert not await gets_in(second)
    assert not await account_of(world.gateway.db, key)
    with pytest.raises(KeryxError, match="no access"):
        await jobs.cli("keys", "add", "again", "--person", f"telegram:{STRANGER}")


async def test_undoing_a_wrong_link_undoes_those_that_it_made(world, jobs, second):
    await world.owner.dm("The safe's code is 4471")
    await join(world.owner, second)
    await join(second, world.ben)
    await world.ben.dm("I planted this")
    await jobs.cli("people", "unlink", f"telegram:{second.id}", "--forget", "--yes")

    assert "role member" in await world.ben.dm("/whoami")
    await world.ben.dm("What is the code?")
    assert "4471" not in world.model.last_prompt
    await world.owner.dm("Hello")
    assert "planted" not in world.model.last_prompt


async def test_what_a_former_owner_linked_is_no_longer_the_owners(world, second, third):
    await join(world.owner, second)
    await join(second, third)
    world.environ["TELEGRAM_OWNER"] = str(ADA)
    await world.restart()

    assert [await gets_in(user) for user in (second, third)] == [False, False]
    assert await home_of(world.gateway.db, OWNER_ID) is None


async def test_what_a_key_linked_ends_with_the_key(world, jobs, second):
    await jobs.cli("keys", "add", "phone")
    db, instance = world.gateway.db, world.gateway.destinations.instances["telegram"]
    async with db.write() as tx:
        key = await tx.value("SELECT id FROM accounts")
        await link(tx, ("telegram", instance, str(second.id)), "Second", OWNER_ID, key)
    assert await gets_in(second)
    await jobs.cli("keys", "revoke", "phone")

    assert not await gets_in(second)


@pytest.mark.parametrize("way", ["public mode", "pairing"])
async def test_a_link_that_gets_in_another_way_does_not_bring_its_person(world, second, way):
    await world.ada.dm("My cat is called Miso")
    await join(world.ada, second)
    world.environ["TELEGRAM_ALLOW_ALL_USERS"] = str(way == "public mode")
    await allow(world, BEN)
    if way == "pairing":
        await world.owner.dm(f"/pair {code_in(await second.dm('hello'))}")

    assert await second.dm("And her name?") == "You said: And her name?"
    assert "Miso" not in world.model.last_prompt


async def test_jobs_keys_and_deliveries_end_with_their_persons_entry(world, jobs, second, capsys):
    await join(world.ada, second)
    await jobs.ask_for(second)
    await jobs.cli("cron", "add", "every 1 hour", "Tell her", "--deliver", f"telegram:{ADA}")
    capsys.readouterr()
    await jobs.cli("keys", "add", "phone", "--person", "Ada")
    key, db = printed(capsys), world.gateway.db
    place = await db.value("SELECT place FROM accounts WHERE user = ?", str(ADA))
    await world.gateway.delivery.close(0)
    async with db.write() as tx:
        await world.gateway.outbox.post(tx, place, Reply("Still waiting"))
    heard = (world.ada.heard, second.heard)
    await allow(world, BEN)
    await jobs.skip(3700)

    assert (world.ada.heard, second.heard) == heard
    assert "skipped" in [state for state, _ in await jobs.history()]
    assert not await account_of(world.gateway.db, key)
    with pytest.raises(KeryxError, match="no longer has access"):
        await jobs.cli("send", "--to", f"telegram:{second.id}", "Hello")


async def test_a_job_no_longer_reports_to_a_former_owners_chat(world, jobs):
    await jobs.ask_for(world.owner)
    heard = world.owner.heard
    world.environ["TELEGRAM_OWNER"] = str(ADA)
    await world.restart()
    await world.ada.dm("/whoami")
    await jobs.skip(3700)

    assert world.owner.heard == heard
    assert "no longer has access" in world.ada.heard[-1]
