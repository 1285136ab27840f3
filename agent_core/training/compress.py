"""Fits a trajectory to a token budget, by putting a summary in the place of its middle."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agent_core.training.formats import Json, dumps
from config.errors import KeryxError

TURN_TOKENS = 4
"""About what a chat template puts around each turn."""
_ATTEMPTS = 2

Count = Callable[[str], int]
Summarise = Callable[[str, int], Awaitable[str]]
"""Given a transcript and a number of tokens."""


class DoesNotFit(KeryxError):
    pass


@dataclass(frozen=True)
class Layout:
    turns: str
    role: str
    text: str
    user: str
    assistant: str

    @classmethod
    def of(cls, row: object) -> "Layout":
        for layout in _LAYOUTS:
            turns = row.get(layout.turns) if isinstance(row, dict) else None
            if isinstance(turns, list) and turns and all(map(layout._is_turn, turns)):
                return layout
        raise DoesNotFit(
            "It is not a trajectory.", fix="Give ShareGPT `conversations` or OpenAI `messages`."
        )

    def _is_turn(self, turn: object) -> bool:
        if not isinstance(turn, dict):
            return False
        texts = (
            turn.get(self.role),
            turn.get(self.text) or "",
            turn.get("reasoning_content") or "",
        )
        return all(isinstance(text, str) for text in texts)

    def words(self, turn: Json) -> str:
        calls = dumps(turn["tool_calls"]) if turn.get("tool_calls") else ""
        return "\n".join(filter(None, (turn.get("reasoning_content"), turn.get(self.text), calls)))


_LAYOUTS = (
    Layout("conversations", "from", "value", "human", "gpt"),
    Layout("messages", "role", "content", "user", "assistant"),
)


@dataclass(frozen=True)
class Compressed:
    row: Json
    before: int
    after: int


@dataclass(frozen=True)
class Compressor:
    budget: int
    summary_tokens: int
    count: Count
    summarise: Summarise

    async def fit(self, row: Json) -> Compressed:
        """Raises `DoesNotFit` if its first and last turns alone leave no room."""
        layout = Layout.of(row)
        turns: list[Json] = row[layout.turns]
        sizes = [self._size(layout, turn) for turn in turns]
        total = sum(sizes) + (self.count(dumps(row["tools"])) if row.get("tools") else 0)
        if total <= self.budget:
            return Compressed(row, total, total)
        start, end = self._middle(layout, turns, sizes, total)
        kept = total - sum(sizes[start:end])
        transcript = "\n\n".join(f"{t[layout.role]}: {layout.words(t)}" for t in turns[start:end])
        for attempt in range(_ATTEMPTS):
            text = await self.summarise(transcript, self.summary_tokens // 2**attempt)
            if not text.strip():
                raise DoesNotFit("The model gave an empty summary.", fix="Set `models.summary`.")
            summary = {layout.role: layout.user, layout.text: f"<summary>\n{text}\n</summary>"}
            if (after := kept + self._size(layout, summary)) <= self.budget:
                fitted = [*turns[:start], summary, *turns[end:]]
                return Compressed(row | {layout.turns: fitted}, total, after)
        raise DoesNotFit(f"With a summary it still takes {after:,} tokens.")

    def _middle(
        self, layout: Layout, turns: list[Json], sizes: list[int], total: int
    ) -> tuple[int, int]:
        """The least that must go. It starts after the first answer's results, and ends before an
        answer, so no call loses its result and the summary stands where a user's turn could."""
        answers = [n for n, turn in enumerate(turns) if turn[layout.role] == layout.assistant]
        start = answers[0] + 1 if answers else len(turns)
        while start < len(turns) and turns[start][layout.role] == "tool":
            start += 1
        least = total
        for end in answers[1:]:
            least = total - sum(sizes[start:end])
            if least + self.summary_tokens <= self.budget:
                return start, end
        raise DoesNotFit(
            f"Its first and last turns take {least:,} tokens, and a summary "
            f"{self.summary_tokens:,} more."
        )

    def _size(self, layout: Layout, turn: Json) -> int:
        return self.count(layout.words(turn)) + TURN_TOKENS
