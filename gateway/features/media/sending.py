"""Gives the person a file that a tool has just made."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent_core.sandboxes.saving import keep
from agent_core.turn import Turn
from connectors.contract import Kind
from connectors.envelope import Address
from gateway.features.messaging.service import keep_file
from gateway.outbound.outbox import Reply

if TYPE_CHECKING:
    from gateway.app import Gateway


def room_for_files(gateway: Gateway, turn: Turn) -> int:
    """The bytes that a file sent to this turn's chat may have."""
    address = Address.parse(turn.origin.place) if turn.origin.place else None
    connector = gateway.connectors.get(address.connector) if address else None
    return connector.capabilities(address).max_file_bytes if connector and address else 0


async def send_here(gateway: Gateway, turn: Turn, name: str, data: bytes, *, voice: bool) -> None:
    file = await keep_file(turn.core, turn.scopes.own, name, data, voice=voice)
    async with gateway.db.write() as tx:
        await gateway.outbox.answer(tx, turn.origin, Reply("", Kind.NOTICE, files=(file,)))


async def hand_over(
    gateway: Gateway, turn: Turn, name: str, data: bytes, *, voice: bool = False
) -> str:
    """Returns what the model should know."""
    path = await keep(turn, "generated", name, data)
    if len(data) > room_for_files(gateway, turn):
        return f"Saved as {path}. It was not sent, since this chat cannot take it."
    await send_here(gateway, turn, name, data, voice=voice)
    return f"Queued for this chat, so do not send it again. Saved as {path}."
