"""Gets skills from a folder, an archive, git, GitHub or a site. Nothing here installs them."""

import asyncio
import re
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from agent_core.core import Core
from agent_core.skills.archives import ARCHIVE_BYTES, is_archive, unpack
from agent_core.skills.git import git, is_git_address
from agent_core.skills.indexes import Index, download
from agent_core.skills.settings import SkillSettings
from config.errors import KeryxError
from config.text import decode_text
from memory.skills.folders import find_skills, read_folder
from memory.skills.format import MAIN_FILE, Card, Package, SkillError, check_path, read_card, slug

HAUL_BYTES = 200 * 1024 * 1024
"""All of it is in memory while the person looks it over."""
_SHORT = re.compile(r"(?P<repo>\w[\w-]*/[\w.-]+)(?:/(?P<path>[^@]+))?(?:@(?P<ref>.+))?")
_PAGE = re.compile(r"(?P<repo>[\w-]+/[\w.-]+)(?:/(?:tree|blob)/(?P<ref>[^/]+)/?(?P<path>.*))?/?")
_ONE_FILE = (".md", ".zip", ".skill", ".tar", ".tar.gz", ".tgz")


@dataclass
class Haul:
    address: str
    """Where to get them again."""
    wanted: Collection[str] = ()
    """Unset, all are."""
    skills: dict[str, tuple[Card, Package]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each of the others could not be read."""
    size: int = 0

    def wants(self, name: str) -> bool:
        return not self.wanted or name in self.wanted

    def add(self, package: Package, folder: str) -> None:
        card = read_card(package.text, folder)
        if not self.wants(card.name):
            return
        self.size += sum(map(len, package.everything.values()))
        if self.size > HAUL_BYTES:
            self.failures[card.name] = f"One install takes {HAUL_BYTES:,} bytes. Use --skill."
        elif card.error:
            self.failures[card.name] = card.error
        elif self.skills.setdefault(card.name, (card, package))[1] != package:
            self.failures[f"{card.name} (in {folder})"] = "Another skill there has the same name."

    def add_tree(self, top: Path, name: str, within: Path) -> None:
        for folder in find_skills(top):
            try:
                self.add(read_folder(folder, within), name if folder == top else folder.name)
            except SkillError as error:
                if self.wants(slug(folder.name)):
                    self.failures[slug(folder.name)] = str(error)

    def add_file(self, data: bytes, name: str) -> None:
        if not is_archive(data):
            (package := Package(decode_text(data))).check()
            self.add(package, name)
            return
        with tempfile.TemporaryDirectory() as folder:
            unpack(data, Path(folder))
            self.add_tree(Path(folder), name, Path(folder))


async def gather(core: Core, address: str, only: Collection[str] = ()) -> Haul:
    """Every skill at an address that the owner gave, or `only` these."""
    wanted = set(map(slug, only))
    haul, github = Haul(address, wanted), core.config.read(SkillSettings).github_url
    plain, _, ref = address.partition("#")
    on_github = _PAGE.fullmatch(address.removeprefix(f"{github}/")) if github in address else None
    if await asyncio.to_thread(_add_local, haul):
        pass
    elif is_git_address(plain):
        await _add_clone(core, haul, plain.removeprefix("git+"), ref)
    elif found := on_github or _SHORT.fullmatch(address):
        url = f"{github}/{found['repo'].removesuffix('.git')}.git"
        await _add_clone(core, haul, url, found["ref"] or "", found["path"] or "")
    elif not address.startswith(("http://", "https://")):
        raise SkillError(
            f"There is no file or folder {address}.",
            fix="Give a folder, an archive, a git URL, owner/repo or a site's address.",
        )
    elif (path := urlsplit(address).path).lower().endswith(_ONE_FILE):
        data = (await download(core, address, address)).checked().body
        await asyncio.to_thread(haul.add_file, data, _name_of(Path(path)))
    else:
        await _add_index(haul, await Index.find(core, address))
    for name in sorted(wanted - {*haul.skills, *haul.failures}):
        haul.failures[name] = f"{address} has no skill called {name}."
    if not (haul.skills or haul.failures):
        raise SkillError(f"{address} holds no {MAIN_FILE}.")
    return haul


def _add_local(haul: Haul) -> bool:
    path = Path(haul.address).expanduser().resolve()
    if "://" in haul.address or not path.exists():
        return False
    haul.address = str(path)
    if path.name == MAIN_FILE:
        path = path.parent
    if path.is_dir():
        haul.add_tree(path, path.name, path)
    elif path.stat().st_size > ARCHIVE_BYTES or not path.is_file():
        raise SkillError(f"{path} is not a file of at most {ARCHIVE_BYTES:,} bytes.")
    else:
        haul.add_file(path.read_bytes(), _name_of(path))
    return True


def _name_of(path: Path) -> str:
    return path.parent.name if path.name == MAIN_FILE else path.name.partition(".")[0]


async def _add_clone(core: Core, haul: Haul, url: str, ref: str, inner: str = "") -> None:
    if inner := inner.removesuffix(MAIN_FILE).strip("/"):
        check_path(inner)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        await git(core.config, folder, "init", "-q")
        await git(core.config, folder, "fetch", "-q", "--depth=1", "--", url, ref or "HEAD")
        await git(core.config, folder, "checkout", "-q", "FETCH_HEAD")
        await asyncio.to_thread(haul.add_tree, folder / inner, Path(inner or url).stem, folder)


async def _add_index(haul: Haul, index: Index) -> None:
    for skill in (skill for skill in index.skills if haul.wants(slug(skill.name))):
        try:
            if skill.url:
                await asyncio.to_thread(haul.add_file, await index.verified(skill), skill.name)
            else:
                haul.add(await index.gathered(skill), skill.name)
        except KeryxError as error:
            haul.failures[slug(skill.name)] = str(error)
