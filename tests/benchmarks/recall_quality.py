"""Fits the ranking's weights, and measures them on conversations that they were not fitted on.

    python -m tests.benchmarks.recall_quality FOLDER [--semantic]

FOLDER holds NAME.messages.jsonl, as `keryx sessions import` reads it, and NAME.questions.jsonl
with a `question` and its `evidence`, a list of message ids, on each line.
"""

import argparse
import asyncio
import contextlib
import json
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from agent_core.recall.library import start_semantic
from agent_core.recall.settings import RecallSettings
from memory.db.database import Database
from memory.search.finder import gather
from memory.search.query import Bounds, Query
from memory.search.ranking import Judge, Signals
from memory.search.searcher import Searcher
from memory.transcripts.files import read_transcripts
from memory.transcripts.importing import import_transcript

SEARCH, RECALL = Bounds(("owner",)), Bounds(("owner",), unasked=True)
SHRINKAGE = 0.15
UNRELATED = """\
hi|thanks!|ok, go ahead|How are you today?|What is 17 times 23?|Convert 30 miles to kilometres
What is the capital of Mongolia?|Translate "the invoice is overdue" into German|Restart nginx
Why does my Python script raise a KeyError?|Set a timer for ten minutes|How much disk is free?
Explain how TLS certificates work|What will the weather be in Oslo tomorrow?|List the files in /etc
Write a regex that matches postcodes|Who was the first emperor of Rome?|Is the backup job running?
Summarise this PDF for me|How do I undo the last git commit?|What is the boiling point of ethanol?
Draft an email to the landlord about the boiler|What is the euro worth in yen?|Check my inbox
How do vaccines train the immune system?|Delete the temporary files|What time is it in Lima?
Show me the open pull requests|How many moons does Jupiter have?|Renew the domain before it expires
"""


@dataclass
class Case:
    signals: np.ndarray
    shares: np.ndarray
    """Each candidate's share of the question's evidence."""
    shipped: float
    unasked: float


async def measure(path, semantic):
    """A case for each question, and whether each unrelated message recalled anything."""
    with tempfile.TemporaryDirectory() as folder:
        async with (
            Database.open(Path(folder, "keryx.db")) as db,
            contextlib.aclosing(Searcher(db)) as searcher,
        ):
            for transcript in read_transcripts(path, UTC, False).transcripts:
                await import_transcript(db, "owner", transcript)
            await searcher.catch_up()
            if semantic:
                model = RecallSettings().embedding_model
                await (await start_semantic(searcher, model, download=True)).embed_waiting()
            ids = dict(await db.all("SELECT entry, source_id FROM imported_entries"))
            lines = Path(str(path).replace(".messages.", ".questions.")).read_text().splitlines()
            cases = [await case_of(searcher, json.loads(line), ids) for line in lines]
            others = map(parsed, UNRELATED.strip().replace("\n", "|").split("|"))
            return cases, [bool(q.terms and await searcher.search(q, RECALL, 1)) for q in others]


def parsed(text):
    return Query.parse(text, datetime.now(UTC))


async def case_of(searcher, question, ids):
    query, evidence = parsed(question["question"]), set(question["evidence"])
    found, closeness = await searcher.read(lambda c: gather(c, query, SEARCH, searcher.meanings))
    judge = Judge(query, found, closeness)
    kept = list(filter(judge.bears_on, found.rows))
    recalls = [
        len(evidence & {hit.source_id for hit in await searcher.search(query, bounds, 10)})
        for bounds in (SEARCH, RECALL)
    ]
    return Case(
        np.array(list(map(judge.signals, kept)), float).reshape(-1, len(Signals._fields)),
        np.array([ids[found.rows[each]["entry"]] in evidence for each in kept]) / len(evidence),
        *(count / len(evidence) for count in recalls),
    )


def fit(cases):
    """Damped Newton steps on a softmax over each question's candidates."""
    weights = np.zeros(len(Signals._fields))
    for step in (0.15, 0.3, 0.6, 1, 1, 1, 1, 1):
        slope, curve = SHRINKAGE * weights, SHRINKAGE * np.eye(len(weights))
        for case in (case for case in cases if case.shares.any()):
            odds = np.exp(case.signals @ weights)
            chances, mass = odds / odds.sum(), case.shares.sum()
            centred = case.signals - chances @ case.signals
            slope -= case.shares @ centred
            curve += mass * (centred.T * chances) @ centred
        weights -= step * np.linalg.solve(curve, slope)
    return weights


def report(measured):
    groups = [cases for cases, _ in measured]
    everything, held_out = [case for group in groups for case in group], []
    for group in groups:
        weights = fit([case for other in groups if other is not group for case in other])
        held_out += [c.shares[np.argsort(-c.signals @ weights)[:10]].sum() for c in group]
    print("weights fitted on all:", *(f"{weight:.2f}," for weight in fit(everything)))
    print(f"recall@10, each conversation held out: {np.mean(held_out):.4f}")
    print(f"recall@10, shipped weights: {np.mean([c.shipped for c in everything]):.4f}")
    print(f"the same, of what is recalled unasked: {np.mean([c.unasked for c in everything]):.4f}")
    print(f"unrelated messages that recall: {np.mean([noise for _, noise in measured]):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--semantic", action="store_true")
    args = parser.parse_args()
    paths = sorted(args.folder.glob("*.messages.jsonl"))
    report([asyncio.run(measure(path, args.semantic)) for path in paths])
