"""/skills."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from agent_core.learning import lessons
from agent_core.skills import listing
from agent_core.skills.conditions import Conditions
from agent_core.skills.library import skills_of
from config.errors import KeryxError
from connectors.contract import Kind
from connectors.markdown import code_block, escape_markdown
from gateway.features.commands import Invocation
from gateway.features.learning.announcements import proposal_reply
from gateway.outbound.outbox import Reply
from memory.scopes import SHARED_SCOPE, Role, Scopes
from memory.skills.store import Skills

_USAGE = "/skills NAME shows one, and /NAME runs it. Also: history, revert, delete, share, unshare."
_LISTED = 60
Action = Callable[[Invocation, Skills, str], Awaitable[Reply | str | None]]


async def skills_command(call: Invocation) -> Reply | str | None:
    first, rest = call.action_and_rest
    skills = skills_of(call.turn.core, call.turn.scopes)
    if first in ("", "list"):
        return await _list(call, skills)
    if first not in _ACTIONS:
        return await _show(call, skills, call.argument)
    action, role = _ACTIONS[first]
    if not call.turn.role.at_least(role):
        raise KeryxError(f"/skills {first} is not open to a {call.turn.role}.")
    if not rest:
        raise KeryxError(f"Say which, as in /skills {first} NAME.")
    await skills.all()
    return await action(call, skills, rest)


async def _list(call: Invocation, skills: Skills) -> str:
    items = await listing.describe(await Conditions.of(call.turn), await skills.all())
    own = [item for item in items if item["source"] != "bundled"]
    lines = [
        f"- `{item['name']}` ({item['source']}{', worse than before' * bool(item['flagged'])}): "
        + escape_markdown(str(item["problem"] or item["description"])[:120])
        for item in own[:_LISTED]
    ]
    lines += [f"- and {len(own) - _LISTED} more"] * (len(own) > _LISTED)
    lines += [f"- `{p.name}` has a proposal: /skills diff {p.id}" for p in await skills.proposals()]
    bundled = [str(i["name"]) for i in items if i["source"] == "bundled" and i["active"]]
    parts = ["\n".join(lines), f"Bundled: {', '.join(bundled)}" * bool(bundled), _USAGE]
    return "\n\n".join(filter(None, parts))


async def _show(call: Invocation, skills: Skills, name: str) -> str:
    skill = await skills.get(name)
    package = await skills.package(skill)
    notes = [skill.card.error, f"Files: {', '.join(package.files)}" * bool(package.files)]
    return "\n".join([code_block(package.text.strip()), *map(escape_markdown, filter(None, notes))])


async def _history(call: Invocation, skills: Skills, name: str) -> str:
    items = (await listing.history(call.host.db, skills, name))[-_LISTED:]
    line = "- Revision {revision} ({state}), {author}: {reason}; {outcomes}"
    return "\n".join(line.format(**item) for item in items) or "It has never been changed here."


async def _diff(call: Invocation, skills: Skills, number: str) -> Reply | str:
    revision = await skills.revision(_number(number))
    if revision.state == "proposed":
        return await proposal_reply(call.host.db, revision, Kind.ANSWER, limit=None)
    return code_block(await listing.changes_of(call.host.db, revision), "diff")


async def _keep(call: Invocation, skills: Skills, number: str) -> None:
    async with call.settle("Kept.") as tx:
        await skills.decide(tx, _number(number), keep=True)
    await skills.flush()


async def _discard(call: Invocation, skills: Skills, number: str) -> None:
    async with call.settle("Discarded.") as tx:
        await skills.decide(tx, _number(number), keep=False)


async def _undo(call: Invocation, skills: Skills, number: str) -> None:
    await lessons.mirror(call.turn.core, skills.scope)
    async with call.settle("Undone.") as tx:
        await lessons.undo(call.turn.core, tx, skills.scope, _number(number))
    await lessons.mirror(call.turn.core, skills.scope)


async def _revert(call: Invocation, skills: Skills, words: str) -> None:
    name, _, to = words.partition(" ")
    async with call.settle("Reverted.") as tx:
        await skills.revert(tx, name, _number(to) if to else None)
    await skills.flush()


async def _roll_back(call: Invocation, skills: Skills, number: str) -> None:
    """Unlike `revert`, pressing it twice does not bring the revision back."""
    revision = await skills.revision(_number(number))
    if revision.head != revision.id:
        raise KeryxError(f"Revision {revision.id} of `{revision.name}` is no longer in force.")
    await _revert(call, skills, revision.name)


async def _delete(call: Invocation, skills: Skills, name: str) -> None:
    change = await listing.removal(skills, name)
    async with call.settle(f"Deleted. /skills revert {change.name} brings it back.") as tx:
        await skills.stage(tx, change)
    await skills.flush()


async def _share(call: Invocation, skills: Skills, name: str) -> None:
    shared = skills_of(call.turn.core, Scopes(SHARED_SCOPE))
    change = await listing.sharing(skills, shared, name)
    async with call.settle(f"Everyone can now use `{change.name}`, as it is today.") as tx:
        await shared.stage(tx, change)
    await shared.flush()


async def _unshare(call: Invocation, skills: Skills, name: str) -> None:
    shared = skills_of(call.turn.core, Scopes(SHARED_SCOPE))
    change = replace(await listing.removal(shared, name), reason="unshared")
    async with call.settle(f"`{change.name}` is no longer shared.") as tx:
        await shared.stage(tx, change)
    await shared.flush()


def _number(text: str) -> int:
    if not re.fullmatch(r"#?[0-9]{1,18}", text.strip()):
        raise KeryxError("That needs a number.", fix="/skills history NAME lists the revisions.")
    return int(text.strip().lstrip("#"))


_ACTIONS: dict[str, tuple[Action, Role]] = {
    **dict.fromkeys(("show", "view"), (_show, Role.GUEST)),
    **dict.fromkeys(("delete", "remove"), (_delete, Role.MEMBER)),
    "history": (_history, Role.GUEST),
    "diff": (_diff, Role.GUEST),
    "undo": (_undo, Role.GUEST),
    "keep": (_keep, Role.MEMBER),
    "discard": (_discard, Role.MEMBER),
    "revert": (_revert, Role.MEMBER),
    "rollback": (_roll_back, Role.MEMBER),
    "share": (_share, Role.OWNER),
    "unshare": (_unshare, Role.OWNER),
}
