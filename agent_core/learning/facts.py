"""Keeps what people say about themselves. The model is shown their own words and no others."""

import re
from collections.abc import Sequence
from typing import Literal

from agent_core.learning.lessons import AUTHOR, NoteChange
from agent_core.learning.model_calls import Asker, Shape
from agent_core.learning.tasks import Task
from agent_core.notes.notebook import notebook_of
from memory.excerpts import clipped
from memory.journal.entries import Message
from memory.journal.turns import messages_between
from memory.notes.store import Change, Note, Target
from memory.scopes import Scopes
from memory.skills.matching import likeness, terms

_INSTRUCTIONS = """\
List the lasting facts and preferences that these messages state: who the person is, their people, \
work, things and habits, and how they want to be helped. Leave out requests, questions, passing \
states, secrets, pasted text, and what the known notes say. Answer with one JSON object, \
{"facts": [...]}, where the list may be empty. Each fact has:
text: one short sentence in the third person, in the message's language.
about: "person", or "other" for their systems and projects.
replaces: the number of the known note that it makes untrue, or 0."""
_STATEMENT = re.compile(
    r"\b(i(.?m| am) (an?|allergic|from|based|vegan|vegetarian|married)"
    r"|(i|we) (always|never|usually|prefer|like|love|hate|live|work|use|moved|own)"
    r"|i don.?t (like|eat|drink)"
    r"|(my|our) (\w+.?s? ){1,2}(is|are)|call me|from now on|remember that|keep in mind"
    r"|ich (bin|wohne|mag)|je (suis|préfère)|j.habite|me llamo|vivo en|prefiero"
    r"|меня зовут|я живу)\b"
    r"|我(叫|住在|喜欢)",
    re.IGNORECASE,
)
_MESSAGES = 60
_KNOWN, _LEAN_KNOWN = 20, 5
_FACTS = 10
_KNOWN_ALREADY = 0.8


class Fact(Shape):
    text: str = ""
    about: Literal["person", "other"] = "person"
    replaces: int | None = 0


class Facts(Shape):
    facts: tuple[Fact, ...] = ()


def states_a_fact(task: Task) -> bool:
    return bool(_statements(task.words)) and not task.saved_with("memory")


def _statements(text: str) -> str:
    sentences = re.findall(r".+?(?:[.!?](?=\s)|$)", text[:4000], re.MULTILINE)
    return " ".join(s.strip() for s in sentences if _STATEMENT.search(s) and s[-1] != "?")


async def learn_facts(asker: Asker, task: Task, read_to: int) -> list[NoteChange]:
    """From what people wrote in the task's scope after the entry `read_to`."""
    said = await _unread(asker, task, read_to)
    words = "\n".join(said.values())
    notes = await notebook_of(asker.core).of(Scopes(task.scope)).all()
    heard = terms(words)
    related = [n for n in notes if n.scope == task.scope and heard & terms(n.text)]
    related.sort(key=lambda note: -len(heard & terms(note.text)))
    known = {note.id: note for note in related[: _LEAN_KNOWN if asker.lean else _KNOWN]}
    listing = f"Known notes:\n{_numbered(list(known.values()))}\n\n" if known else ""
    found = await asker.ask(_INSTRUCTIONS, f"{listing}Messages:\n{words}", Facts) if said else None
    changes = []
    for fact in found.facts[:_FACTS] if found else ():
        own = terms(fact.text)
        entry = max(said, key=lambda entry: len(own & terms(said[entry])))
        grounded = len(own & terms(said[entry])) * 3 >= max(1, len(own))
        if grounded and all(
            likeness(fact.text, note.text) < _KNOWN_ALREADY or note.id == fact.replaces
            for note in related
        ):
            parent = known.pop(fact.replaces or 0, None)
            if parent is None or parent.text != fact.text:
                target = Target.USER if fact.about == "person" else Target.MEMORY
                why = Change(AUTHOR, "the person said so", (entry,))
                changes.append(NoteChange(fact.text, why, parent, target))
    return changes


def _numbered(notes: Sequence[Note]) -> str:
    return "\n".join(f"{note.id}. {clipped(note.text, 300)}" for note in notes)


async def _unread(asker: Asker, task: Task, read_to: int) -> dict[int, str]:
    records = await messages_between(asker.core.db, task.scope, read_to, task.end, _MESSAGES)
    said, room = {}, await asker.room()
    for record in records:
        if room <= 0 or not isinstance(message := record.entry, Message):
            continue
        # Shown a request, a small model takes it for a fact.
        if text := _statements(message.own_words) if asker.lean else message.own_words:
            name = message.origin.name if task.scope.startswith("room") else "Person"
            said[record.id] = f"{name}: {clipped(text, max(room, 200))}"
            room -= len(said[record.id])
    return dict(reversed(said.items()))
