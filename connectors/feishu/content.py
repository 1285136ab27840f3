"""Cards out, and the text of any message in."""

import html
import json
import re
from collections.abc import Iterator, Sequence

from connectors.contract import Button
from connectors.envelope import Address, Attachment, AttachmentKind
from connectors.markdown import BARE_URL, to_markdown
from connectors.markup import RichText
from connectors.rest import Json

_SPECIAL = re.compile(rf"({BARE_URL})|[\\`*~\[\]<>&|#_]|^[-=]", re.MULTILINE)
_SUMMARY_CHARACTERS = 80
_FILES: dict[str, AttachmentKind] = {
    "image": "image",
    "img": "image",
    "audio": "voice",
    "media": "video",
    "file": "document",
}


def to_card_text(text: RichText) -> str:
    """A card's Markdown takes tags such as <at>, and only entities as escapes."""
    return to_markdown(text, lambda plain: _SPECIAL.sub(lambda f: f[1] or f"&#{ord(f[0])};", plain))


def to_card(text: RichText, buttons: Sequence[Button], address: Address) -> str:
    """A press says nothing of its thread, so each button carries its address."""
    elements: list[Json] = [{"tag": "markdown", "content": to_card_text(text)}]
    for button in buttons:
        value = {"choice": button.value, "chat": address.chat, "thread": address.thread}
        elements.append(
            {
                "tag": "button",
                "text": {"tag": "plain_text", "content": button.label},
                "behaviors": [{"type": "callback", "value": value}],
            }
        )
    config = {
        "update_multi": True,
        "enable_forward": not buttons,
        "summary": {"content": text.text[:_SUMMARY_CHARACTERS]},
    }
    card = {"schema": "2.0", "config": config, "body": {"elements": elements}}
    return json.dumps(card, ensure_ascii=False)


def read_content(message_id: str, kind: str, encoded: str) -> tuple[str, tuple[Attachment, ...]]:
    if kind == "merge_forward":  # Its content is not JSON.
        return "[A forwarded chat history]", ()
    content = json.loads(encoded)
    if kind == "interactive":
        return html.unescape("\n".join(_texts_in(content))) or "[A card]", ()
    rows = content.get("content") or [[{"tag": kind, **content}]]
    lines = [content.get("title") or "", *("".join(map(_words, row)) for row in rows)]
    files = tuple(_attachment(message_id, e) for row in rows for e in row if e["tag"] in _FILES)
    return "\n".join(lines).strip() or ("" if files else f"[{kind}]"), files


def _texts_in(card: object) -> Iterator[str]:
    """Each version of cards nests them in its own way."""
    if isinstance(card, list):
        for item in card:
            yield from _texts_in(item)
    elif isinstance(card, dict):
        for key, value in card.items():
            if key in ("title", "text", "content") and isinstance(value, str):
                yield value
            elif key != "config":
                yield from _texts_in(value)


def _words(element: Json) -> str:
    text: str = element.get("text") or ""
    match element["tag"]:
        case "a":
            return f"{text} ({element['href']})"
        case "at":
            return str(element["user_id"])  # A placeholder, as in plain text.
        case "code_block":
            return f"```\n{text.rstrip()}\n```"
        case "location":
            return f"[Location: {element['latitude']}, {element['longitude']}]"
    return text


def _attachment(message_id: str, element: Json) -> Attachment:
    kind = _FILES[element["tag"]]
    resource = "image" if kind == "image" else "file"
    ref = f"{message_id}/resources/{element[f'{resource}_key']}?type={resource}"
    return Attachment(ref, kind, element.get("file_name", ""))
