"""A snapshot as a repository's files, which people may also read and edit there."""

import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from config.files import read_text
from gateway.features.sync.snapshot import SKILLS, Fact, Item, Snapshot, read_personas, write_text
from memory.notes.store import Target
from memory.skills.folders import read_folder, write_folder
from memory.skills.format import Package, SkillError, read_card

_NOTES_BYTES = 64 * 1024 * 1024
_PROJECT = "## Project "


def read_tree(root: Path) -> tuple[Snapshot, set[str]]:
    """What is there, and the keys of skills that are there but broken."""
    found, broken = read_personas(root), set()
    found |= {fact.key: fact for target in Target for fact in _facts(root, target)}
    for folder in (path for path in root.glob(f"{SKILLS}*") if path.is_dir()):
        try:
            package = read_folder(folder, within=root)
        except SkillError:
            package = Package("")
        if (card := read_card(package.text, folder.name)).error or card.name != folder.name:
            broken.add(SKILLS + folder.name)
        else:
            found[SKILLS + folder.name] = package
    return found, broken


def write_tree(root: Path, whole: Snapshot, changes: Mapping[str, Item | None]) -> None:
    for key, item in changes.items():
        if key.startswith(SKILLS):
            shutil.rmtree(root / key, ignore_errors=True)
            if isinstance(item, Package):
                write_folder(root / key, item)
        elif key.endswith(".md"):
            write_text(root / key, item)
    for target in Target if any(key.startswith("note:") for key in changes) else ():
        facts = [f for f in whole.values() if isinstance(f, Fact) and f.target == target]
        lines, project = [f"# {target.capitalize()}", ""], None
        for fact in sorted(facts, key=lambda fact: (fact.project or "", fact.text)):
            lines += (
                ["", _PROJECT + fact.project, ""]
                if fact.project and fact.project != project
                else []
            )
            lines.append(f"- {fact.text}")
            project = fact.project
        write_text(_notes_file(root, target), "\n".join([*lines, ""]))


def _facts(root: Path, target: Target) -> Iterator[Fact]:
    project = None
    for line in (read_text(_notes_file(root, target), _NOTES_BYTES) or "").split("\n"):
        if line.startswith(_PROJECT):
            project = line.removeprefix(_PROJECT)
        elif line[:1] != "#" and (text := " ".join(re.sub(r"^\s*[-*+] ", "", line).split())):
            yield Fact(target, text, project)


def _notes_file(root: Path, target: Target) -> Path:
    return root / f"{target.upper()}.md"
