"""Erases a person, or what came through a wrongly linked account."""

import asyncio
import shutil
from collections.abc import Sequence

from agent_core.core import Core
from agent_core.forgetting.service import record, wipe
from agent_core.hooks import hooks_of
from agent_core.notes.notebook import notebook_of
from gateway.features.people.service import remove
from memory.db.database import Reader, Transaction
from memory.forget.forgetting import Forgetting
from memory.forget.tombstones import Tombstone
from memory.people.accounts import Account
from memory.scopes import Scopes, person_scope


async def erase_person(core: Core, person: int, again: Tombstone | None = None) -> None:
    """Safe to repeat: the person's own row goes last."""
    scope, home = person_scope(person), core.config.home
    async with core.db.write() as tx:
        await remove(tx, person)
    for folder in (home.scope(scope), home.blobs / scope):
        if await asyncio.to_thread(folder.exists):
            await asyncio.to_thread(shutil.rmtree, folder)
    async with core.db.write() as tx:
        tombstone = again or Tombstone.new(scope, None, await identities(tx, person), person=person)
        await _erase_queued(tx, person, scope)
        await _erase_turns(tx, "person = ? AND scope != ?", person, scope)
        # Found from the schema, so that a feature's tables need no line here.
        for row in await tx.all(
            "SELECT t.name FROM pragma_table_list AS t, pragma_table_info(t.name) AS c"
            " WHERE t.type = 'table' AND c.name = 'scope'"
        ):
            await tx.run(f'DELETE FROM "{row["name"]}" WHERE scope = ?', scope)
        for hook in hooks_of(core):
            await hook.forget(tx, Forgetting.of_everything(scope))
        await tx.run("UPDATE usage SET person = NULL WHERE person = ?", person)
        await tx.run("DELETE FROM people WHERE id = ?", person)
        await record(tx, home, tombstone)
    await wipe(core)


async def identities(db: Reader, person: int) -> list[str]:
    """What tells them from someone who has their id in another copy of the home."""
    rows = await db.all(
        "SELECT name FROM people WHERE id = ?1"
        " UNION SELECT connector || ':' || user FROM accounts WHERE person = ?1",
        person,
    )
    return [text for (text,) in rows]


def wrong_link(accounts: Sequence[Account]) -> Tombstone:
    """Of accounts that are linked to one person."""
    named = [_named(account.connector, account.user) for account in accounts]
    return Tombstone.new(person_scope(accounts[0].person), None, named, linked=True)


async def accounts_quoted(db: Reader, tombstone: Tombstone) -> list[int]:
    rows = await db.all("SELECT id, connector, user FROM accounts")
    return [row["id"] for row in rows if tombstone.quotes(_named(row["connector"], row["user"]))]


def _named(connector: str, user: str) -> str:
    return f"{connector}:{user}"


async def erase_linked_turns(core: Core, link: Tombstone) -> None:
    """The turns that its accounts had in their person's scope, and the notes made from them."""
    async with notebook_of(core).writing(Scopes(link.scope)) as tx:
        for account in await accounts_quoted(tx, link):
            await tx.run(
                "DELETE FROM notes WHERE scope = ?"
                " AND entry IN (SELECT id FROM entries WHERE account = ?)",
                *(link.scope, account),
            )
            await _erase_turns(tx, "account = ? AND scope = ?", account, link.scope)
        await record(tx, core.config.home, link)
    await wipe(core)


async def _erase_turns(tx: Transaction, whose: str, *values: object) -> None:
    rows = await tx.all(f"DELETE FROM entries WHERE {whose} RETURNING conversation", *values)
    touched = [(conversation,) for conversation in {row["conversation"] for row in rows}]
    # Summaries and frozen prompts may repeat them, and are made again when needed.
    await tx.run_many(
        "DELETE FROM entries WHERE conversation = ? AND kind IN ('summary', 'epoch')", touched
    )
    await tx.run_many("UPDATE conversations SET live_from = 0 WHERE id = ?", touched)


async def _erase_queued(tx: Transaction, person: int, scope: str) -> None:
    await tx.run(
        "DELETE FROM inbox WHERE lane IN (SELECT id FROM lanes WHERE scope = ?)"
        " OR body ->> '$.origin.person' = ?",
        *(scope, person),
    )
    await tx.run(
        "DELETE FROM outbox WHERE place IN (SELECT place FROM accounts WHERE person = ?1"
        " UNION SELECT origin FROM entries WHERE scope = ?2 AND person = ?1)",
        *(person, scope),
    )
