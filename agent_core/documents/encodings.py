"""Text in whatever encoding it was saved in."""

import re

from config.text import decode_text, encoding_of

_OTHERS = [
    *("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "koi8_r"),
    *("cp932", "euc_jp", "gb18030", "cp949", "cp950", "mac_roman", "utf_16_le", "utf_16_be"),
]
# Read as Windows-1252, other scripts come out as runs of accents, or as signs inside words.
_NOT_WESTERN = re.compile(
    r"(?:\0.){3}|[^\0-\x7f\xa0\x85\x91-\x97]{4}|[a-z][\xa3\xa5\xb3\xb9\xbe\xbf][a-z]"
    r"|[\x81\x8d\x8f\x90\x9d]"
)
# Turkish has these bytes as ı, ğ and ş. Icelandic has them too, but among acute accents.
_TURKISH = re.compile(rb"(?s)(?!.*[\xe0\xe1\xed\xf3\xfa]).*[\xf0\xfd\xfe]")
_SAMPLE = 200_000


def needs_detection(data: bytes) -> bool:
    """Whether `decode_text` would be likely to garble it."""
    sample, encoding = data[:_SAMPLE], encoding_of(data)
    if encoding == "utf-8":
        return sample.count(0) * 4 > len(sample)
    return encoding == "cp1252" and bool(_is_other(sample) or _TURKISH.match(sample))


def _is_other(data: bytes) -> bool:
    return bool(_NOT_WESTERN.search(data[:_SAMPLE].decode("latin-1")))


def likely_encoding(data: bytes) -> str:
    if needs_detection(data):
        from charset_normalizer import from_bytes  # noqa: PLC0415  Most files never need it.

        likely = [*_OTHERS, "cp1252"] if _is_other(data) or 0 in data else ["cp1254"]
        if (best := from_bytes(data, cp_isolation=likely).best()) is not None:
            return best.encoding
    return encoding_of(data)


def decode(data: bytes) -> tuple[str, list[str]]:
    """The text, and a note if its encoding is a guess."""
    encoding = likely_encoding(data)
    guess = f"It is not UTF-8, and was read as {encoding}. If letters look wrong, save it as UTF-8."
    return decode_text(data, encoding), [] if encoding.startswith("utf") else [guess]
