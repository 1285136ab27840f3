"""Forgetting words: the plan, its preview, and carrying it out."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from agent_core.core import Core
from agent_core.hooks import hooks_of
from agent_core.notes.notebook import notebook_of
from config.translation import _
from gateway.forgetting.files import find_stored, left_in_workspace, received_files
from gateway.forgetting.plan import Erasure
from gateway.forgetting.queues import forget_in_queues
from gateway.forgetting.tables import declared_tables
from gateway.forgetting.wipe import begin_deletion, save_tombstone, wipe
from memory.excerpts import opening
from memory.forget.declarations import forget_in_tables
from memory.forget.forgetting import Forgetting
from memory.forget.tombstones import Digest, Tombstone
from memory.scopes import Scopes

OUT_OF_REACH = _(
    "Beyond my reach: copies and exports that were taken elsewhere, git history, the "
    "chat platform, the model's provider and any external memory provider."
)
_SHOWN = 8
_EXCERPT = 100


async def plan(core: Core, scope: str, what: str, *, shared: bool) -> Erasure:
    await notebook_of(core).sync(Scopes(scope))
    erasure = await Erasure.plan(core.db, scope, what, shared=shared)
    await find_stored(core, erasure)
    return erasure


async def plan_again(core: Core, tombstone: Tombstone, words: Mapping[Digest, str]) -> Erasure:
    """For an older copy of the home, in which `words` were found."""
    typed = words.get(tombstone.typed) if tombstone.typed else None
    quotations = [words[digest] for digest in tombstone.quotations if digest in words]
    await notebook_of(core).sync(Scopes(tombstone.scope))
    earlier = Forgetting(tombstone.scope, typed, quotations)
    erasure = await Erasure.plan_again(core.db, earlier, shared=tombstone.shared)
    await find_stored(core, erasure)
    return erasure


def preview(erasure: Erasure) -> list[str]:
    notes, said = erasure.notes, erasure.excerpts
    lines = [
        _("Note {id}, with its history: {text}").format(
            id=note.id, text=opening(note.text, _EXCERPT)
        )
        for note in notes[:_SHOWN]
    ]
    if len(notes) > _SHOWN:
        lines.append(_("{count:,} more notes").format(count=len(notes) - _SHOWN))
    lines += [
        _("From {at:%Y-%m-%d}: {text}").format(
            at=datetime.fromtimestamp(at, UTC), text=opening(text, _EXCERPT)
        )
        for at, text in said[:_SHOWN]
    ]
    if len(said) > _SHOWN:
        lines.append(_("Parts of {count:,} more messages").format(count=len(said) - _SHOWN))
    if erasure.blobs:
        lines.append(_("Stored files: {count:,}").format(count=len(erasure.blobs)))
    received = sorted(erasure.received)
    lines += [_("The received file {name}").format(name=name) for name in received[:_SHOWN]]
    if len(received) > _SHOWN:
        lines.append(_("{count:,} more received files").format(count=len(received) - _SHOWN))
    return [
        *lines,
        _(
            "Every copy in prompts, summaries, queues, skills, jobs, indexes, checkpoints "
            "and backups"
        ),
        _(
            "What checkpoints hold that I cannot search, such as archives and git's packs: "
            "if a turn deleted one by mistake, /undo that first"
        ),
    ]


def outcome(erasure: Erasure) -> str:
    done = (
        _("No note or message held it, and any other copy is gone")
        if erasure.empty
        else _("Forgotten")
    )
    return _("{sentence}.").format(sentence=done) + " " + OUT_OF_REACH


def tombstone_of(erasure: Erasure) -> Tombstone:
    forgetting = erasure.forgetting
    # A file's name holds a digest of its content, and finds it where its words cannot be seen.
    quotations = (*forgetting.quotations, *erasure.received)
    return Tombstone.new(forgetting.scope, forgetting.typed, quotations, shared=erasure.shared)


async def forget(core: Core, erasure: Erasure, tombstone: Tombstone | None = None) -> list[Path]:
    """Carry a plan out. Returns the person's own files that hold the text, which are left."""
    forgetting, home = erasure.forgetting, core.config.home
    scope = forgetting.scope
    tombstone = tombstone or tombstone_of(erasure)
    async with core.db.write() as tx:
        await begin_deletion(tx, tombstone)
    for hook in hooks_of(core):
        await hook.forget_in_files(forgetting)
    await erasure.apply_most(core.db)
    async with notebook_of(core).writing(Scopes(scope)) as tx:
        await erasure.apply(tx)
        await forget_in_tables(tx, declared_tables(), forgetting)
        for hook in hooks_of(core):
            await hook.forget(tx, forgetting)
        await forget_in_queues(tx, forgetting)
        received = await asyncio.to_thread(received_files, home, scope)
        doomed = [path for path in received if path.name in erasure.received]
        for path in (*doomed, *(home.blobs / scope / blob for blob in erasure.blobs)):
            await asyncio.to_thread(path.unlink, missing_ok=True)
        await save_tombstone(tx, home, tombstone)
    await wipe(core)
    return await asyncio.to_thread(left_in_workspace, core, forgetting)
