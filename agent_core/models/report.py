"""Usage added up by day, person, job, model or purpose."""

from collections import defaultdict

from agent_core.models.ledger import SUMS, Ledger, Spent
from memory.db.database import Reader

GROUPS = {
    "day": "CAST(at / 900 AS INTEGER) * 900",  # Every time zone's midnight is on a quarter-hour.
    "person": "coalesce((SELECT name || ' (' || id || ')' FROM people WHERE id = person), '-')",
    "job": "(SELECT coalesce(c.title, l.key, 'conversation ' || c.id) FROM conversations c"
    " LEFT JOIN lanes l ON l.id = c.lane WHERE c.id = usage.conversation AND c.kind = 'job')",
    "model": "model",
    "purpose": "purpose",
}


async def spent_by(db: Reader, ledger: Ledger, group: str, days: int) -> dict[str, Spent]:
    await ledger.price()
    rows = await db.all(
        f"SELECT {GROUPS[group]} AS label, {SUMS} FROM usage WHERE at >= ?"
        " GROUP BY 1 HAVING label IS NOT NULL ORDER BY 1",
        ledger.midnight(days - 1),
    )
    parts = defaultdict(list)
    for label, *sums in rows:
        parts[str(ledger.day(label)) if group == "day" else label].append(sums)
    return {label: Spent(*map(sum, zip(*sums, strict=True))) for label, sums in parts.items()}
