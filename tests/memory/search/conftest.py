import contextlib
import itertools
from datetime import UTC, datetime

import pytest

from memory.db.database import Database
from memory.journal.entries import Answer, Message, Origin
from memory.search.query import Bounds, Query
from memory.search.searcher import Searcher
from memory.transcripts.importing import Line, Transcript, import_transcript

NOW = datetime(2026, 3, 18, 12, tzinfo=UTC)


class History:
    def __init__(self, db, searcher):
        self.db, self.searcher, self._keys = db, searcher, itertools.count()

    async def add(self, *texts, scope="owner", day="2026-01-05", names=("Olga", ""), index=True):
        """A conversation in which a person and the agent take turns."""
        at = datetime.fromisoformat(f"{day}T10:00Z").timestamp()
        lines = [
            Line(
                Answer(text) if n % 2 else Message(text, Origin(1, name=names[0])),
                at + n,
                str(n),
                names[1],
            )
            for n, text in enumerate(texts)
        ]
        await import_transcript(self.db, scope, Transcript(str(next(self._keys)), "test", lines))
        if index:
            await self.searcher.catch_up()

    async def find(self, text, scope="owner", **bounds):
        hits = await self.searcher.search(Query.parse(text, NOW), Bounds((scope,), **bounds), 10)
        return [hit.text for hit in hits]


@pytest.fixture
async def history(tmp_path):
    async with (
        Database.open(tmp_path / "keryx.db") as db,
        contextlib.aclosing(Searcher(db)) as searcher,
    ):
        yield History(db, searcher)
