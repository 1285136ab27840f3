"""Erases a person, or what came through a wrongly linked account."""

import asyncio
import shutil
from collections.abc import Sequence

from agent_core.core import Core
from agent_core.hooks import hooks_of
from agent_core.notes.notebook import notebook_of
from gateway.forgetting.tables import declared_tables
from gateway.forgetting.wipe import save_tombstone, wipe
from memory.db.database import Reader
from memory.forget.declarations import erase_in_tables
from memory.forget.forgetting import Forgetting
from memory.forget.tombstones import Tombstone
from memory.journal.edits import delete_turns_of_account
from memory.notes.store import delete_notes_from_account
from memory.people.accounts import Account, lock_out_person
from memory.people.details import account_names, identities
from memory.people.people import delete_person
from memory.scopes import Scopes, person_scope


async def erase_person(core: Core, person: int, again: Tombstone | None = None) -> None:
    """Safe to repeat: the person's own row goes last."""
    scope, home = person_scope(person), core.config.home
    async with core.db.write() as tx:
        await lock_out_person(tx, person)
    for folder in (home.scope(scope), home.blobs / scope):
        if await asyncio.to_thread(folder.exists):
            await asyncio.to_thread(shutil.rmtree, folder)
    async with core.db.write() as tx:
        tombstone = again or Tombstone.new(scope, None, await identities(tx, person), person=person)
        await erase_in_tables(tx, declared_tables(), person)
        for hook in hooks_of(core):
            await hook.forget(tx, Forgetting.of_everything(scope))
        await delete_person(tx, person)
        await save_tombstone(tx, home, tombstone)
    await wipe(core)


def wrong_link(accounts: Sequence[Account]) -> Tombstone:
    """Of accounts that are linked to one person."""
    named = [account.label for account in accounts]
    return Tombstone.new(person_scope(accounts[0].person), None, named, linked=True)


async def accounts_quoted(db: Reader, tombstone: Tombstone) -> list[int]:
    return [id for id, name in (await account_names(db)).items() if tombstone.quotes(name)]


async def erase_linked_turns(core: Core, link: Tombstone) -> None:
    """The turns that its accounts had in their person's scope, and the notes made from them."""
    async with notebook_of(core).writing(Scopes(link.scope)) as tx:
        for account in await accounts_quoted(tx, link):
            await delete_notes_from_account(tx, link.scope, account)
            await delete_turns_of_account(tx, account, link.scope)
        await save_tombstone(tx, core.config.home, link)
    await wipe(core)
