"""The way in for other features: a scope's skills, and installing one."""

from pathlib import Path

from agent_core.core import Core
from memory.scopes import Scopes
from memory.skills.format import Package, SkillError
from memory.skills.revisions import Change, Revision, Source
from memory.skills.store import SkillLibrary, Skills

BUNDLED_FOLDER = Path(__file__).with_name("bundled")


def skills_of(core: Core, scopes: Scopes) -> Skills:
    return Skills(core.shared(_open), scopes)


def _open(core: Core) -> SkillLibrary:
    return SkillLibrary(core.db, core.config.home, core.clock, BUNDLED_FOLDER)


async def put(
    skills: Skills, name: str, package: Package, source: Source, *, replace: bool
) -> Revision:
    """Doing it again changes nothing. Another skill of that name is an error, unless `replace`."""
    old = await skills.find(name)
    if old and old.scope == skills.scope:
        if await skills.package(old) == package:
            return old
        if not replace:
            raise SkillError(f"There is already another skill called `{name}`.", fix="Remove it.")
    reason = f"from {source.address}" if source.address else "copied in"
    return await skills.save(
        Change(name, package, skills.parent_for(old), "person", reason, source)
    )
