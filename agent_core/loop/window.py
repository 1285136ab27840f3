"""How much a model can really take, and about how much a request holds."""

from collections.abc import Iterable

from agent_core.core import Core
from agent_core.models.catalog import ASSUMED_WINDOW
from agent_core.models.contract import Item, Model
from agent_core.turn import Turn
from memory.journal.entries import Answer, Epoch

BYTES_PER_TOKEN = 3.5
_TOKENS_PER_ITEM = 15
_TOKENS_PER_FILE = 1000


class Windows:
    def __init__(self, core: Core) -> None:
        self._models = core.models
        self._ceilings: dict[str, int] = {}
        self.known: dict[str, int] = {}

    async def of(self, model: Model) -> int:
        stated = await self._models.window(model)
        self.known[model.name] = min(stated, self._ceilings.get(model.name, stated))
        return self.known[model.name]

    def learn(self, model: Model, ceiling: int) -> None:
        """A refusal showed that the window is no larger than this."""
        self._ceilings[model.name] = min(ceiling, self._ceilings.get(model.name, ceiling))


def share_of_window(turn: Turn, share: float) -> int:
    """In characters, of the window as it was last seen."""
    window = turn.core.shared(Windows).known.get(turn.model.name, ASSUMED_WINDOW)
    return int(window * share * BYTES_PER_TOKEN)


def tokens_in(text: str) -> int:
    """A guess with no tokenizer. Counting bytes allows for scripts that cost more than English."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return int(size / BYTES_PER_TOKEN)


def tokens_of(items: Iterable[Item]) -> int:
    total = 0
    for item in items:
        total += _TOKENS_PER_ITEM + tokens_in(item.text)
        if isinstance(item, Answer):
            total += sum(_TOKENS_PER_ITEM + tokens_in(call.arguments) for call in item.calls)
        else:
            total += _TOKENS_PER_FILE * len(item.files)
    return total


def fixed_tokens(epoch: Epoch) -> int:
    tools = (_TOKENS_PER_ITEM + tokens_in(t.description + t.parameters) for t in epoch.tools)
    return tokens_in(epoch.system) + sum(tools)
