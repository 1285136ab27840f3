"""Move in from Hermes Agent or OpenClaw. The source is only read, and a repeat doubles nothing."""

import argparse
import contextlib
import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from config.errors import KeryxError
from config.files import write_atomically
from config.home import DEFAULT_PROFILE, Home
from config.settings import Config
from config.text import printable
from gateway.console.loading import load
from gateway.console.output import add_yes_flag, ask_yes_no
from gateway.control import tell_daemon
from gateway.features.importers import hermes, openclaw
from gateway.features.importers.copies import rehearsal, unpacked
from gateway.features.importers.imported_home import ImportedHome, Who
from gateway.features.importers.people import presumed_owners
from gateway.features.importers.service import import_home
from gateway.features.importers.store import Tally
from gateway.service.contract import target_of

_READERS = {"hermes": hermes, "openclaw": openclaw}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("agent", choices=list(_READERS))
    add_migration_arguments(parser)


def add_migration_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", nargs="?", type=Path, help="its home, or an archive of it"
    )
    parser.add_argument("--dry-run", action="store_true", help="report, and change nothing")
    parser.add_argument(
        "--owner", action="append", type=_account, metavar="PLATFORM:ID", help="an account of yours"
    )
    parser.add_argument("--grant", action="store_true", help="accept the jobs' proposed grants")
    add_yes_flag(parser)


def _account(text: str) -> Who:
    platform, _, user = text.strip().partition(":")
    if not (platform and user):
        raise argparse.ArgumentTypeError("write it as telegram:123456")
    return Who(platform.lower(), user)


async def run_on(args: argparse.Namespace, home: Home) -> None:
    asking = not (args.yes or args.dry_run)
    if asking and not sys.stdin.isatty() and not args.owner:
        raise KeryxError("There is no terminal to ask in.", fix="Pass --yes, or --dry-run first.")
    reader, asking = _READERS[args.agent], asking and sys.stdin.isatty()
    with unpacked(args.folder or reader.usual_folder(), reader.MARKS) as root:
        if home.root.resolve().is_relative_to(root.resolve()):
            raise KeryxError(f"Keryx's home lies inside {root}.", fix="Set KERYX_HOME elsewhere.")
        homes: list[ImportedHome] = reader.read(root)
        owners = _owners(args, homes, Config(home, os.environ), asking=asking)
        print("Working. Months of conversations take a minute or two.", file=sys.stderr)
        for old in homes:
            target = _home_for(old, home)
            mine = [who for who in owners if not old.profile or who in old.allowed]
            with rehearsal(target) if args.dry_run else contextlib.nullcontext(target) as used:
                tally = await import_home(
                    load(args, used),
                    old,
                    mine,
                    lambda q: args.grant or (asking and ask_yes_no(printable(q))),
                )
            _note_shared_bots(old, homes[0])
            print(printable("\n".join(_report(old, target, tally, dry=args.dry_run))), end="\n\n")
            if not args.dry_run:
                _activate(old, home)
                await tell_daemon(target)
    if args.dry_run:
        print("That was a dry run: nothing was changed.")
    else:
        print(f"Stop {args.agent}, then run `keryx doctor` and `keryx gateway install`.")


def _owners(
    args: argparse.Namespace, homes: list[ImportedHome], config: Config, *, asking: bool
) -> Mapping[Who, str]:
    allowed = {who: name for old in homes for who, name in old.allowed.items()}
    owners = dict(presumed_owners(homes[0], config))
    if args.owner:
        named = "--owner names it"
        unlisted = f"{named}, though it was not allowed there"
        owners = {who: named if who in allowed else unlisted for who in args.owner}
    elif asking and allowed:
        owners = dict.fromkeys(
            _ask_which(allowed | dict.fromkeys(owners.keys() - allowed, ""), owners), "you said so"
        )
    for who, why in owners.items():
        print(printable(f"{who} is taken for the owner: {why}."))
    if allowed and not owners:
        print("No account is taken for the owner, so all are members. To name yours, run this")
        print(printable(f"again with --owner and one of: {', '.join(map(str, allowed))}."))
    return owners


def _ask_which(allowed: Mapping[Who, str], presumed: Mapping[Who, str]) -> list[Who]:
    numbered = {str(number): who for number, who in enumerate(allowed, 1)}
    usual = " ".join(number for number, who in numbered.items() if who in presumed) or "none"
    for number, who in numbered.items():
        print(printable(f"{number:>3}. {who} {allowed[who]}"), file=sys.stderr)
    while True:
        question = f"Which are yours? They get your memory and your shell. [{usual}] "
        print(question, end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            raise KeryxError("Nothing was changed.")
        typed = set((line.strip() or usual).replace(",", " ").lower().split()) - {"none"}
        if typed <= numbered.keys():
            return [who for number, who in numbered.items() if number in typed]
        print("Type numbers from the list, or `none`.", file=sys.stderr)


def _home_for(old: ImportedHome, home: Home) -> Home:
    target = target_of(home)
    if old.profile is None:
        return home
    nested = target.profile != DEFAULT_PROFILE or old.profile == DEFAULT_PROFILE
    return target.base.profile(f"{target.profile}-{old.profile}"[:64] if nested else old.profile)


def _activate(old: ImportedHome, home: Home) -> None:
    if old.active and home == target_of(home).base and not home.active_profile.exists():
        write_atomically(home.active_profile, f"{old.profile}\n")
        print(f"`keryx` now means the profile {old.profile}, as `{old.agent}` did.\n")


def _note_shared_bots(old: ImportedHome, main: ImportedHome) -> None:
    for name, value in old.variables.items() if old.profile else ():
        if name.endswith("_BOT_TOKEN") and main.variables.get(name) == value:
            old.remarks.append(f"Its {name} is the main profile's too: run only one of them.")


def _report(old: ImportedHome, target: Home, tally: Tally, *, dry: bool) -> Iterator[str]:
    def counts(counted: Counter[str]) -> str:
        return ", ".join(f"{kind} {number:,}" for kind, number in (+counted).items()) or "nothing"

    yield f"\nFrom {old.root} to {target.root}"
    yield f"{'Would bring' if dry else 'Brought'}: {counts(tally.imported)}."
    if +tally.known:
        yield f"Here already: {counts(tally.known)}."
    if old.remarks:
        yield from ["To know:", *(f"  - {remark}" for remark in dict.fromkeys(old.remarks))]
    if old.left:
        yield "Not brought:"
        yield from (f"  - {', '.join(what)}: {why.rstrip('.')}." for why, what in old.left.items())
