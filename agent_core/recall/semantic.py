"""Gives each passage its vector, in the background. Needs the `semantic` extra."""

import asyncio
import concurrent.futures
import functools
import math
import threading
import time

from agent_core.recall.embedder import Embedder
from memory.db.cursors import read_cursor, save_cursor
from memory.db.database import Row
from memory.search.searcher import Searcher
from memory.search.vectors import Vectors, packed

_BATCH = 32


class Semantic:
    def __init__(self, searcher: Searcher, model: str) -> None:
        self._searcher, self._db, self._model = searcher, searcher.db, model

    async def start(self, *, download: bool) -> None:
        self._embedder = await asyncio.wrap_future(_load_apart(self._model, download))
        if await read_cursor(self._db, "search.model") != self._model:
            async with self._db.write() as tx:  # Two models' vectors cannot be compared.
                await tx.run("DELETE FROM vectors")
                await tx.run("UPDATE passages SET embedded = 0 WHERE embedded")
                await save_cursor(tx, "search.model", self._model)
        self._vectors = Vectors(self._embedder.embed)
        await self._load()
        self._searcher.meanings = self._vectors

    async def embed_waiting(self, seconds: float = math.inf) -> None:
        """The newest first."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and (
            rows := await self._db.all(
                "SELECT id, speaker, topic, text FROM passages WHERE NOT embedded"
                " ORDER BY id DESC LIMIT ?",
                _BATCH,
            )
        ):
            made = await asyncio.to_thread(self._embed, rows)
            # The text is compared, since a passage may have been forgotten or changed meanwhile.
            async with self._db.write() as tx:
                await tx.run_many(
                    "REPLACE INTO vectors (passage, shelf, vector)"
                    " SELECT id, shelf, ?3 FROM passages WHERE id = ?1 AND text = ?2",
                    made,
                )
                await tx.run_many(
                    "UPDATE passages SET embedded = 1 WHERE id = ? AND text = ?",
                    [row[:2] for row in made],
                )
        await self._load()

    def _embed(self, rows: list[Row]) -> list[tuple[int, str, bytes]]:
        embed = self._embedder.embed
        return [(r["id"], r["text"], packed(embed(f"{r['topic']}\n{r['text']}"))) for r in rows]

    async def _load(self) -> None:
        for (shelf,) in await self._db.all("SELECT id FROM shelves"):
            while await self._searcher.read(functools.partial(self._vectors.load, shelf=shelf)):
                pass


def _load_apart(model: str, download: bool) -> concurrent.futures.Future[Embedder]:
    """In a thread that no exit waits for, since a download cannot be interrupted."""
    loaded = concurrent.futures.Future[Embedder]()
    loaded.set_running_or_notify_cancel()

    def load() -> None:
        try:
            loaded.set_result(Embedder(model, download=download))
        except Exception as error:
            loaded.set_exception(error)

    threading.Thread(target=load, name="embedding model", daemon=True).start()
    return loaded
