"""A query's result, as the model reads it."""

import csv
import io
from collections.abc import Iterable, Sequence

ROWS = 500
_CELL_CHARACTERS = 2000


def as_csv(heading: Sequence[str], rows: Sequence[Iterable[object]]) -> str:
    """Fetch one row more than `ROWS`, so that it can say that there are more."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([heading, *(map(_cell, row) for row in rows[:ROWS])])
    if not rows:
        text.write("[No rows.]")
    elif len(rows) > ROWS:
        text.write(f"[Only the first {ROWS} rows are shown. Aggregate, or use LIMIT and OFFSET.]")
    return text.getvalue().rstrip("\n")


def _cell(value: object) -> str:
    if isinstance(value, bytes):
        return f"[{len(value):,} bytes]"
    text = "NULL" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
    return f"{text[:_CELL_CHARACTERS]}[…]" if len(text) > _CELL_CHARACTERS else text
