"""/tools: what the agent can use here, and what it may do without asking."""

from agent_core.loop.toolbox import Toolbox
from agent_core.policy import parse_rule
from config.errors import KeryxError
from connectors.markdown import escape_markdown
from gateway.features.commands import Invocation, command
from gateway.features.contract import commands_plugin
from memory.people.grants import grant, revoke


@command("tools", urgent=True)
async def tools(call: Invocation) -> str | None:
    """List my tools and your grants; `grant RULE` and `revoke ID` change those"""
    action, rest = call.action_and_rest
    host, origin, scope = call.host, call.turn.origin, call.lane.scope
    if not action or origin.person is None:
        return await _overview(call)
    if action not in ("grant", "revoke") or not rest:
        raise KeryxError("Say /tools, /tools grant RULE or /tools revoke ID.")
    async with call.settle(None) as tx:
        if action == "grant":
            await grant(tx, origin.person, scope, [rule := parse_rule(rest)], host.clock.now())
            said = f"Granted {rule}, for your turns here."
        else:
            said = f"Revoked {await revoke(tx, rest, origin.person, scope)}."
        await call.answer(tx, escape_markdown(said))
    return None


async def _overview(call: Invocation) -> str:
    turn = call.turn
    lines = [
        f"- **{t.name}**: {escape_markdown(t.summary)}" for t in (await Toolbox.of(turn)).toolsets
    ]
    rows = await call.host.db.all(
        "SELECT id, rule FROM grants WHERE person = ? AND scope = ?",
        turn.origin.person,
        call.lane.scope,
    )
    grants = [f"- {row['id']}: {escape_markdown(row['rule'])}" for row in rows]
    grants += [
        f"- Until /new: {escape_markdown(rule)}"
        for rule in sorted(turn.journal.approved_by(turn.origin.person))
    ]
    return "\n".join([*lines, *(["", "Allowed without asking:", *grants] if grants else [])])


PLUGIN = commands_plugin("/tools", tools)
