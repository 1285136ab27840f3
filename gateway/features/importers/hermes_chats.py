"""Reads Hermes Agent's conversations, from state.db."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from gateway.features.importers.imported_home import Chat, ImportedHome, Place, Who
from gateway.features.importers.reading import (
    database,
    rows,
    skipping_malformed,
    tool_result,
    words_of,
)
from memory.journal.entries import Answer, Message, ToolCall, ToolResult
from memory.transcripts.importing import Line, Transcript

_PARTS = "\0json:"
_OPERATORS = ("cli", "tui", "acp", "desktop", "webui", "api_server", "webhook", "tool", "local")
_KEY = re.compile(r"agent:[^:]+:(?P<platform>[^:]+):(?P<type>[^:]+):(?P<chat>[^:]+)")
Row = Mapping[str, Any]


def read_chats(home: ImportedHome) -> Iterator[Chat]:
    with skipping_malformed(home, "state.db"), database(home.root / "state.db") as db:
        sessions = {row["id"]: row for row in rows(db, "sessions", "ORDER BY started_at")}
        for name, session in sessions.items():
            if (place := _place(home, session, sessions)) is None:
                home.skip(name, "nothing says whose conversation it was")
                continue
            lines = []
            for row in rows(db, "messages", "WHERE session_id = ? ORDER BY id", name):
                with skipping_malformed(home, f"message {row['id']}"):
                    if not (row.get("active", 1) or row.get("compacted")):
                        home.skip("some messages", "they had been undone")
                    elif entry := _entry(row):
                        lines.append(Line(entry, float(row["timestamp"]), str(row["id"])))
            yield Chat(Transcript(f"hermes:{name}", name, lines, session.get("title")), place)


def _place(home: ImportedHome, session: Row, sessions: Mapping[str, Row]) -> Place | None:
    seen = set()
    while not (session.get("user_id") or session.get("chat_id")) and session["id"] not in seen:
        seen.add(session["id"])
        session = sessions.get(session.get("parent_session_id") or "", session)
    platform, user = session["source"], session.get("user_id")
    if platform == "cron":
        return next((job.origin for job in home.jobs if job.id in session["id"]), Place())
    if platform in _OPERATORS or (platform == "subagent" and not user):
        return Place()
    key = _KEY.match(session.get("session_key") or "")
    chat = session.get("chat_id") or (key and key["chat"])
    group = (session.get("chat_type") or (key and key["type"]) or "dm") != "dm"
    user = user or (None if group else chat)
    if not (chat if group else user):
        return None
    speaker = Who(platform, str(user)) if user else None
    name = "" if group else session.get("display_name") or ""
    return Place(speaker, name, Who(platform, str(chat)) if chat else None, group)


def _entry(row: Row) -> Message | Answer | ToolResult | None:
    text = str(row["content"] or "")
    if text.startswith(_PARTS):
        text = words_of(json.loads(text.removeprefix(_PARTS)))
    if row["role"] == "tool":
        return tool_result(row.get("tool_call_id"), row.get("tool_name"), text)
    if row["role"] == "user":
        return Message(text) if text else None
    calls = tuple(
        ToolCall(call["id"], call["function"]["name"], str(call["function"]["arguments"]))
        for call in json.loads(row.get("tool_calls") or "[]")
    )
    return Answer(text, calls) if row["role"] == "assistant" and (text or calls) else None
