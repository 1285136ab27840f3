"""What should not leave in a published skill or an export. Patterns find the plain cases."""

import re
from collections.abc import Iterable

from memory.db.database import Reader

_DETAILS = {
    "an email address": r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}@(?!example\.)[A-Za-z0-9][\w-]{0,62}"
    r"(?:\.[\w-]{1,63}){0,5}\.[A-Za-z]{2,}",
    "a phone number": r"(?<![\w+])(?:\+\d[\d ()-]{8,16}\d|\(?\d{3}\)?[ -]\d{3}-\d{4}\b)",
    "a home folder": r"(?<![\w.])/(?:home|Users)/(?!user\b|<)[\w.-]+",
    "a network address": r"(?<![\d.])(?!127\.|0\.|192\.0\.2\.)\d{1,3}(?:\.\d{1,3}){3}(?![\d.]\d)",
}


def personal_patterns(names: Iterable[str]) -> dict[str, str]:
    """By what each finds."""
    longest_first = sorted((name for name in names if len(name) > 2), key=len, reverse=True)
    known = "|".join(map(re.escape, longest_first))
    return _DETAILS | ({"a person's name or id": rf"(?<!\w)(?:{known})(?!\w)"} if known else {})


async def known_names(db: Reader) -> set[str]:
    """Everyone's names, their parts, and their ids on each platform."""
    rows = await db.all(
        "SELECT name FROM people UNION SELECT name FROM accounts UNION SELECT user FROM accounts"
    )
    names = {part for (name,) in rows for part in (name, *name.split())}
    return {name for name in names if name.lower() != "owner"}


async def identities(db: Reader, person: int) -> list[str]:
    """What tells them from someone who has their id in another copy of the home."""
    rows = await db.all(
        "SELECT name FROM people WHERE id = ?1"
        " UNION SELECT connector || ':' || user FROM accounts WHERE person = ?1",
        person,
    )
    return [text for (text,) in rows]


async def account_names(db: Reader) -> dict[int, str]:
    """As platform:id. It reads a database of any release, as a backup may be."""
    rows = await db.all("SELECT id, connector || ':' || user AS name FROM accounts")
    return {row["id"]: row["name"] for row in rows}
