"""See and change who has access."""

import argparse

from agent_core.core import Core
from agent_core.loop.opening import open_core
from config.errors import KeryxError
from config.settings import Config
from config.text import printable
from gateway.console.output import add_json_flag, add_yes_flag, confirm, print_listing
from gateway.control import tell_daemon
from gateway.features.people import service
from gateway.inbound.access import platform_settings
from gateway.outbound.outbox import Outbox
from memory.scopes import Role

_WHO = "a person's number, name or platform:id"
_COLUMNS = ("person", "name", "role", "account", "through", "access")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add_json_flag(actions.add_parser("list", help="everyone with access, and who is asking for it"))
    approve = actions.add_parser("approve", help="let someone in")
    approve.add_argument("code", help="their pairing code, or the platform:id of someone removed")
    approve.add_argument("--role", type=Role, choices=list(Role))
    role = actions.add_parser("role", help="make someone a member or a guest")
    role.add_argument("person", help=_WHO)
    role.add_argument("role", type=Role, choices=[Role.MEMBER, Role.GUEST])
    link = actions.add_parser("link", help="give an account to a person")
    link.add_argument("account", help="platform:id")
    link.add_argument("person", help=f"`owner`, or {_WHO}")
    unlink = actions.add_parser("unlink", help="make a linked account a person of its own again")
    unlink.add_argument("account", help="platform:id")
    unlink.add_argument(
        "--forget", action="store_true", help="also erase what it wrote while linked"
    )
    actions.add_parser("remove", help="lock someone out, and keep their records").add_argument(
        "person", help=_WHO
    )
    erase = actions.add_parser("erase", help="erase someone and all their records")
    erase.add_argument("person", help=_WHO)
    for action in (link, unlink, erase):
        add_yes_flag(action)


async def run(args: argparse.Namespace, config: Config) -> None:
    async with open_core(config) as core:
        if args.action == "list":
            print_listing(
                args, await _listing(core), _COLUMNS, "Nobody but this terminal has access."
            )
            return
        print(printable(await _ACTIONS[args.action](args, core)))
    await tell_daemon(config.home)


async def _listing(core: Core) -> list[dict[str, object]]:
    return await service.everyone(core.db, platform_settings(core.config, core.plugins)) + [
        {
            "person": None,
            "name": row["name"],
            "role": None,
            "account": row["account"],
            "through": f"asks with code {row['code']}",
            "access": False,
        }
        for row in await service.asking(core.db, core.clock.now())
    ]


async def _approve(args: argparse.Namespace, core: Core) -> str:
    async with core.db.write() as tx:
        if ":" in args.code:
            await service.readmit(tx, args.code, args.role)
            return f"{args.code} has access."
        role = args.role or Role.MEMBER
        return await service.approve_code(tx, Outbox(core.clock), args.code, role, core.clock.now())


async def _role(args: argparse.Namespace, core: Core) -> str:
    async with core.db.write() as tx:
        await service.set_role(tx, args.person, args.role)
    return f"{args.person} is now a {args.role}."


async def _link(args: argparse.Namespace, core: Core) -> str:
    account, person = (
        await service.account_named(core.db, args.account),
        await service.person_named(core.db, args.person),
    )
    confirm(
        args, f"Let {args.account} read the records of {args.person}, and act with their rights?"
    )
    async with core.db.write() as tx:
        await service.link(tx, account.key, account.name, person)
    return "Linked."


async def _unlink(args: argparse.Namespace, core: Core) -> str:
    chain = await service.linked_chain(core.db, args.account)
    if args.forget:
        confirm(args, f"Erase what {args.account} wrote while linked, and the notes made from it?")
    if error := await service.unlink(core, chain, forget=args.forget):
        await tell_daemon(core.config.home)
        raise KeryxError(f"{args.account} is unlinked, and its turns are erased here. {error}")
    return "\n".join(
        f"{name} is a person of its own, and gets in only if an allowlist names it."
        for name in (args.account, *(linked.label for linked in chain[1:]))
    )


async def _remove(args: argparse.Namespace, core: Core) -> str:
    async with core.db.write() as tx:
        await service.remove(tx, args.person)
    return f"{args.person} is locked out. `keryx people approve platform:id` lets them back in."


async def _erase(args: argparse.Namespace, core: Core) -> str:
    person = await service.person_named(core.db, args.person)
    confirm(args, f"Erase {args.person} with their conversations, notes, skills, jobs and files?")
    if error := await service.erase(core, person):
        raise KeryxError(f"{args.person} is erased here. {error}")
    return (
        f"{args.person} is erased. Take them off any allowlist, or they come back as someone new.\n"
        "Copies taken elsewhere, remote sandboxes, the platforms and the provider keep theirs."
    )


_ACTIONS = {
    "approve": _approve,
    "role": _role,
    "link": _link,
    "unlink": _unlink,
    "remove": _remove,
    "erase": _erase,
}
