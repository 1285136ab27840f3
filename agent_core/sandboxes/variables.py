"""Which of the owner's variables a command gets, beyond the harmless ones."""

import re

from agent_core.sandboxes.settings import TerminalSettings
from agent_core.turn import Turn
from memory.journal.entries import (
    ApprovalAnswered,
    ApprovalAsked,
    Context,
    Message,
    ToolResult,
    Verdict,
)

VARIABLE = "env:"
"""As a ref, a skill in this conversation wants that variable. As a grant, it may have it."""


def named_by_owner(turn: Turn) -> dict[str, str]:
    return _values(turn, set(turn.core.config.read(TerminalSettings).pass_env))


def wanted_by_skills(turn: Turn) -> dict[str, str]:
    """Never one of Keryx's own settings, nor one that the owner has refused here."""
    journal = turn.journal
    sources: list[ToolResult | Context] = [*journal.entries(ToolResult)]
    sources += (context for message in journal.entries(Message) for context in message.context)
    wanted = {ref for source in sources for ref in source.refs if ref.startswith(VARIABLE)}
    if not wanted:
        return {}
    denied = {a.call for a in journal.entries(ApprovalAnswered) if a.verdict is Verdict.DENIED}
    wanted -= {rule for q in journal.entries(ApprovalAsked) if q.call in denied for rule in q.rules}
    own = {s.variable(key) for s in turn.core.plugins.sections for key in s.model_fields}
    names = {ref.removeprefix(VARIABLE) for ref in wanted}
    return _values(turn, names - own - set(named_by_owner(turn)))


def _values(turn: Turn, names: set[str]) -> dict[str, str]:
    config = turn.core.config
    found = {
        name: value
        for name in sorted(names)
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and (value := config.variable(name))
    }
    for value in found.values():
        config.secrets.add(value)
    return found
