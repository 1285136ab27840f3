"""What another agent's home holds, in terms that no longer depend on which agent it was."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gateway.features.cron.jobs import Options
from gateway.features.cron.schedule import Interval, Once
from memory.notes.store import Target
from memory.transcripts.importing import Transcript


class Who(NamedTuple):
    platform: str
    id: str

    def __str__(self) -> str:
        return f"{self.platform}:{self.id}"


@dataclass(frozen=True)
class Place:
    """Where something was said. With no speaker and no group, it is the operator's terminal."""

    speaker: Who | None = None
    name: str = ""
    chat: Who | None = None
    group: bool = False
    thread: str = ""


@dataclass(frozen=True)
class Chat:
    transcript: Transcript
    place: Place
    speakers: Mapping[str, Place] = field(default_factory=dict)
    """By line, where several people spoke."""


@dataclass(frozen=True)
class OldJob:
    id: str
    name: str
    prompt: str
    when: str | Once | Interval
    """As text, a cron expression."""
    zone: str | None = None
    enabled: bool = True
    runs_left: int | None = None
    options: Options = field(default_factory=Options)
    origin: Place = Place()
    script: str = ""
    """A file in `scripts/`."""
    context_from: tuple[str, ...] = ()


@dataclass
class ImportedHome:
    agent: str
    root: Path
    profile: str | None = None
    """None for the main one."""
    active: bool = False
    persona: str = ""
    files: dict[str, Path | str] = field(default_factory=dict)
    """What to copy or write, by its path in Keryx's home."""
    notes: list[tuple[Target, str]] = field(default_factory=list)
    """The most important last, since the latest are pinned."""
    skills: list[Path] = field(default_factory=list)
    chats: Callable[[], Iterable[Chat]] = tuple
    jobs: list[OldJob] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """By Keryx's dotted key."""
    mcp: dict[str, Any] = field(default_factory=dict)
    allowed: dict[Who, str] = field(default_factory=dict)
    """With their names, where those are known."""
    groups: set[Who] = field(default_factory=set)
    owners: list[Who] = field(default_factory=list)
    same_person: list[list[Who]] = field(default_factory=list)
    left: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """What is skipped, by the reason."""
    remarks: list[str] = field(default_factory=list)

    def skip(self, what: str, why: str) -> None:
        if what not in self.left[why]:
            self.left[why].append(what)

    def allow(self, platform: str, ids: Iterable[object]) -> None:
        for user in filter(None, (str(given).strip() for given in ids)):
            if user == "*" or (platform == "telegram" and not user.isdecimal()):
                self.skip(f"{platform}:{user}", "only ids can be allowed, not names or wildcards")
            else:
                self.allowed.setdefault(Who(platform, user), "")
