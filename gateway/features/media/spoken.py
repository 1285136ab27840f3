"""What of an answer is worth saying aloud."""

import re

from connectors.markdown import parse_markdown

SPOKEN_CHARACTERS = 4000
_CODE = re.compile(r"^ *(```|~~~).*?(^ *\1|\Z)", re.M | re.S)
_UNSPEAKABLE = re.compile(r"https?://\S+|[\u2190-\u2bff\ufe0f\u200d\U0001f000-\U0001faff•|]|-{3,}")
_UP_TO_A_PAUSE = re.compile(r".{2000,}(?:[.!?]\s|[。！？\n])", re.S)


def spoken(markdown: str) -> str:
    """Without marks, code, addresses or emoji, and ending with a sentence if it is too long."""
    text = parse_markdown(_CODE.sub("", markdown[: SPOKEN_CHARACTERS * 4])).text
    lines = (" ".join(line.split()) for line in _UNSPEAKABLE.sub(" ", text).splitlines())
    text = "\n".join(line for line in lines if re.search(r"\w", line))
    if len(text) > SPOKEN_CHARACTERS and (whole := _UP_TO_A_PAUSE.match(text[:SPOKEN_CHARACTERS])):
        return whole[0].strip()
    return text[:SPOKEN_CHARACTERS]
