"""Well-known skill indexes, in both of the forms in use."""

import json
from dataclasses import dataclass
from urllib.parse import quote, urljoin, urlsplit

from pydantic import BaseModel, ValidationError

from agent_core.core import Core
from agent_core.skills.archives import ARCHIVE_BYTES
from agent_core.web.client import Response, WebClient
from config.text import decode_text
from memory.skills.format import (
    FILE_BYTES,
    MAIN_FILE,
    Package,
    SkillError,
    check_path,
    check_size,
    digest_of,
)

CURRENT, OLDER = ".well-known/agent-skills", ".well-known/skills"
SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"


class ListedSkill(BaseModel):
    name: str
    description: str = ""
    type: str = ""
    url: str = ""
    digest: str = ""
    files: tuple[str, ...] = (MAIN_FILE,)


@dataclass(frozen=True)
class Index:
    core: Core
    named: str
    """The address that the owner gave. Only its host may be a private one."""
    url: str
    skills: list[ListedSkill]

    @classmethod
    async def find(cls, core: Core, address: str) -> "Index":
        site = address.rstrip("/")
        forms = [f"{site}/{form}/index.json" for form in (CURRENT, OLDER)]
        for url in [address] if urlsplit(address).path.endswith(".json") else forms:
            response = await download(core, address, url)
            if (skills := _skills_in(response)) is not None:
                return cls(core, address, response.url, skills)
        raise SkillError(
            f"{address} has no skill index (HTTP {response.status}).",
            fix="Give the address of a SKILL.md, an archive, an index.json or a git repository.",
        )

    async def verified(self, skill: ListedSkill) -> bytes:
        """The current form's one file: a SKILL.md or an archive."""
        if skill.type not in ("", "skill-md", "archive"):
            raise SkillError(f"Its type, {skill.type[:40]!r}, is not one that Keryx knows.")
        url = urljoin(self.url, skill.url)
        data = (await download(self.core, self.named, url)).checked().body
        if digest_of(data) != skill.digest.lower():
            raise SkillError("What was downloaded does not match the index's digest.")
        return data

    async def gathered(self, skill: ListedSkill) -> Package:
        """The older form's files, one by one."""
        files: dict[str, bytes] = {}
        for path in dict.fromkeys((MAIN_FILE, *skill.files)):
            check_path(relative := f"{skill.name}/{path}")
            url = urljoin(self.url, quote(relative))
            files[path] = (await download(self.core, self.named, url, FILE_BYTES)).checked().body
            check_size({name: len(data) for name, data in files.items()})
        package = Package(decode_text(files.pop(MAIN_FILE)), files)
        package.check()
        return package


def _skills_in(response: Response) -> list[ListedSkill] | None:
    """None if it is no index. Many sites answer every path with their front page."""
    try:
        index = json.loads(response.text) if response.status == 200 else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(index, dict):
        return None
    if index.get("$schema", SCHEMA) != SCHEMA and "skills" in index:
        raise SkillError(
            f"{response.url} is in a version of the index that Keryx does not know.",
            fix="Update Keryx, or give the address of the skill's own file.",
        )
    if not isinstance(listed := index.get("skills"), list):
        return None
    try:
        return list(map(ListedSkill.model_validate, listed))
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise SkillError(f"A skill in {response.url} has no valid `{where}`.") from None


async def download(core: Core, named: str, url: str, limit: int = ARCHIVE_BYTES) -> Response:
    own_host = urlsplit(url).netloc == urlsplit(named).netloc
    return await core.shared(WebClient).fetch(url, limit=limit, configured=own_host)
