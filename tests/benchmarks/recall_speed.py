"""Times recall over a long made-up history, and another person's recall beside it.

    python -m tests.benchmarks.recall_speed --messages 100000 [--semantic] [--keep FOLDER]

Words follow Zipf's law over a vocabulary of 100,000 whose head is English's common words, and each
conversation has some words of its own. After 200,000 messages the history repeats. With --semantic,
vectors are random, and the time that the model takes to embed the question is not counted.
"""

import argparse
import asyncio
import contextlib
import functools
import itertools
import random
import sqlite3
import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from memory.db.database import Database
from memory.search.passages import Source, id_range
from memory.search.query import Bounds, Query
from memory.search.searcher import Searcher
from memory.search.terms import COMMON, root_of, stored_terms, terms_of
from memory.search.vectors import Vectors, packed

QUESTIONS = 200
VOCABULARY = 100_000
CONVERSATION = 40
BATCH = 1250
DISTINCT = 4 * BATCH
NEIGHBOUR = "person-2"
NEIGHBOUR_MESSAGES = 1000
DIMENSIONS = 384
END = datetime(2026, 1, 1, tzinfo=UTC)
FIVE_YEARS = 5 * 365 * 86400


@functools.cache
def vocabulary():
    letters = random.Random(0)
    syllables = [consonant + vowel for consonant in "bcdfghklmnprstvw" for vowel in "aeiou"]
    made_up = (
        "".join(letters.choices(syllables, k=size)) + letters.choice("bdkmnpt")
        for size in letters.choices((1, 2, 3, 4), (1, 6, 4, 2), k=200_000)
    )
    return list(dict.fromkeys([*sorted(COMMON), *made_up]))[:VOCABULARY]


@functools.cache
def terms_and_roots():
    terms = {word: terms_of(word)[0] for word in vocabulary()}
    return terms, {term: root_of(term) for term in terms.values() if term not in COMMON}


class Language:
    def __init__(self, seed):
        self.words = np.array(vocabulary(), object)
        self.odds = np.cumsum(1 / np.arange(1, len(self.words) + 1))
        self.chance = np.random.default_rng(list(seed.encode()))

    def sentences(self, mean_sizes):
        """Lists of words. One word in ten is from the dozen that these sentences are about."""
        chance = self.chance
        sizes = 1 + (chance.lognormal(0, 0.7, len(mean_sizes)) * mean_sizes * 0.78).astype(int)
        ends = np.cumsum(sizes.clip(max=150)).tolist()
        drawn = self.odds.searchsorted(chance.random(ends[-1]) * self.odds[-1])
        topical = chance.choice(chance.integers(200, 20_000, 12), ends[-1])
        words = self.words[np.where(chance.random(ends[-1]) < 0.1, topical, drawn)].tolist()
        return [words[start:end] for start, end in itertools.pairwise([0, *ends])]


def passages(language, conversation, shelf, at):
    terms, roots = terms_and_roots()
    first, _ = id_range(Source.CONVERSATION, conversation)
    for n, words in enumerate(language.sentences([15, 40] * (CONVERSATION // 2))):
        role, speaker, end = ("assistant", "", ".") if n % 2 else ("user", "Olga", "?")
        text, found = " ".join(words) + end, list(map(terms.get, words))
        found += filter(None, dict.fromkeys(map(roots.get, found)))
        stored = " ".join(found) + " @olga" * bool(speaker)
        assert n or stored == stored_terms(text, speaker)
        yield first + n, shelf, first + n, at + n, role, speaker, stored, text


def add_passages(connection, shelf, conversations, seed):
    """With no seed, they repeat earlier conversations, which is much quicker."""
    insert = "INSERT INTO passages (id, shelf, entry, at, role, speaker, terms, text, indexed)"
    language = seed and Language(seed)
    for conversation, at in conversations:
        if language:
            rows = passages(language, conversation, shelf, at)
            connection.executemany(f"{insert} VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1)", rows)
        else:
            first, _ = id_range(Source.CONVERSATION, conversation)
            connection.execute(
                f"{insert} SELECT id - ?1 + ?3, shelf, id - ?1 + ?3, id - ?1 + ?4, role, speaker,"
                " terms, text || ' ', 1 FROM passages WHERE id BETWEEN ?1 AND ?2",
                (*id_range(Source.CONVERSATION, conversation - DISTINCT), first, at),
            )


def fill(path, scope, messages):
    """Passages without their journal, which a search never reads, and indexed in large batches.

    An import would take far longer. A run that is cut off goes on from its last batch.
    """
    count = messages // CONVERSATION
    with contextlib.closing(sqlite3.connect(path)) as connection:
        run = connection.execute
        run("PRAGMA secure_delete = OFF")
        run("PRAGMA cache_size = -500000")
        run("INSERT INTO passage_index (passage_index, rank) VALUES ('hashsize', 200000000)")
        run("INSERT OR IGNORE INTO shelves (scope, kind) VALUES (?, 'said')", [scope])
        shelf, size = run("SELECT id, size FROM shelves WHERE scope = ?", [scope]).fetchone()
        for start in range(size // CONVERSATION, count, BATCH):
            made = [
                run(
                    "INSERT INTO conversations (scope, kind, started_at, active_at)"
                    " VALUES (?1, 'import', ?2, ?2 + ?3) RETURNING id, started_at",
                    (scope, END.timestamp() - FIVE_YEARS * (1 - number / count), CONVERSATION),
                ).fetchone()
                for number in range(start, min(count, start + BATCH))
            ]
            add_passages(connection, shelf, made, f"{scope} {start}" if start < DISTINCT else None)
            run(
                "INSERT INTO passage_index (rowid, words)"
                " SELECT id, words FROM passage_words WHERE id >= ? ORDER BY id",
                id_range(Source.CONVERSATION, made[0][0])[:1],
            )
            connection.commit()


async def make_up_vectors(searcher):
    db, chance = searcher.db, np.random.default_rng(0)
    while rows := await db.all("SELECT id, shelf FROM passages WHERE NOT embedded LIMIT 20000"):
        vectors = map(packed, chance.standard_normal((len(rows), DIMENSIONS), np.float32))
        async with db.write() as tx:
            await tx.run_many(
                "INSERT INTO vectors (passage, shelf, vector) VALUES (?, ?, ?)",
                [(*row, vector) for row, vector in zip(rows, vectors, strict=True)],
            )
            await tx.run_many(
                "UPDATE passages SET embedded = 1 WHERE id = ?", [row[:1] for row in rows]
            )
    vectors = Vectors(lambda _: chance.standard_normal(DIMENSIONS, np.float32))
    for (shelf,) in await db.all("SELECT id FROM shelves"):
        while await searcher.read(lambda connection, shelf=shelf: vectors.load(connection, shelf)):
            pass
    searcher.meanings = vectors


async def timed(searcher, scope, label):
    """Questions are drawn as messages are. One in ten names a month."""
    language, wall, cpu = Language("questions"), [], []
    for number in range(QUESTIONS):
        text = " ".join(*language.sentences([15])) + " in March 2024" * (number % 10 == 0)
        started = time.perf_counter(), time.process_time()
        await searcher.search(Query.parse(text, END), Bounds((scope, "shared"), unasked=True), 10)
        wall.append(1000 * (time.perf_counter() - started[0]))
        cpu.append(1000 * (time.process_time() - started[1]))
    figures = (
        f"{name} p50 {statistics.median(times):.1f} ms, p95 {np.percentile(times, 95):.1f} ms"
        for name, times in (("wall", wall), ("CPU", cpu))
    )
    print(f"{label}: {'; '.join(figures)}", flush=True)


@contextlib.asynccontextmanager
async def opened(path, sizes, semantic):
    async with Database.open(path) as db, contextlib.aclosing(Searcher(db)) as searcher:
        for scope, messages in sizes.items():
            await asyncio.to_thread(fill, path, scope, messages)
        await searcher.catch_up()
        if semantic:
            await make_up_vectors(searcher)
        yield searcher


async def main(folder, messages, semantic):
    folder.mkdir(parents=True, exist_ok=True)
    small, path = {NEIGHBOUR: NEIGHBOUR_MESSAGES}, folder / f"{messages}.db"
    async with opened(folder / "alone.db", small, semantic) as searcher:
        await timed(searcher, NEIGHBOUR, f"{NEIGHBOUR_MESSAGES:,} messages, alone")
    async with opened(path, small | {"owner": messages}, semantic) as searcher:
        await timed(searcher, NEIGHBOUR, f"the same, beside another's {messages:,}")
        await timed(searcher, "owner", f"{messages:,} messages")
    print(f"database: {path.stat().st_size / 1e6:,.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--semantic", action="store_true")
    parser.add_argument("--keep", type=Path, help="keep the databases here for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(args.keep or Path(scratch), args.messages, args.semantic))
