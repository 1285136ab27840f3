"""The parts of `keryx skills` that bring skills in and send them out."""

import argparse
import asyncio
import sys
from pathlib import Path

from agent_core.core import Core
from agent_core.skills import inspection, publishing
from agent_core.skills.git import is_git_address
from agent_core.skills.indexes import Index
from agent_core.skills.library import put
from agent_core.skills.settings import SkillSettings
from agent_core.skills.sources import gather
from config.errors import KeryxError
from config.text import decode_text, printable
from gateway.console.output import confirm, print_listing
from memory.notes.screening import visible
from memory.people.details import known_names
from memory.skills.format import MAIN_FILE, Package, SkillError, diff, strict
from memory.skills.matching import relevant, terms
from memory.skills.revisions import Source
from memory.skills.store import Skills

_PREVIEW_LINES = 40
_PREVIEW_FILES = 20


async def search(args: argparse.Namespace, core: Core, skills: Skills) -> int:
    query, failures = " ".join(args.query), {}
    items = [
        {"name": skill.name, "where": "here", "description": skill.card.description}
        for skill in relevant(await skills.all(), query, shared_words=1)
    ]
    for site in (*core.config.read(SkillSettings).indexes, *args.index):
        try:
            items += [
                {"name": skill.name, "where": site, "description": skill.description}
                for skill in (await Index.find(core, site)).skills
                if terms(query) & terms(f"{skill.name} {skill.description}")
            ]
        except KeryxError as error:
            failures[site] = str(error)
    print_listing(args, items, ["name", "where", "description"], "No skill matches.")
    return _report(failures)


async def install(args: argparse.Namespace, core: Core, skills: Skills) -> int:
    haul = await gather(core, args.source, args.skill)
    own = {skill.name: skill for skill in await skills.all() if skill.scope == skills.scope}
    chosen = {}
    for name, (card, package) in haul.skills.items():
        if args.digest and package.digest != f"sha256:{args.digest.removeprefix('sha256:')}":
            haul.failures[name] = f"Its digest is {package.digest}, not the one that you gave."
        elif name in own and not args.force and await skills.package(own[name]) != package:
            haul.failures[name] = "You have another of that name. Use `update`, or --force."
        else:
            _say(f"{name}: {card.description}\n  {package.digest}")
            shown = package.body.splitlines() if len(haul.skills) == 1 else []
            if _passes_review(args, name, package, shown, haul.failures):
                chosen[name] = package
    code = _report(haul.failures)
    if chosen:
        confirm(args, f"Install {', '.join(chosen)}?")
    for name, package in chosen.items():
        source = Source("installed", haul.address, package.digest)
        await put(skills, name, package, source, replace=True)
        print(f"Installed {name}.")
    return code


async def update(args: argparse.Namespace, core: Core, skills: Skills) -> int:
    named = [await skills.get(name) for name in args.names]
    installed = [s for s in await skills.all() if s.scope == skills.scope and s.source.address]
    failures = {skill.name: "It was not installed." for skill in named if skill not in installed}
    wanted = [skill for skill in named or installed if skill in installed]
    for address in dict.fromkeys(skill.source.address for skill in wanted):
        group = [skill for skill in wanted if skill.source.address == address]
        try:
            haul = await gather(core, address, [skill.name for skill in group])
        except KeryxError as error:
            failures |= dict.fromkeys((skill.name for skill in group), str(error))
            continue
        failures |= haul.failures
        for skill in (skill for skill in group if skill.name in haul.skills):
            old, new = await skills.package(skill), haul.skills[skill.name][1]
            if new.digest == skill.source.digest:
                print(f"{skill.name} is up to date.")
            elif old.digest != skill.source.digest and not args.force:
                failures[skill.name] = "You have changed it. --force updates it all the same."
            elif _passes_review(args, skill.name, new, diff(old, new).splitlines(), failures):
                confirm(args, f"Update {skill.name} to {new.digest}?")
                source = Source("installed", address, new.digest)
                await put(skills, skill.name, new, source, replace=True)
                print(f"Updated {skill.name}.")
    return _report(failures)


async def export(args: argparse.Namespace, core: Core, skills: Skills) -> None:
    skill = await skills.get(args.name)
    package = strict(await skills.package(skill), skill.name)
    _refuse_own_secrets(core, skill.name, package)
    if not args.force:
        _refuse([f"{skill.name}/{found}" for found in inspection.credentials(package)], "exported")
    await asyncio.to_thread(_export, args, args.folder.expanduser() / skill.name, package)


def _export(args: argparse.Namespace, folder: Path, package: Package) -> None:
    if folder.exists() and any(folder.iterdir()):
        if not (folder / MAIN_FILE).exists() or (folder / ".git").exists():
            raise SkillError(f"{folder} holds something else.", fix="Choose another folder.")
        confirm(args, f"Replace {folder}?")
    publishing.write_skill(folder, package)
    print(folder)


async def publish(args: argparse.Namespace, core: Core, skills: Skills) -> None:
    chosen = [await skills.get(name) for name in args.names]
    packages = {skill.name: strict(await skills.package(skill), skill.name) for skill in chosen}
    names = await known_names(core.db)
    findings = []
    for name, package in packages.items():
        _refuse_own_secrets(core, name, package)
        findings += [f"{name}/{found}" for found in inspection.private_details(package, names)]
    if not args.force:
        _refuse(findings, "published")
    confirm(args, f"Publish {', '.join(packages)} to {args.to}?")
    if not is_git_address(args.to) and "://" in args.to:
        raise SkillError("That is neither a folder nor a git URL.", fix="End a git URL with .git.")
    if not is_git_address(args.to):
        await asyncio.to_thread(lambda: publishing.write_site(Path(args.to).expanduser(), packages))
        print(f"Wrote {Path(args.to, '.well-known')}. Serve it at the root of a site.")
    else:
        print("Pushed." if await publishing.push(core.config, args.to, packages) else "No change.")


def _refuse_own_secrets(core: Core, name: str, package: Package) -> None:
    for path, data in package.everything.items():
        if core.config.secrets.mask_known(text := decode_text(data)) != text:
            raise SkillError(f"{name}/{path} holds one of your secrets.", fix="Take it out.")


def _refuse(findings: list[str], done: str) -> None:
    if findings:
        raise SkillError(
            "\n  ".join([f"Nothing was {done}, since these look private:", *findings]),
            fix="\nTake them out, or pass --force.",
        )


def _passes_review(
    args: argparse.Namespace,
    name: str,
    package: Package,
    lines: list[str],
    failures: dict[str, str],
) -> bool:
    for line in lines[:_PREVIEW_LINES]:
        _say(f"  | {line}")
    if len(lines) > _PREVIEW_LINES:
        _say(f"  | … and {len(lines) - _PREVIEW_LINES} more lines")
    if paths := list(package.files):
        _say(f"  {len(paths)} files: {', '.join(paths[:_PREVIEW_FILES])}")
    dangers = inspection.dangers(package)
    for finding in (*dangers, *inspection.cautions(package)):
        _say(f"  Warning: {finding}")
    if dangers and not args.force:
        failures[name] = f"{dangers[0]}. Read it, and pass --force if it is harmless."
    return name not in failures


def _report(failures: dict[str, str]) -> int:
    for name, reason in failures.items():
        _say(f"keryx: {name}: {reason}")
    return int(bool(failures))


def _say(text: str) -> None:
    print(printable(visible(text)), file=sys.stderr)
