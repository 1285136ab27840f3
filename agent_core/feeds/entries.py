"""The entries of an RSS or Atom feed. Run in a child."""

import hashlib
import io
import re
import time
from html import unescape
from typing import Any

import feedparser

from config.errors import KeryxError

ENTRIES = 200
_SUMMARY_CHARACTERS = 300


def parse(data: bytes, url: str, content_type: str) -> dict[str, Any]:
    """Newest first. Each entry has a `key` that is the same next time, and its `text`."""
    # As a stream: feedparser would take anything else for a path or an address.
    headers = {"content-type": content_type, "content-location": url}
    feed = feedparser.parse(io.BytesIO(data.lstrip()), response_headers=headers)
    if not feed.get("version") or (feed.bozo and not feed.entries and not feed.feed):
        raise KeryxError(
            "It is not an RSS or Atom feed.", fix="Look for a feed's link on the page."
        )
    entries = sorted(feed.entries, key=_day_and_time, reverse=True)[:ENTRIES]
    return {
        "title": _plain(feed.feed, "title"),
        "entries": [{"key": _key(entry), "text": _text(entry)} for entry in entries],
        "broken": "SAX" in type(feed.get("bozo_exception")).__name__,
    }


def _day_and_time(entry: Any) -> str:
    fields = dict(entry)
    at = fields.get("published_parsed") or fields.get("updated_parsed")
    return time.strftime("%Y-%m-%d %H:%M UTC", at) if at else ""


def _key(entry: Any) -> str:
    identity = (
        entry.get("id") or f"{entry.get('link')} {entry.get('title') or entry.get('summary')}"
    )
    return hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]


def _text(entry: Any) -> str:
    heading = " · ".join(filter(None, (_plain(entry, "title"), _day_and_time(entry))))
    episode = next((file.get("href", "") for file in entry.get("enclosures", ())), "")
    lines = (heading, (entry.get("link") or episode)[:1000], _plain(entry, "summary"))
    return "- " + "\n  ".join(filter(None, lines))


def _plain(holder: Any, field: str) -> str:
    text = holder.get(field, "")[:10_000]
    if holder.get(f"{field}_detail", {}).get("type") != "text/plain":
        text = unescape(re.sub(r"</?[a-zA-Z][^<>]*>", " ", text))
    text = " ".join(text.split())
    return f"{text[:_SUMMARY_CHARACTERS]}…" if len(text) > _SUMMARY_CHARACTERS else text
