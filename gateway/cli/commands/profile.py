"""Keep separate agents, each with its own settings, persona, memory, skills and service."""

import argparse
import asyncio
import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from agent_core.loop.opening import open_core
from config.editing import save_settings, save_variables
from config.errors import KeryxError
from config.files import read_text, write_atomically
from config.home import DEFAULT_PROFILE, Home
from config.settings import Config
from config.text import printable
from connectors.contract import PlatformSettings
from gateway.console.loading import load
from gateway.console.output import add_json_flag, add_yes_flag, confirm, print_listing
from gateway.console.settings import catalog_of
from gateway.control import daemon_status
from gateway.features.backups.cli_restore import open_backup, restore
from gateway.features.backups.packing import write_backup
from gateway.features.backups.unpacking import unused
from gateway.features.sync.snapshot import Fact, apply, described, gather, holds_a_secret
from gateway.service import service_of
from gateway.service.contract import Target
from gateway.service.detached import Detached

_NOT_COPIED = ("http", "sync", "backup")
"""Tables that, like a platform's, two homes cannot share."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add_json_flag(actions.add_parser("list", help="the profiles, and which are running"))
    actions.add_parser("create", help="make an empty one").add_argument("name")
    clone = actions.add_parser("clone", help="copy one, but for its platforms and conversations")
    _add_profile(clone, "source")
    clone.add_argument("name")
    _add_profile(actions.add_parser("use", help="make it the one that `keryx` means"))
    export = actions.add_parser("export", help="write a clone with no secrets to a file")
    _add_profile(export)
    export.add_argument("file", type=Path, nargs="?", help="by default, NAME.tar.gz")
    for copying in (clone, export):
        copying.add_argument("--no-memory", action="store_true", help="leave the notes out too")
    importing = actions.add_parser("import", help="make one from an export or a backup")
    importing.add_argument("name")
    importing.add_argument("file", type=Path)
    delete = actions.add_parser("delete", help="delete one, with its service and all its records")
    _add_profile(delete)
    for asking in (export, delete):
        add_yes_flag(asking)


def _add_profile(parser: argparse.ArgumentParser, name: str = "name") -> None:
    def names(**_: object) -> list[str]:
        return [DEFAULT_PROFILE, *Home.base(os.environ).profiles]

    parser.add_argument(name).completer = names  # type: ignore[attr-defined]


async def run_on(args: argparse.Namespace, home: Home) -> None:
    base = Home.base(os.environ)
    if args.action == "list":
        await _list(args, base, home)
    else:
        print(printable(await _ACTIONS[args.action](args, base)))


async def _list(args: argparse.Namespace, base: Home, current: Home) -> None:
    items = [
        {
            "name": name,
            "active": home == current,
            "running": await daemon_status(home) is not None,
            "home": str(home.root),
        }
        for name, home in {DEFAULT_PROFILE: base, **base.profiles}.items()
    ]
    print_listing(args, items, ["name", "active", "running", "home"], "")


async def _create(args: argparse.Namespace, base: Home) -> str:
    with _new(base, args.name):
        return f"Made {args.name}. `keryx -p {args.name} setup` sets it up."


async def _clone(args: argparse.Namespace, base: Home) -> str:
    source = load(args, _existing(base, args.source))
    with _new(base, args.name) as home:
        await _copy(source, home, notes=not args.no_memory, secrets=True)
    return f"Made {args.name}. `keryx -p {args.name} setup` gives it a bot of its own."


async def _use(args: argparse.Namespace, base: Home) -> str:
    _existing(base, args.name)
    write_atomically(base.active_profile, f"{args.name}\n")
    if os.environ.get("KERYX_PROFILE") not in (None, "", args.name):
        print("KERYX_PROFILE is set in the environment, and that wins.", file=sys.stderr)
    return f"`keryx` now means {args.name}."


async def _export(args: argparse.Namespace, base: Home) -> str:
    source = load(args, _existing(base, args.name))
    if (path := args.file or Path(f"{args.name}.tar.gz")).exists():
        confirm(args, f"Replace {path}?")
    with tempfile.TemporaryDirectory(dir=source.home.run) as folder:
        await _copy(source, copy := Home(Path(folder)), notes=not args.no_memory, secrets=False)
        await asyncio.to_thread(write_backup, copy, path.resolve(), None)
    return f"Wrote {path}. `keryx profile import NAME {path}` reads it."


async def _import(args: argparse.Namespace, base: Home) -> str:
    backup = await open_backup(args.file, base)
    with _new(base, args.name) as home:
        await restore(backup, home)
    return (
        f"Made {args.name}. Its settings can name programs to run: read {home.settings_file}.\n"
        f"`keryx -p {args.name} setup` asks for any key that it lacks."
    )


async def _delete(args: argparse.Namespace, base: Home) -> str:
    if (home := _existing(base, args.name)) == base:
        raise KeryxError("The default profile holds the others, and cannot be deleted.")
    confirm(args, f"Delete {args.name} with its conversations, notes, skills and backups?")
    service = service_of(Target(base, args.name))
    await (service.stop() if isinstance(service, Detached) else service.uninstall())
    with unused(home):
        await asyncio.to_thread(shutil.rmtree, home.root)
    if (read_text(base.active_profile) or "").strip() == args.name:
        base.active_profile.unlink()
    return f"Deleted {args.name}."


async def _copy(source: Config, home: Home, *, notes: bool, secrets: bool) -> None:
    home.create()
    async with open_core(source) as core:
        items, _ = await gather(core)
    for key, item in list(items.items()):
        if withheld := not secrets and holds_a_secret(item, source.secrets):
            what = described(key, item, source.secrets)
            print(printable(f"{what} seems to hold a secret, and is left out."), file=sys.stderr)
        if withheld or (isinstance(item, Fact) and not notes):
            del items[key]
    async with open_core(Config(home, {})) as core:
        for reason in (await apply(core, items, "clone")).values():
            print(printable(reason), file=sys.stderr)
    _copy_settings(source, home, secrets=secrets)


def _copy_settings(source: Config, home: Home, *, secrets: bool) -> None:
    settings = catalog_of(source).settings
    own = [
        s
        for s in settings
        if issubclass(s.section, PlatformSettings) or s.section.table in _NOT_COPIED
    ]
    write_atomically(home.settings_file, read_text(source.home.settings_file) or "")
    save_settings(home, dict.fromkeys(setting.section.table for setting in own))
    if secrets:
        write_atomically(home.secrets_file, read_text(source.home.secrets_file) or "")
        save_variables(home, dict.fromkeys(setting.variable for setting in own))
        return
    save_settings(home, dict.fromkeys(setting.name for setting in settings if setting.secret))
    if holds_a_secret(read_text(home.settings_file) or "", source.secrets):
        raise KeryxError(f"{source.home.settings_file} holds a secret.", fix="Move it to .env.")


def _existing(base: Home, name: str) -> Home:
    if (home := base.profile(name)) != base and not home.root.is_dir():
        raise KeryxError(f"There is no profile {name}.", fix="See `keryx profile list`.")
    return home


@contextlib.contextmanager
def _new(base: Home, name: str) -> Iterator[Home]:
    if (home := base.profile(name)) == base or home.root.exists():
        raise KeryxError(f"There is a profile {name} already.", fix="Choose another name.")
    base.create()
    home.create()
    try:
        yield home
    except BaseException:
        shutil.rmtree(home.root)
        raise


_ACTIONS = {
    "create": _create,
    "clone": _clone,
    "use": _use,
    "export": _export,
    "import": _import,
    "delete": _delete,
}
