"""The gateway's part in a forget: messages that still wait, and replies not yet delivered."""

import json
from collections.abc import Sequence
from dataclasses import replace

from config.codec import decode, encode
from connectors.contract import Part
from connectors.markdown import to_markdown
from connectors.markup import RichText
from connectors.terminal.seats import MAIN
from memory.db.database import Transaction
from memory.forget.forgetting import FORGOTTEN, Forgetting
from memory.scopes import OWNER_SCOPE


async def forget_in_queues(tx: Transaction, forgetting: Forgetting) -> None:
    inbox = await tx.all(
        "SELECT inbox.id, body FROM inbox JOIN lanes ON lanes.id = lane"
        " WHERE body IS NOT NULL AND scope = ?",
        forgetting.scope,
    )
    outbox = await tx.all(
        "SELECT id, body FROM outbox WHERE body IS NOT NULL AND place IN"
        " (SELECT origin FROM entries WHERE scope = ?1 UNION SELECT place FROM rooms"
        " WHERE 'room-' || id = ?1 UNION SELECT place FROM accounts"
        " WHERE iif(person = 1, 'owner', 'person-' || person) = ?1"
        " UNION SELECT place FROM outbox WHERE connector = ?2 AND ?1 = ?3)",
        *(forgetting.scope, MAIN.connector, OWNER_SCOPE),
    )
    for table, rows in (("inbox", inbox), ("outbox", outbox)):
        for row, body in rows:
            if (new := forgetting.redact_prose(old := json.loads(body))) != old:
                await tx.run(f"UPDATE {table} SET body = ? WHERE id = ?", json.dumps(new), row)
    for reply, _ in outbox:
        await _forget_in_parts(tx, reply, forgetting)


async def _forget_in_parts(tx: Transaction, reply: int, forgetting: Forgetting) -> None:
    """In place: a reply that was split afresh would start again from its first part."""
    rows = await tx.all(
        "SELECT number, body FROM outbox_parts WHERE outbox = ? AND body IS NOT NULL ORDER BY 1",
        reply,
    )
    parts = [decode(Part, row["body"]) for row in rows]
    texts = _redacted([part.text for part in parts], forgetting)
    for row, part, text in zip(rows, parts, texts, strict=True):
        new = part if text == part.text else replace(part, text=text, markdown=to_markdown(text))
        await tx.run(
            "UPDATE outbox_parts SET body = ? WHERE outbox = ? AND number = ?",
            *(json.dumps(forgetting.redact_prose(json.loads(encode(new)))), reply, row["number"]),
        )


def _redacted(texts: Sequence[RichText], forgetting: Forgetting) -> list[RichText]:
    """Read as one text, since the words may lie across a cut."""
    sentences = list(forgetting.sentences(" ".join(text.text for text in texts)))
    redacted, offset = [], 0
    for text in texts:
        size = len(text.text)
        spans = tuple(span for span in text.spans if not forgetting.matches(span.target))
        kept = replace(text, spans=spans)
        for start, end in reversed(sentences):
            kept = _without(kept, max(start - offset, 0), min(end - offset, size))
        redacted.append(kept)
        offset += size + 1
    return redacted


def _without(text: RichText, start: int, end: int) -> RichText:
    """Never longer than it was, so that it still fits its platform."""
    if start >= end:
        return text
    head = text[:start]
    joined = text[end:].prefixed(head.text + (FORGOTTEN if end - start >= len(FORGOTTEN) else "."))
    return replace(joined, spans=(*head.spans, *joined.spans))
