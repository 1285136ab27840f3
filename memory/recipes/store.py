"""The tables of recipes."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from config.codec import decode, encode
from memory.db.database import Reader, Transaction
from memory.forget.forgetting import Forgetting
from memory.recipes.recipe import SCRIPT_FILE, Definition, Done, Recipe, State
from memory.skills.format import digest_of

Result = Literal["source", "passed", "failed", "refused"]
_FAULTED = "o.ending = u.ending AND NOT o.good AND o.sign IN ('words', 'reaction', 'undo')"
_SELECT = (
    "SELECT revision, s.name, definition, CASE WHEN r.state = 'proposed' THEN 'offered'"
    " WHEN r.state = 'discarded' OR head.text IS NULL THEN 'dropped'"
    f" WHEN digest IS NOT json_extract(head.files, '$.\"{SCRIPT_FILE}\"') THEN 'changed'"
    " WHEN EXISTS (SELECT 1 FROM (SELECT * FROM recipe_uses WHERE recipe = revision"
    f"  ORDER BY id DESC LIMIT 20) u JOIN outcome_signs o ON {_FAULTED}"
    "  WHERE u.state IN ('source', 'passed') AND u.ending > resumed) THEN 'paused'"
    " ELSE 'kept' END FROM recipes JOIN skill_revisions r ON r.id = revision"
    " JOIN skills s ON s.id = r.skill LEFT JOIN skill_revisions head ON head.id = s.head"
)


@dataclass(frozen=True)
class Use:
    recipe: int
    state: Result
    ending: int
    done: Done | None


@dataclass(frozen=True)
class Tally:
    uses: int
    handed_over: int
    confirmed: int
    faulted: int
    calls_saved: int
    tokens_saved: int
    """As are the calls: against its first episode, for each use. A hand-over may cost more,
    and a use that was found wrong saves nothing."""


async def recipes_of(db: Reader, scope: str) -> list[Recipe]:
    """Every version of each, newest first."""
    rows = await db.all(f"{_SELECT} WHERE recipes.scope = ? ORDER BY revision DESC", scope)
    return [Recipe(row[0], row[1], State(row[3]), decode(Definition, row[2])) for row in rows]


async def add_recipe(
    tx: Transaction, scope: str, revision: int, definition: Definition, sources: Iterable[int]
) -> None:
    """`sources` are the endings of the turns that it reproduces."""
    await tx.run(
        "INSERT INTO recipes (revision, scope, digest, definition) VALUES (?, ?, ?, ?)",
        *(revision, scope, digest_of(definition.script.encode()), encode(definition)),
    )
    await tx.run_many(
        "INSERT INTO recipe_uses (recipe, scope, entry, state, ending)"
        " VALUES (?1, ?2, ?3, 'source', ?3)",
        [(revision, scope, ending) for ending in sources],
    )


async def resume_recipe(tx: Transaction, revision: int) -> None:
    await tx.run(
        "UPDATE recipes SET resumed = (SELECT max(id) FROM entries) WHERE revision = ?", revision
    )


async def add_use(
    tx: Transaction, revision: int, scope: str, entry: int, state: Result, done: Done | None
) -> None:
    await tx.run(
        "INSERT INTO recipe_uses (recipe, scope, entry, state, done)"
        " SELECT revision, ?, ?, ?, ? FROM recipes WHERE revision = ?",
        *(scope, entry, state, done and encode(done), revision),
    )


async def end_uses(
    tx: Transaction, entries: Sequence[int], ending: int, calls: int, tokens: int
) -> None:
    """The turn of these entries is over, at that cost, which its uses share."""
    own = "entry IN (SELECT value FROM json_each(?)) AND ending IS NULL"
    listed = json.dumps(entries)
    if count := await tx.value(f"SELECT count(*) FROM recipe_uses WHERE {own}", listed):
        await tx.run(
            f"UPDATE recipe_uses SET ending = ?, calls = ?, tokens = ? WHERE {own}",
            *(ending, calls // count, tokens // count, listed),
        )


async def latest_uses(db: Reader, revision: int, most: int) -> list[Use]:
    """Newest first."""
    rows = await db.all(
        "SELECT recipe, state, ending, done FROM recipe_uses"
        " WHERE recipe = ? AND ending AND state != 'source' ORDER BY id DESC LIMIT ?",
        *(revision, most),
    )
    return [Use(row[0], row[1], row[2], row[3] and decode(Done, row[3])) for row in rows]


async def tally_of(db: Reader, recipe: Recipe) -> Tally:
    """Over all its versions."""
    (row,) = await db.all(
        "SELECT count(*), count(*) FILTER (WHERE NOT passed),"
        " count(*) FILTER (WHERE passed AND liked AND NOT faulted),"
        " count(*) FILTER (WHERE passed AND faulted),"
        " coalesce(sum(?2 - calls) FILTER (WHERE NOT faulted OR calls > ?2), 0),"
        " coalesce(sum(?3 - tokens) FILTER (WHERE NOT faulted OR tokens > ?3), 0)"
        " FROM (SELECT calls, tokens, u.state = 'passed' AS passed,"
        "  EXISTS (SELECT 1 FROM outcome_signs o WHERE o.ending = u.ending AND good) AS liked,"
        f"  EXISTS (SELECT 1 FROM outcome_signs o WHERE {_FAULTED}) AS faulted"
        "  FROM skill_revisions r JOIN recipe_uses u ON recipe = r.id"
        "  WHERE skill = (SELECT skill FROM skill_revisions WHERE id = ?1)"
        "  AND u.state != 'source' AND u.ending)",
        *(recipe.revision, recipe.definition.first_calls, recipe.definition.first_tokens),
    )
    return Tally(*row)


async def studied_among(db: Reader, endings: Sequence[int]) -> set[int]:
    query = "SELECT ending FROM recipe_studies WHERE ending IN (SELECT value FROM json_each(?))"
    return {ending for (ending,) in await db.all(query, json.dumps(endings))}


async def mark_studied(tx: Transaction, endings: Iterable[int]) -> None:
    await tx.run_many(
        "INSERT OR IGNORE INTO recipe_studies SELECT id FROM entries WHERE id = ?",
        [(ending,) for ending in endings],
    )


async def forget_recipes(tx: Transaction, forgetting: Forgetting) -> set[tuple[str, str]]:
    """One that holds the words stops being a recipe, since what is left may do something else.

    Returns the scope and name of each such skill that is kept in another scope, as a job's may be.
    """
    scope, elsewhere = forgetting.scope, set()
    rows = await tx.all(
        "SELECT revision, s.scope, s.name, definition FROM recipes"
        " JOIN skill_revisions r ON r.id = revision JOIN skills s ON s.id = r.skill"
        " WHERE s.scope = ?1 OR ?1 IN (SELECT value FROM json_each(definition, '$.drawn_on'))",
        scope,
    )
    for revision, home, name, stored in rows:
        await tx.run(
            "UPDATE recipe_uses SET done = NULL WHERE recipe = ? AND done NOTNULL", revision
        )
        recipe = decode(Definition, stored)
        texts = (name.replace("-", " "), recipe.request_with(recipe.examples), recipe.script)
        if forgetting.matches("\0".join(texts)):
            await tx.run("DELETE FROM recipes WHERE revision = ?", revision)
            if home != scope:
                elsewhere.add((home, name))
    return elsewhere


async def turns_with_calls(
    db: Reader, after: int, since: float, most: int
) -> list[tuple[int, float]]:
    """The ending of each, with its time, oldest first."""
    rows = await db.all(
        "SELECT id, at FROM entries e WHERE id > ? AND kind = 'turn_ended' AND at > ?"
        " AND 'tool_result' = (SELECT kind FROM entries WHERE conversation = e.conversation"
        "  AND id < e.id AND kind IN ('tool_result', 'turn_ended') ORDER BY id DESC LIMIT 1)"
        " ORDER BY id LIMIT ?",
        *(after, since, most),
    )
    return [(row["id"], row["at"]) for row in rows]
