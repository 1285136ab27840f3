"""Turns the journal into training rows. A trajectory is a run of turns that pass the filters."""

import math
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from agent_core.training.formats import Json, Trajectory, messages_of
from agent_core.training.history import PastTurn, turns_of
from config.codec import strings_in
from config.passwords import random_passwords
from config.secrets import MASK, Secrets
from memory.db.database import Reader
from memory.journal.entries import Outcome
from memory.journal.turns import exportable_conversations
from memory.notes.store import note_texts
from memory.people.details import personal_patterns

PREFERENCES = "preferences"
_LONGEST_RUN = 200
Cleaner = Callable[[str], str]


@dataclass(frozen=True)
class Filters:
    """A turn must pass each that is set, by any one of its values."""

    since: float = 0
    until: float = math.inf
    outcomes: Collection[str] = ()
    skills: Collection[str] = ()
    models: Collection[str] = ()
    feedback: Collection[str] = ()

    def admit(self, turn: PastTurn) -> bool:
        task = turn.task
        pairs: list[tuple[Collection[str], Iterable[str]]] = [
            (self.outcomes, [task.outcome]),
            (self.skills, task.skills_used),
            (self.models, turn.models),
            (self.feedback, turn.feedback or ["none"]),
        ]
        passes = all(not wanted or not set(wanted).isdisjoint(found) for wanted, found in pairs)
        return passes and self.since <= task.at < self.until and not turn.forgotten


def cleaner(
    secrets: Secrets, names: Iterable[str] | None = None, passwords: Collection[str] = ()
) -> Cleaner:
    """Removes secrets and, given the names of the people here, personal details."""
    patterns = {} if names is None else personal_patterns(names)
    known = re.compile("|".join(map(re.escape, sorted(passwords, key=len, reverse=True))) or "(?!)")

    def clean(text: str) -> str:
        text = known.sub(MASK, secrets.mask_for_export(text))
        for what, pattern in patterns.items():
            text = re.sub(pattern, f"[{what}]", text)
        return text

    return clean


async def passwords_in(db: Reader) -> set[str]:
    """Said to be one in a note or in any turn, since another turn may use it with no label."""
    found = random_passwords("\n\n".join(await note_texts(db)))
    async for conversation in exportable_conversations(db, 0):
        asked = ""
        async for turn in turns_of(db, conversation):
            messages = messages_of([*turn.records, *turn.rejected], context=False)
            for text in filter(None, (message["content"] for message in messages)):
                found |= random_passwords(f"{asked[-200:]}\n{text}")  # It may answer a question.
                asked = text
            for call in (call for message in messages for call in message.get("tool_calls", ())):
                found |= random_passwords("\n".join(strings_in(call["function"]["arguments"])))
    return found


@dataclass(frozen=True)
class Export:
    db: Reader
    filters: Filters
    format: str
    clean: Cleaner
    context: bool = False

    async def rows(self) -> AsyncIterator[Json]:
        async for run in self._runs():
            for row in self._pairs(run) if self.format == PREFERENCES else self._whole(run):
                yield row

    async def _runs(self) -> AsyncIterator[list[PastTurn]]:
        async for conversation in exportable_conversations(self.db, self.filters.since):
            run: list[PastTurn] = []
            async for turn in turns_of(self.db, conversation):
                admitted = self.filters.admit(turn)
                if run and (not admitted or turn.follows_a_summary or len(run) == _LONGEST_RUN):
                    yield run
                    run = []
                if admitted:
                    run.append(turn)
            if run:
                yield run

    def _trajectory(self, run: list[PastTurn], rejected: int | None = None) -> Trajectory:
        """With the id of a rejected answer, the history as it stood when that was given."""
        records = [record for turn in run for record in turn.records]
        if rejected:
            records = [record for record in records if record.id < rejected]
            records += [record for record in run[-1].rejected if record.id == rejected]
        epochs = [epoch for turn in run for epoch in turn.epochs]
        return Trajectory.of(records, epochs, context=self.context).cleaned(self.clean)

    def _whole(self, run: list[PastTurn]) -> Iterator[Json]:
        if (trajectory := self._trajectory(run)).messages:
            yield trajectory.as_format(self.format) | _about(run)

    def _pairs(self, run: list[PastTurn]) -> Iterator[Json]:
        for end, turn in enumerate(run, 1):
            for record in turn.rejected if turn.task.outcome is Outcome.ANSWERED else ():
                kept = self._trajectory(run[:end])
                *prompt, rejected = self._trajectory(run[:end], record.id).messages
                chosen = kept.messages[len(prompt) :]
                if chosen != [rejected] and kept.messages[: len(prompt)] == prompt:
                    pair = {"prompt": prompt, "chosen": chosen, "rejected": [rejected]}
                    yield pair | {"tools": kept.tools} | _about([turn])


def _about(run: list[PastTurn]) -> Json:
    last = run[-1].task
    return {
        "timestamp": datetime.fromtimestamp(last.at, UTC).isoformat(timespec="seconds"),
        "model": next((name for turn in run[::-1] for name in turn.models[::-1]), ""),
        "completed": last.outcome in (Outcome.ANSWERED, Outcome.SILENT),
    }
