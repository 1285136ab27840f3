"""The owner's persona, notes and skills as plain values, read from a home and put into one."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agent_core.core import Core
from agent_core.loop.personas import NAME
from agent_core.notes.notebook import notebook_of
from agent_core.skills.inspection import is_dotenv
from agent_core.skills.library import put, skills_of
from agent_core.skills.listing import removal
from config.errors import KeryxError
from config.files import read_text, write_atomically
from config.secrets import Secrets
from config.text import decode_text
from memory.excerpts import opening
from memory.notes.store import Change
from memory.scopes import OWNER_SCOPE, Scopes
from memory.skills.format import Package
from memory.skills.revisions import Source

PERSONA = "SOUL.md"
SKILLS = "skills/"
_OWN = Scopes(OWNER_SCOPE)


@dataclass(frozen=True)
class Fact:
    target: str
    text: str
    project: str | None = None

    @property
    def key(self) -> str:
        """A note is what it says, so two edits of one are two notes, and never a conflict."""
        return f"note:{_hash(repr((self.text.lower(), self.project)))}"


Item = Fact | Package | str
Snapshot = dict[str, Item]
"""By a persona file's path, a skill's folder, or a note's key."""


def digest(item: Item | None) -> str | None:
    if isinstance(item, str):
        return _hash(item)
    return item.key if isinstance(item, Fact) else item.digest if item else None


def holds_a_secret(item: Item, secrets: Secrets) -> bool:
    if not isinstance(item, Package):
        text = item if isinstance(item, str) else item.text
        return secrets.mask_for_export(text) != text
    return any(
        is_dotenv(path) or holds_a_secret(decode_text(data), secrets)
        for path, data in item.everything.items()
    )


def described(key: str, item: Item, secrets: Secrets) -> str:
    """For a person, who cannot tell a note by its key."""
    if isinstance(item, Fact):
        return f"The note “{opening(secrets.mask_for_export(item.text), 80)}”"
    return key


def read_personas(root: Path) -> Snapshot:
    paths = [
        root / PERSONA,
        *(p for p in root.glob("personalities/*.md") if NAME.fullmatch(p.stem)),
    ]
    return {str(path.relative_to(root)): text for path in paths if (text := read_text(path))}


async def gather(core: Core) -> tuple[Snapshot, set[str]]:
    """What is there, and the keys of skills that are there but broken."""
    found, notebook, skills = (
        read_personas(core.config.home.root),
        notebook_of(core),
        skills_of(core, _OWN),
    )
    await notebook.sync(_OWN)
    for note in await notebook.of(_OWN).all():
        if note.scope == OWNER_SCOPE:
            fact = Fact(note.target, note.text, note.project)
            found[fact.key] = fact
    own = [skill for skill in await skills.all() if skill.scope == OWNER_SCOPE]
    found |= {SKILLS + s.name: await skills.package(s) for s in own if not s.card.error}
    return found, {SKILLS + skill.name for skill in own if skill.card.error}


async def apply(core: Core, changes: Mapping[str, Item | None], author: str) -> dict[str, str]:
    """Put each item in, or for None take it out. Returns why any was refused, by key."""
    refused, notebook = {}, notebook_of(core)
    notes, skills = notebook.of(_OWN), skills_of(core, _OWN)
    async with notebook.writing(_OWN) as tx:
        for note in await notes.all():
            key = Fact(note.target, note.text, note.project).key
            if note.scope == OWNER_SCOPE and changes.get(key, key) is None:
                await notes.remove(tx, note, Change(author))
        for key, fact in changes.items():
            try:
                if isinstance(fact, Fact):
                    note = await notes.add(tx, fact.text, Change(author), fact.target, fact.project)
                    if not note.active:
                        refused[key] = "The scan held a note back: see `keryx memory held`."
            except KeryxError as error:
                refused[key] = f"A note was left out. {error}"
    for key, item in changes.items():
        name = key.removeprefix(SKILLS)
        try:
            if isinstance(item, Package):
                await put(skills, name, item, Source("written"), replace=True)
            elif key.startswith(SKILLS):
                await skills.save(await removal(skills, name))
            elif key.endswith(".md"):
                write_text(core.config.home.root / key, item)
        except KeryxError as error:
            refused[key] = f"{key} was left as it is. {error}"
    return refused


def write_text(path: Path, text: Item | None) -> None:
    if isinstance(text, str):
        write_atomically(path, text)
    else:
        path.unlink(missing_ok=True)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
