"""Shows a proposed revision, with buttons to keep or discard it."""

from agent_core.skills import listing
from connectors.contract import Button, Kind
from connectors.markdown import code_block
from gateway.outbound.outbox import Reply
from memory.db.database import Reader
from memory.notes.screening import visible
from memory.skills.revisions import Revision

_DIFF_CHARACTERS = 3000


async def proposal_reply(
    db: Reader, proposal: Revision, kind: Kind, limit: int | None = _DIFF_CHARACTERS
) -> Reply:
    changes = visible(await listing.changes_of(db, proposal))
    new = proposal.parent is None and proposal.source.kind == "learned"
    text = f"I {'drafted' if new else 'propose a change to'} the skill `{proposal.name}`."
    if proposal.source.kind == "learned":
        text += " Outside text may have shaped it, so read it first."
    text += f"\n{code_block(changes[:limit], 'diff')}"
    if limit and len(changes) > limit:
        text += f"\nThat is only its start. /skills diff {proposal.id} has it all."
    buttons = (
        Button(verb, f"/skills {verb.lower()} {proposal.id}") for verb in ("Keep", "Discard")
    )
    return Reply(text, kind, tuple(buttons))
