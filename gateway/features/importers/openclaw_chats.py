"""Reads OpenClaw's conversations. By default all senders share one, which is split again here."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import zstandard

from config.text import decode_text
from gateway.features.importers.imported_home import Chat, ImportedHome, Place, Who
from gateway.features.importers.reading import (
    FILE_BYTES,
    database,
    moment,
    parsed,
    rows,
    skipping_malformed,
    tool_result,
    whole,
    words_of,
)
from memory.journal.entries import Answer, Message, ToolCall, ToolResult
from memory.transcripts.importing import Line, Transcript

_KEY = re.compile(
    r"agent:[^:]+:(?:(?P<platform>[^:]+):)?(?:[^:]+:)?(?P<kind>direct|dm|group|channel)"
    r":(?P<chat>.+?)(?::(?:topic|thread):.*)?"
)
_ENVELOPE = re.compile(r"(?:System: .*\n+)*\[(\w+) ([^\]]*?) ?\(?id:([^\s\])]+)")
_METADATA = re.compile(r'\(untrusted metadata\):\s*```json[^`]*?"(?:sender_id|id)": ?"([^"]+)"')
_OPERATORS = ("webchat", "cli", "tui")


def read_chats(home: ImportedHome, folder: Path) -> Iterator[Chat]:
    sessions: dict[str, tuple[str, str]] = {}
    with skipping_malformed(home, "sessions.json"):
        for key, entry in parsed(folder / "sessions" / "sessions.json").items():
            sessions[entry["sessionId"]] = (key, entry.get("lastChannel") or "")
    path = folder / "agent" / "openclaw-agent.sqlite"
    with skipping_malformed(home, path.name), database(path) as db:
        archives = [
            *rows(db, "session_transcript_archives"),
            *rows(db, "session_transcript_cold_archives"),
        ]
        for row in (*archives, *(windows := rows(db, "session_windows"))):
            if row.get("session_key"):
                sessions[row["session_id"]] = (row["session_key"], row.get("channel") or "")
        for row in (row for row in archives if row["archive_blob"]):
            with skipping_malformed(home, row["session_id"]):
                yield from _split(home, row["session_id"], _lines(row["archive_blob"]), sessions)
        for name in (row["session_id"] for row in windows):
            with skipping_malformed(home, name):
                events = rows(db, "transcript_events", "WHERE session_id = ? ORDER BY seq", name)
                lines = (e["event_json"] or _lines(e["event_zstd"])[0] for e in events)
                yield from _split(home, name, lines, sessions)
        names = {row["archive_name"]: row["session_id"] for row in archives}
        for file in sorted(folder.glob("sessions/**/*.jsonl*")):
            if ".deleted." in file.name:
                home.skip(file.name, "the conversation had been deleted")
            elif not re.search(r"\.trajectory\.|\.lock$", file.name):
                with skipping_malformed(home, file.name):
                    name = names.get(file.name) or re.split(r"\.|-topic-", file.name)[0]
                    yield from _split(home, name, _lines(whole(file)), sessions)


def _lines(data: bytes) -> list[str]:
    if data.startswith(zstandard.FRAME_HEADER):
        reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
        data = b"".join(_up_to_the_limit(iter(lambda: reader.read(2**20), b"")))
    return decode_text(data).split("\n")


def _up_to_the_limit(chunks: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > FILE_BYTES:
            raise ValueError(f"it is over {FILE_BYTES:,} bytes")
        yield chunk


def _split(
    home: ImportedHome, name: str, events: Iterable[str], sessions: dict[str, tuple[str, str]]
) -> Iterator[Chat]:
    key, channel = sessions.get(name, ("", ""))
    usual = place = _place_of(key, channel)
    channel = usual.chat.platform if usual.chat else channel
    shares: defaultdict[Who | None, list[Line]] = defaultdict(list)
    places, speakers = dict[Who | None, Place](), dict[str, Place]()
    for number, text in enumerate(filter(str.strip, events)):
        with skipping_malformed(home, f"a line of {name}"):
            event = json.loads(text)
            if event.get("type") != "message" or not (entry := _entry(event["message"])):
                continue
            source_id = str(event.get("id") or number)
            if isinstance(entry, Message):
                sender = _sender(event["message"], entry.text, channel)
                if usual.group and sender:
                    speakers[source_id] = sender
                elif not usual.group:
                    place = sender or usual
                if place == Place() and channel not in ("", *_OPERATORS) and len(home.allowed) > 1:
                    home.remarks.append("Some messages name no sender. They are filed as yours.")
            at = moment(event.get("timestamp") or event["message"]["timestamp"])
            shares[place.speaker].append(Line(entry, at, source_id))
            places[place.speaker] = place
    for speaker, lines in shares.items():
        transcript = Transcript(f"openclaw:{name}:{speaker}", name, lines)
        yield Chat(transcript, places[speaker], speakers)


def _place_of(key: str, channel: str) -> Place:
    found = _KEY.fullmatch(key)
    if not found or (platform := found["platform"] or channel) in ("", *_OPERATORS):
        return Place()
    chat = Who(platform, found["chat"])
    return Place(chat) if found["kind"] in ("direct", "dm") else Place(None, "", chat, True)


def _sender(message: dict[str, Any], text: str, channel: str) -> Place | None:
    """Older versions name the sender only in the text."""
    facts = message.get("__openclaw") or {}
    user, name = facts.get("senderId"), facts.get("senderName") or ""
    platform = (facts.get("senderIdentity") or {}).get("pluginId") or channel
    if not facts and (envelope := _ENVELOPE.match(text)) and envelope[3][0] != "-":
        platform, name, user = envelope[1].lower(), envelope[2], envelope[3]
    elif not facts and (metadata := _METADATA.search(text[:2000])):
        user = metadata[1]
    if not user or platform in _OPERATORS:
        return None
    return Place(Who(platform or "unknown", str(user)), name)


def _entry(message: dict[str, Any]) -> Message | Answer | ToolResult | None:
    content, role = message.get("content"), message["role"]
    text = words_of(content)
    if role == "toolResult":
        failed = bool(message.get("isError"))
        return tool_result(message.get("toolCallId"), message.get("toolName"), text, failed=failed)
    if role == "user":
        return Message(text) if text else None
    calls = tuple(
        ToolCall(
            part["id"], part["name"], json.dumps(part.get("arguments", {}), ensure_ascii=False)
        )
        for part in (content if isinstance(content, list) else ())
        if part.get("type") == "toolCall"
    )
    return Answer(text, calls) if role == "assistant" and (text or calls) else None
