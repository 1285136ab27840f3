"""Turns the many ways of typing a schedule into the few that the grammar reads."""

import contextlib
import re

from config.errors import KeryxError
from gateway.features.cron.schedule import find_zone

_SMALL = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {
    **{word: n for n, word in enumerate(_SMALL.split(), 1)},
    **{word: 10 * n for n, word in enumerate(_TENS.split(), 2)},
}
_NUMBER = re.compile(
    rf"\b(?:({_TENS.replace(' ', '|')})[ -](?=(?:{'|'.join(_SMALL.split()[:9])})\b))?"
    rf"({'|'.join(_NUMBERS)})\b"
)
_UNIT = r"(?:second|minute|hour|day|week|month|year)"
_PLAIN = {  # In this order.
    r",? please\b|^please |[.!]$| o['’]?clock|(?<=day)['’](?=s)|\b(?:around|about|sharp)\b": "",
    r" ?@ ?": " at ",
    r"(?<=\d)\.(?=\d\d ?[ap]\.?m)": ":",
    r"\bat (\d\d?)[.h](\d\d)\b(?!\.)|\bat ([012]\d)([0-5]\d)\b": r"at \1\3:\2\4",
    r"(?<![a-z])([ap])\.m\b\.?|(?<=\d)([ap])\b": r"\1\2m",
    r"(?<=[a-z]{3})\.(?= )": "",
    r"\b(\d{4})/(\d\d)/(\d\d)\b": r"\1-\2-\3",
    r"\b12 (noon|midnight)": r"\1",
    r"\bhalf past (\d\d?)": r"at \1:30",
    r"\bquarter past (\d\d?)": r"at \1:15",
    r"\b(?:tmrw?|tomm?orr?ow)\b": "tomorrow",
    r"\bm-f\b": "mon-fri",
    r"\b(week|work) day": r"\1day",
    r"\b(?:business|working|office) hours\b": "on weekdays from 9am to 5pm",
    r"\b(?:each|once an?|once per)\b": "every",
    r"\btwice (?:a day|daily)(?= at [^,]+ and )": "daily",
    r"\bnightly\b": "every night",
    r"\bhourly\b": "every hour",
    r"\bfortnightly\b|\bevery fortnight\b": "every 2 weeks",
    r"\bquarterly\b|\bevery quarter$": "every 3 months",
    r"\bevery other (?=minute|hour|month)": "every 2 ",
    r"\b(?:a )?half[ -](?:an )?hour\b": "30 minutes",
    r"\b(?:a )?quarter (?:of an )?hour\b": "15 minutes",
    r"\ba couple (?:of )?": "2 ",
    rf"^(in )?an? (?={_UNIT})": r"\g<1>1 ",
    rf"(\d+) ({_UNIT})s? and a half|(\d+) and a half(?= )": r"\1\3.5\2",
    r"^(\d+ (?:day|week|month|year)s?) from today\b": r"in \1",
    r"\bevery (?=(second|minute|hour)(?! (mon|tue|wed|thu|fri|sat|sun|day|week))\b)": "every 1 ",
    r"\b(?:the )?end of(?= (?:the|every) month)": "last day of",
    r"\b(?:start|beginning) of(?= (?:the|every) month)": "1st of",
    r"\bon day (\d\d?)\b": r"on the \1th",
}
_ZONE_NAME = r"(?:[a-z]{4,}(?<!day)|us|etc)/[a-z][\w/+-]+|utc|gmt"  # But not “sat/sun”.
_ZONE = re.compile(rf",? (?:in )?\(?({_ZONE_NAME})\)?(?: time)?$", re.IGNORECASE)
# People write EST all year and mean New York's clock. CST, IST and BST each name several zones.
_REGIONS = {
    "et est edt eastern": "America/New_York",
    "ct cdt": "America/Chicago",
    "mt mdt mountain": "America/Denver",
    "pt pst pdt pacific": "America/Los_Angeles",
    "cet cest": "Europe/Paris",
    "eet eest": "Europe/Athens",
    "uk": "Europe/London",
    "jst": "Asia/Tokyo",
}
_SHORT_NAMES = {name: zone for names, zone in _REGIONS.items() for name in names.split()}


def plainly(text: str) -> str:
    text = _NUMBER.sub(lambda found: str(_NUMBERS.get(found[1], 0) + _NUMBERS[found[2]]), text)
    for pattern, plain in _PLAIN.items():
        text = " ".join(re.sub(pattern, plain, text).split())
    return text


def split_zone(text: str) -> tuple[str, str | None]:
    """The words, and the zone that they end with: “Europe/Rome”, “PST” or “New York time”."""
    if named := _ZONE.search(text):
        return text[: named.start()], named[1]
    words = re.sub(r"(?i) time$", "", text).split()
    if len(words) > 1 and (zone := _SHORT_NAMES.get(words[-1].lower().strip("()"))):
        return " ".join(words[:-1]), zone
    for length in (3, 2, 1):
        rest, place = " ".join(words[:-length]), " ".join(words[-length:])
        if rest and (rest.endswith(" in") or text.lower().endswith(" time")):
            with contextlib.suppress(KeryxError):
                return rest.removesuffix(" in"), find_zone(place)
    return text, None
