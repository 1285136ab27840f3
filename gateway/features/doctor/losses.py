"""What a repair could not save, and what it did instead, in words."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from gateway.features.doctor.spare import Spare
from memory.db.database import Reader
from memory.db.pages import Span
from memory.db.whole_file import highest_ids, missing_ids
from memory.db.witness import LastCommit, local_time
from memory.journal.damage import Gap, gap_around, latest_time
from memory.search.rebuilding import messages_without_entries

_NAMED = 12
_QUEUES = {"inbox", "outbox"}
_WAITING_IN_DOUBT = "Messages that were waiting to be answered or sent may be lost."


@dataclass
class Losses:
    holes: Mapping[str, list[Span]]
    last: LastCommit | None
    spare: Spare | None
    went_back: bool
    only_spare: bool
    """The backup is later than all that was left, and was taken whole."""
    filled: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    revoked: Counter[str] = field(default_factory=Counter)
    parked: Counter[str] = field(default_factory=Counter)
    guests: int = 0
    _missing: Counter[str] = field(default_factory=Counter)
    _uncounted: list[str] = field(default_factory=list)
    _gaps: list[Gap] = field(default_factory=list)
    _messages: int = 0
    _reached: float = 0

    async def count(self, db: Reader) -> None:
        """Before anything is mended. An id may have been deleted long ago, hence "up to"."""
        highest, self._reached = await highest_ids(db), await latest_time(db)
        for name, spans in self.holes.items():
            if name not in highest:
                self._uncounted.append(name)
                continue
            known = self.spare.ids.get(name, 0) if self.spare else 0
            for low, high in _merged(spans):
                span = (max(low, known, 0), min(high, highest[name]))
                count, first, last = await missing_ids(db, name, span)
                self._missing[name] += count
                if count and name == "entries":
                    self._gaps.append(await gap_around(db, first, last))
        self._messages = await messages_without_entries(db)
        if self.went_back:
            self._messages += self._missing["inbox"]

    def lines(self) -> list[str]:
        missing = +self._missing + self.dropped
        lines = []
        if self.filled:
            lines.append(f"Taken from {self.spare}, as they were then: {_listed(self.filled)}.")
        if self.went_back and self.last:
            since = f"after {local_time(self._reached)}" if self._reached else "from the start"
            lines.append(f"Lost: what was stored {since}, until {local_time(self.last.at)}.")
        if entries := missing.pop("entries", 0):
            lines.append(f"Lost: up to {entries:,} entries of the journal{self._when()}.")
            if self._messages:
                lines.append(f"Known to be messages from people: {self._messages:,}.")
        elif not self.went_back:
            in_doubt = _QUEUES & {*missing, *self._uncounted}
            lines.append(_WAITING_IN_DOUBT if in_doubt else "No message was lost.")
        if missing:
            lines.append(f"Other records lost, at most: {_listed(missing)}.")
        if self._uncounted and not self.only_spare:
            lines.append(f"Records may also be missing from: {_cut(sorted(self._uncounted))}.")
        if self.guests:
            lines.append(f"People whose role is lost, and who are now guests: {self.guests}.")
        if self.revoked:
            lines.append(f"Access that was taken away stays so: {_listed(self.revoked)}.")
        if +self.parked:
            lines.append(f"Parked, so that nothing happens twice: {_listed(+self.parked)}.")
        return lines

    def _when(self) -> str:
        if not self._gaps:
            return ""
        after, before = self._gaps[0].after, self._gaps[-1].before
        before = before or (self.last.at if self.last else None)
        start = f", since {local_time(after)}" if after else ", from the start"
        return f"{start} until {local_time(before)}" if before else start


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for low, high in sorted(spans):
        if merged and low <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return merged


def _listed(counts: Counter[str]) -> str:
    return _cut([f"{name} ({count:,})" for name, count in counts.most_common()])


def _cut(names: list[str]) -> str:
    more = f", and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
