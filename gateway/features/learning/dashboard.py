"""Notes and skills: each with its source and its history, to edit, revert or forget."""

import json
from dataclasses import asdict
from typing import Any

from agent_core.core import Core
from agent_core.notes.notebook import notebook_of
from agent_core.skills import listing
from agent_core.skills.conditions import Conditions
from agent_core.skills.library import skills_of
from config.errors import KeryxError
from config.files import well_formed
from gateway.control import tell_daemon
from gateway.features.pages import Action, Asked
from gateway.forgetting import service as forget
from memory.db.database import Row
from memory.notes import store as notes
from memory.scopes import OWNER_SCOPE, Scopes
from memory.skills import revisions
from memory.skills.format import Package

_OWN = Scopes(OWNER_SCOPE)
_AUTHOR = "owner"
_WEEK_SECONDS = 7 * 86400
_SHOWN = 200


def actions(core: Core) -> dict[str, Action]:
    return Learning(core).actions()


class Learning:
    def __init__(self, core: Core) -> None:
        self._core, self._db = core, core.db
        self._notebook, self._skills = notebook_of(core), skills_of(core, _OWN)

    def actions(self) -> dict[str, Action]:
        return {
            "week": self._week,
            "notes": self._notes,
            "note": self._note,
            "note.save": self._save_note,
            "note.revert": self._revert_note,
            "forget": self._forget,
            "skills": self._all_skills,
            "skill": self._skill,
            "skill.save": self._save_skill,
            "skill.revert": self._revert_skill,
            "skill.decide": self._decide,
            "skill.forget": self._forget_skill,
        }

    async def _week(self, _: Asked) -> object:
        await self._notebook.sync(_OWN)
        since = self._core.clock.now() - _WEEK_SECONDS
        changed = await self._revisions("r.scope = ? AND r.at > ?", OWNER_SCOPE, since)
        skills = [r for r in await self._skills.history() if r.at > since or r.state == "proposed"]
        return {"notes": changed, "skills": [await self._change(r) for r in skills[::-1][:_SHOWN]]}

    async def _notes(self, asked: Asked) -> object:
        await self._notebook.sync(_OWN)
        words = str(asked.get("query") or "").casefold().split()
        everything = reversed(await self._notebook.of(_OWN).all())
        found = [note for note in everything if all(w in note.text.casefold() for w in words)]
        return {"items": list(map(asdict, found[:_SHOWN])), "count": len(found)}

    async def _note(self, asked: Asked) -> object:
        await self._notebook.sync(_OWN)
        note = await self._notebook.of(_OWN).get(int(asked["id"]))
        return asdict(note) | {"revisions": await self._revisions("r.note = ?", note.id)}

    async def _revisions(self, where: str, *values: object) -> list[dict[str, Any]]:
        rows = await self._db.all(
            "SELECT r.*, CASE WHEN p.active THEN p.text ELSE '' END AS before FROM note_revisions r"
            f" LEFT JOIN note_revisions p ON p.id = r.parent WHERE {where} ORDER BY r.id DESC"
            " LIMIT ?",
            *(*values, _SHOWN),
        )
        return [dict(row) | {"source": await self._source(row)} for row in rows]

    async def _source(self, row: Row | None) -> dict[str, Any] | None:
        """The message behind a revision, if it is the owner's to read."""
        said = row and await self._db.one(
            "SELECT id, substr(body ->> 'text', 1, 300) AS text FROM entries WHERE id = ?"
            " AND scope = ?",
            *(next(iter(json.loads(row["entries"])), None), OWNER_SCOPE),
        )
        return dict(said) if said else None

    async def _save_note(self, asked: Asked) -> object:
        text, change = str(asked["text"]), notes.Change(_AUTHOR)
        async with self._notebook.writing(_OWN) as tx:
            if asked.get("id") is None:
                note = await self._notebook.of(_OWN).add(tx, text, change, notes.Target.USER)
            else:
                seen = await self._notebook.of(_OWN).get(int(asked["id"]), tx)
                if seen.revision != asked["revision"]:
                    raise KeryxError("The note has changed meanwhile.", fix="Reload it.")
                note = await self._notebook.of(Scopes(seen.scope)).edit(tx, seen, text, change)
        if not note.active:
            raise KeryxError("It is stored, but held back.", fix="See `keryx memory held`.")
        return note.id

    async def _revert_note(self, asked: Asked) -> None:
        async with self._notebook.writing(_OWN) as tx:
            note = await self._notebook.of(_OWN).get(int(asked["id"]), tx)
            await self._notebook.of(Scopes(note.scope)).revert(tx, note, _AUTHOR, asked.get("to"))

    async def _forget(self, asked: Asked) -> object:
        """What would go or, once that is `confirmed`, what went."""
        planned = await forget.plan(self._core, OWNER_SCOPE, str(asked["what"]), shared=True)
        if not asked.get("confirmed"):
            return forget.preview(planned)
        left = await forget.forget(self._core, planned)
        await tell_daemon(self._core.config.home)
        return [forget.outcome(planned), *(f"Your file {path} still holds it." for path in left)]

    async def _all_skills(self, _: Asked) -> object:
        conditions = await Conditions.outside_a_turn(self._core, OWNER_SCOPE)
        return await listing.describe(conditions, await self._skills.all())

    async def _skill(self, asked: Asked) -> object:
        """A removed or proposed one has only its history."""
        past = await self._skills.history(name := str(asked["name"]))
        skill = await (self._skills.find(name) if past else self._skills.get(name))
        package = await self._skills.package(skill) if skill else Package("")
        return {
            "name": name,
            "revision": skill and skill.id,
            "source": skill and asdict(skill.source),
            "text": package.text,
            "files": sorted(package.files),
            "revisions": [await self._change(revision) for revision in past[::-1][:_SHOWN]],
        }

    async def _change(self, revision: revisions.Revision) -> dict[str, Any]:
        row = await self._db.one("SELECT entries FROM skill_revisions WHERE id = ?", revision.id)
        return {
            **{key: getattr(revision, key) for key in ("id", "name", "at", "author", "reason")},
            "state": "current" if revision.id == revision.head else revision.state,
            "diff": await listing.changes_of(self._db, revision),
            "source": await self._source(row),
        }

    async def _save_skill(self, asked: Asked) -> None:
        skill = await self._skills.get(str(asked["name"]))
        if skill.id != asked["revision"]:
            raise KeryxError("The skill has changed meanwhile.", fix="Reload it.")
        package = Package(
            well_formed(str(asked["text"])), (await self._skills.package(skill)).files
        )
        source = skill.source if skill.source.kind == "installed" else revisions.Source("written")
        parent = self._skills.parent_for(skill)
        await self._skills.save(
            revisions.Change(skill.name, package, parent, "person", "edited", source)
        )

    async def _revert_skill(self, asked: Asked) -> None:
        await self._skills.all()
        async with self._db.write() as tx:
            await self._skills.revert(tx, str(asked["name"]), asked.get("to"))
        await self._skills.flush()

    async def _decide(self, asked: Asked) -> None:
        await self._skills.all()
        async with self._db.write() as tx:
            await self._skills.decide(tx, int(asked["id"]), keep=bool(asked["keep"]))
        await self._skills.flush()

    async def _forget_skill(self, asked: Asked) -> None:
        skill = await self._skills.find(name := str(asked["name"]))
        if skill and skill.scope == OWNER_SCOPE:
            await self._skills.save(await listing.removal(self._skills, name))
        await self._db.run("DELETE FROM skills WHERE scope = ? AND name = ?", OWNER_SCOPE, name)
        await forget.wipe(self._core)
