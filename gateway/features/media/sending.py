"""Gives the person a file that a tool has just made."""

from agent_core.sandboxes.saving import keep
from agent_core.turn import Turn
from connectors.contract import Kind
from connectors.envelope import Address
from gateway.features.host import Host
from gateway.features.messaging.service import keep_file
from gateway.outbound.outbox import Reply


def room_for_files(host: Host, turn: Turn) -> int:
    """The bytes that a file sent to this turn's chat may have."""
    address = Address.parse(turn.origin.place) if turn.origin.place else None
    connector = host.connectors.get(address.connector) if address else None
    return connector.capabilities(address).max_file_bytes if connector and address else 0


async def send_here(host: Host, turn: Turn, name: str, data: bytes, *, voice: bool) -> None:
    file = await keep_file(turn.core, turn.scopes.own, name, data, voice=voice)
    async with host.db.write() as tx:
        await host.outbox.answer(tx, turn.origin, Reply("", Kind.NOTICE, files=(file,)))


async def hand_over(host: Host, turn: Turn, name: str, data: bytes, *, voice: bool = False) -> str:
    """Returns what the model should know."""
    path = await keep(turn, "generated", name, data)
    if len(data) > room_for_files(host, turn):
        return f"Saved as {path}. It was not sent, since this chat cannot take it."
    await send_here(host, turn, name, data, voice=voice)
    return f"Queued for this chat, so do not send it again. Saved as {path}."
