"""/personality."""

import asyncio

from agent_core.loop.personas import choose_personality, chosen_personality, personalities
from config.errors import KeryxError
from gateway.features.commands import Invocation, command
from gateway.features.contract import commands_plugin
from memory.scopes import Role

_PLAIN = ("default", "none", "off")


@command("personality", role=Role.MEMBER)
async def personality(call: Invocation) -> str:
    """List my personalities, or take one on here"""
    home, scope, name = call.host.config.home, call.turn.scopes.own, call.argument.lower()
    known = await asyncio.to_thread(personalities, home)
    choices = ", ".join(f"`{choice}`" for choice in ("default", *known))
    if not name:
        current = await asyncio.to_thread(chosen_personality, home, scope)
        return f"I am `{current or 'default'}` here. Send /personality and one of {choices}."
    if not call.turn.direct and call.turn.role is not Role.OWNER:
        raise KeryxError("Only the owner can change my personality in a group.")
    if name not in (*known, *_PLAIN):
        raise KeryxError("I have no such personality.", fix=f"There are {choices}.")
    await asyncio.to_thread(choose_personality, home, scope, None if name in _PLAIN else name)
    return f"From your next message I am `{'default' if name in _PLAIN else name}` here."


PLUGIN = commands_plugin("/personality", personality)
