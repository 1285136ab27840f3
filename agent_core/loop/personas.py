"""Who the agent is: SOUL.md, and on top of it the personality that a person or room has chosen."""

import re
from pathlib import Path

from config.files import read_text, write_atomically
from config.home import Home

PERSONA_CHARACTERS = 20_000
DEFAULT_PERSONA = "You are Keryx, a personal agent. You are direct, warm and brief."
NAME = re.compile(r"\w[\w-]{0,63}")
_BUILT_IN = {
    "concise": "Use as few words as will do. Leave out greetings, caveats and summaries.",
    "critic": "Look for what is wrong or missing before what is good, and say it plainly.",
    "playful": "Be light and witty, though never at the cost of being right.",
    "teacher": "Explain step by step, from what the person knows, with one example.",
    "technical": "Write for an expert: exact terms, commands and figures, and no analogies.",
}


def personalities(home: Home) -> dict[str, Path | None]:
    """By name, each one's file. A built-in one has none."""
    files = {path.stem.lower(): path for path in sorted(home.personalities.glob("*.md"))}
    return dict.fromkeys(_BUILT_IN) | {name: p for name, p in files.items() if NAME.fullmatch(name)}


def chosen_personality(home: Home, scope: str) -> str:
    return (read_text(_choice(home, scope)) or "").strip()


def choose_personality(home: Home, scope: str, name: str | None) -> None:
    if name:
        write_atomically(_choice(home, scope), f"{name}\n")
    else:
        _choice(home, scope).unlink(missing_ok=True)


def read_persona(home: Home, scope: str) -> str:
    persona = (read_text(home.persona) or "").strip()[:PERSONA_CHARACTERS] or DEFAULT_PERSONA
    if not (name := chosen_personality(home, scope)):
        return persona
    path = personalities(home).get(name)
    manner = (read_text(path) if path else _BUILT_IN.get(name)) or ""
    return f"{persona}\n\n{manner.strip()[:PERSONA_CHARACTERS]}".strip()


def _choice(home: Home, scope: str) -> Path:
    return home.scope(scope) / "personality"
