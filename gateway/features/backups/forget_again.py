"""Forgets and erases, in an older copy of a home, what has been forgotten and erased since."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from agent_core.core import Core
from agent_core.loop.opening import open_core
from config.home import Home
from config.plugins import Plugins
from config.settings import Config
from gateway.features.loading import load_features
from gateway.forgetting.erasing import accounts_quoted, erase_linked_turns, erase_person
from gateway.forgetting.files import readings_of, received_files
from gateway.forgetting.service import forget, plan_again
from gateway.forgetting.wipe import finish_wipe, unfinished_deletions
from memory.db.connection import connect
from memory.db.database import Reader
from memory.db.whole_file import all_text
from memory.forget.tombstones import Digest, Tombstone, Tombstones, recover
from memory.people.details import identities


def tombstones_by_home(home: Home) -> dict[Path, list[Tombstone]]:
    """Of a home and its profiles, by their paths within it. A restore may have set one aside."""
    found: dict[Path, list[Tombstone]] = {}
    for top in (home, *replaced_homes(home)):
        for each in (top, *top.profiles.values()):
            found.setdefault(each.root.relative_to(top.root), []).extend(Tombstones(each).all())
    return found


def replaced_homes(home: Home) -> list[Home]:
    return [Home(path) for path in sorted(home.backups.glob("replaced-*")) if path.is_dir()]


async def forget_again(copy: Config, tombstones: Sequence[Tombstone]) -> None:
    """Only those that the copy does not have: its words may have been said again since the rest."""
    known = Tombstones(copy.home)
    done = {tombstone.id for tombstone in await asyncio.to_thread(known.all)}
    missing = list({t.id: t for t in tombstones if t.id not in done}.values())
    words = await _recover(copy.home, missing)
    if due := await _due(copy.home.database, missing, words):
        # Given its plugins, a core opens even on settings that this release would refuse.
        async with open_core(copy, plugins=Plugins(copy)) as core:
            load_features(core)
            for tombstone in due:
                await _carry_out(core, tombstone, words)
    await asyncio.to_thread(known.add, *missing)


async def finish_deletions(core: Core) -> None:
    """Those that a crash cut off. What they had not reached is like an older copy."""
    tombstones = await unfinished_deletions(core.db)
    words = await _recover(core.config.home, tombstones)
    for tombstone in tombstones:
        # Dated today, or a copy that a repair or an upgrade has kept since would pass for clean.
        await _carry_out(core, replace(tombstone, at=time.time()), words)


async def finish_in_copy(copy: Config) -> None:
    """For one that was made in the middle of a deletion."""
    async with open_core(copy, plugins=Plugins(copy)) as core:
        load_features(core)
        await finish_deletions(core)
        await finish_wipe(core)


async def _carry_out(core: Core, tombstone: Tombstone, words: dict[Digest, str]) -> None:
    if tombstone.person:
        await erase_person(core, tombstone.person, tombstone)
    elif tombstone.linked:
        await erase_linked_turns(core, tombstone)
    else:
        await forget(core, await plan_again(core, tombstone, words), tombstone)


async def holds_any(database: Path, tombstones: Sequence[Tombstone]) -> bool:
    """Whether a lone copy of the database has anything that these would take."""
    words = await asyncio.to_thread(recover, _of_words(tombstones), all_text(database))
    return bool(await _due(database, tombstones, words))


async def _recover(home: Home, tombstones: Sequence[Tombstone]) -> dict[Digest, str]:
    if not (sought := _of_words(tombstones)):
        return {}
    return await asyncio.to_thread(recover, sought, _in_home(home, {t.scope for t in sought}))


def _of_words(tombstones: Sequence[Tombstone]) -> list[Tombstone]:
    return [tombstone for tombstone in tombstones if not (tombstone.person or tombstone.linked)]


async def _due(
    database: Path, tombstones: Sequence[Tombstone], words: dict[Digest, str]
) -> list[Tombstone]:
    return [
        tombstone
        for tombstone in tombstones
        if any(digest in words for digest in (tombstone.typed, *tombstone.quotations))
        or await _has_person(database, tombstone)
    ]


async def _has_person(database: Path, tombstone: Tombstone) -> bool:
    if not (tombstone.person or tombstone.linked) or not await asyncio.to_thread(database.exists):
        return False
    async with connect(database, read_only=True) as connection:
        db = Reader(connection, database)
        if tombstone.person:
            return any(map(tombstone.quotes, await identities(db, tombstone.person)))
        return bool(await accounts_quoted(db, tombstone))


def _in_home(home: Home, scopes: set[str]) -> Iterator[str]:
    yield from all_text(home.database)
    for scope in scopes:
        folder = home.scope(scope)
        mirrors = (*folder.glob("*.md"), *folder.glob("skills/**/*"))
        for path in (*mirrors, *(home.blobs / scope).glob("*"), *received_files(home, scope)):
            yield path.name
            yield from readings_of(path) if path.is_file() else ()
