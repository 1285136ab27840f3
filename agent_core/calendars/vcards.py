"""Finds and changes vCards. Run in a child."""

import re
import unicodedata
import uuid
from collections.abc import Collection, Iterator
from typing import Any

import vobject

from config.errors import KeryxError

_SHOWN = 50
_LABELS = {"home", "work", "cell"}
_PADDING = "\ufeff \t\r\n"
_FIELDS = ("fn", "nickname", "email", "tel", "org", "adr", "bday", "note")


def search(items: list[dict[str, str]], query: str) -> str:
    found, unread = [], 0
    for item in items:
        try:
            line = _line(_parsed(item["text"]))
        except KeryxError:
            unread += 1
            continue
        if all(_folded(word) in _folded(line) for word in query.split()):
            found.append(f"- {line} | id {item['id']}")
    lines = sorted(found)[:_SHOWN] or ["Nobody was found."]
    if len(found) > _SHOWN:
        lines.append(f"[{len(found) - _SHOWN:,} more. Narrow the `query`.]")
    if unread:
        lines.append(f"[{unread} malformed card(s) could not be searched.]")
    return "\n".join(lines)


def edit(text: str | None, action: str, fields: dict[str, Any]) -> tuple[str | None, str]:
    """A field that is None stays, and an empty one goes."""
    if not (fields["fn"] or (text and fields["fn"] is None)):
        raise KeryxError("A contact needs a `name`.")
    card = _parsed(text) if text else vobject.vCard()
    if action == "delete":
        return None, _line(card)
    changed = {field: value for field, value in fields.items() if value is not None}
    if not text:
        changed["uid"] = str(uuid.uuid4())
    if (name := fields["fn"]) and name != card.getChildValue("fn"):
        given, _, family = name.rpartition(" ")
        changed["n"] = [vobject.vcard.Name(family, given)]
    for field, value in changed.items():
        if isinstance(value, list):
            _put(card, field, list(value))
        else:
            _put(card, field, [value] if value else [])
    written = card.serialize(validate=False)
    return _merged(text, written, changed.keys()) if text else written, _line(card)


def _parsed(text: str) -> Any:
    try:
        return vobject.readOne(text.strip(_PADDING), allowQP=True)
    except (vobject.base.VObjectError, ValueError, StopIteration):
        raise KeryxError("That card is malformed.", fix="Use a contacts app.") from None


def _merged(old: str, new: str, changed: Collection[str]) -> str:
    """Only the changed lines are new. vobject would garble a photo or a link in the others."""
    *kept, end = (line for name, line in _properties(old) if name not in changed)
    lines = [*kept, *(line for name, line in _properties(new) if name in changed), end, ""]
    return "\n".join(lines).replace("\n", "\r\n")


def _properties(text: str) -> Iterator[tuple[str, str]]:
    """Each one's name, without its group, and its lines."""
    for line in re.split(r"\n(?![ \t])", text.strip(_PADDING).replace("\r\n", "\n")):
        yield re.split("[;:]", line, maxsplit=1)[0].rpartition(".")[2].lower(), line


def _put(card: Any, field: str, values: list[Any]) -> None:
    """A value that stays keeps its label, such as "work"."""
    for line in list(card.contents.get(field, ())):
        if line.value in values:
            values.remove(line.value)
        else:
            card.remove(line)
    for value in values:
        card.add(field).value = [value] if field == "org" else value


def _line(card: Any) -> str:
    parts = []
    for field in _FIELDS:
        for line in card.contents.get(field, ()):
            value = ", ".join(line.value) if isinstance(line.value, list) else str(line.value)
            types = ",".join([*line.params.get("TYPE", ()), *line.singletonparams])
            kinds = _LABELS.intersection(types.lower().split(","))
            label = f" ({', '.join(sorted(kinds))})" if kinds else ""
            prefix = "born " if field == "bday" else ""
            parts.append(prefix + " ".join(value.split())[:300] + label)
    return " | ".join(parts)


def _folded(text: str) -> str:
    """So that "muller" finds Müller, and digits find a number however it is spaced."""
    return re.sub(r"[^\w|@]", "", unicodedata.normalize("NFKD", text.casefold()))
