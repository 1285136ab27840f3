"""What is to be forgotten, and how it is taken out of any text."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

FORGOTTEN = "[forgotten]"
_REACH = 300
"""How far a sentence is taken to run on either side of a match."""
_RARE_BYTES = 6
_BESIDE = 12
_LEGIBLE = re.compile(rf"[\t\n -~]{{{_BESIDE}}}")
_SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[\n。！？]")
_PROSE = frozenset(
    ("text", "quoted", "reasoning", "system", "preview", "detail", "label", "markdown", "plan")
)
_LABELS = ("rules", "grants", "refs")
"""Lists whose items can quote a command, a path or a choice."""
_OUR_OWN = re.compile(r"(?:note|entry|revision|document):\d+|[\w-]+")


class Forgetting:
    """Case and spacing do not matter. The whole sentence goes, or it would give the words away."""

    def __init__(self, scope: str, typed: str | None, quotations: Iterable[str] = ()) -> None:
        """`typed` matches anywhere, and `quotations` as whole words."""
        self.scope, self.typed, self.quotations = scope, typed, frozenset(quotations)
        self.everything = False
        """The scope's person is being erased, so all text matches."""
        phrases = dict.fromkeys(sorted(self.quotations), True) | ({typed: False} if typed else {})
        spellings = {
            unicodedata.normalize(form, phrase): whole
            for phrase, whole in phrases.items()
            for form in ("NFC", "NFD")
        }
        self._pattern = _any_of(_phrase(*spelling) for spelling in spellings.items())
        words = (max(re.findall(r"\w+", text), key=len, default="") for text in spellings)
        self._hint = _any_of([*map(re.escape, words), r"\\\\u"])

    @classmethod
    def of_everything(cls, scope: str) -> "Forgetting":
        forgetting = cls(scope, None)
        forgetting.everything = True
        forgetting._pattern = forgetting._hint = re.compile(r".+", re.DOTALL)
        return forgetting

    def matches(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def matches_file(self, text: str) -> bool:
        """The bytes of a photo spell most short words by chance, so there one needs other text."""
        if "\0" not in text:
            return self.matches(text)
        return any(not _may_be_chance(found) for found in self._pattern.finditer(text))

    def matches_whole(self, text: str) -> bool:
        return self._pattern.fullmatch(text) is not None

    def may_match(self, body: str) -> bool:
        """A quick test of JSON, whose escapes would defeat `matches`."""
        return self._hint.search(body) is not None

    def redact(self, text: str) -> str:
        kept, position = [], 0
        for start, end in self.sentences(text):
            kept += [text[position:start], FORGOTTEN]
            position = end
        return "".join([*kept, text[position:]])

    def first_sentence(self, text: str) -> str:
        """The first that would go, to show before asking."""
        return next((text[start:end] for start, end in self.sentences(text)), text)

    def redact_json(self, body: str) -> str:
        """Redact every string in a JSON text, or the text itself if it is not JSON."""
        try:
            value = json.loads(body, strict=False)
            redacted = self._redact_all(value)
        except (ValueError, RecursionError):
            return self.redact(body)
        return body if redacted == value else json.dumps(redacted)

    def redact_prose(self, value: Any) -> Any:
        """Redact what was said in a stored value, leaving the fields that give it its shape."""
        if isinstance(value, list):
            return list(map(self.redact_prose, value))
        if not isinstance(value, dict):
            return value
        redacted: dict[str, Any] = {}
        for key, inner in value.items():
            if key in _LABELS:  # Dropped, since a redacted rule would be another rule.
                redacted[key] = [i for i in inner if _OUR_OWN.fullmatch(i) or not self.matches(i)]
            elif not isinstance(inner, str):
                redacted[key] = self.redact_prose(inner)
            elif key == "arguments":
                redacted[key] = self.redact_json(inner)
            else:
                prose = key in _PROSE or (key == "name" and "media_type" in value)
                redacted[key] = self.redact(inner) if prose else inner
        return redacted

    def sentences(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and end of each that goes."""
        end = 0
        while found := self._pattern.search(text, end):
            floor = max(end, found.start() - _REACH)
            stops = _SENTENCE_END.finditer(text, floor, found.start() + 1)
            start = max((s.end() for s in stops if s.end() <= found.start()), default=floor)
            start += text[start : found.start()].startswith(" ")
            end = found.end() + _REACH
            if stop := _SENTENCE_END.search(text, found.end() - 1, end):
                end = max(found.end(), stop.end() - (stop[0] == "\n"))
            # Stopping inside the next match would leave half of it behind.
            while (
                following := self._pattern.search(text, found.end())
            ) and following.start() < end:
                found, end = following, max(end, following.end())
            yield start, end

    def _redact_all(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.redact(key): self._redact_all(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self._redact_all, value))
        if isinstance(value, str):
            return self.redact(value)
        return FORGOTTEN if self.matches(str(value)) else value


def _may_be_chance(found: re.Match[str]) -> bool:
    word, text = found[0], found.string
    # Latin letters may have been one byte each, and others were UTF-8.
    if (len(word) if max(word) <= "ÿ" else len(word.encode(errors="replace"))) >= _RARE_BYTES:
        return False
    before = text[max(0, found.start() - _BESIDE) : found.start()]
    after = text[found.end() : found.end() + _BESIDE]
    return not any(map(_LEGIBLE.fullmatch, (before, after)))


def _phrase(text: str, whole: bool) -> str:
    words = r"\s+".join(map(re.escape, text.split()))
    return f"(?<![a-z0-9]){words}(?![a-z0-9])" if whole else words


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)
