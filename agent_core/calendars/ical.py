"""iCalendar as lines for the model, in the person's time zone. Run in a child."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import recurring_ical_events
import tzlocal
from icalendar import Calendar

from config.errors import KeryxError

LINES = 300
DAY = timedelta(days=1)
_NOTE_CHARACTERS = 200
_SEARCHED, _PEOPLE = ("SUMMARY", "LOCATION", "DESCRIPTION"), ("ATTENDEE", "ORGANIZER")
_NEVER_SHOWN = ("CREATED", "DTSTAMP", "LAST-MODIFIED")
_TRAILING_SPACE = re.compile(r"(?<![ \t])[ \t]++(?!\r?\n[ \t])(?=\r?$)", re.MULTILINE)
# The libraries check few properties, and trip over the others in their own ways.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError)


def zone_of(name: str | None) -> ZoneInfo:
    try:
        return ZoneInfo(name) if name else tzlocal.get_localzone()
    except (LookupError, ValueError, OSError):
        raise KeryxError(f"{name!r} is no time zone.", fix="Give one like Europe/Athens.") from None


def instant(moment: date, zone: ZoneInfo) -> datetime:
    """A date, or a time with no zone, is the reader's own."""
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def shown(moment: date, zone: ZoneInfo) -> str:
    form = "%a %Y-%m-%d %H:%M" if isinstance(moment, datetime) else "%a %Y-%m-%d"
    return instant(moment, zone).strftime(form)


def occurrences(calendar: Any, first: date, last: date, zone: ZoneInfo) -> Any:
    events = recurring_ical_events.of(calendar, keep_recurrence_attributes=True)
    return events.between(instant(first, zone), instant(last + DAY, zone))


def agenda(items: list[dict[str, str]], first: str, last: str, query: str, zone: str | None) -> str:
    local, faults = zone_of(zone), set[str]()
    since, until = date.fromisoformat(first), date.fromisoformat(last)
    room, found = _NOTE_CHARACTERS * (20 if query else 1), []
    for item, calendar in _calendars(items, faults):
        for series in _each_series(calendar):
            try:
                found += [
                    (instant(e.start, local), f"{event_line(e, local, room)} | {_where(item)}")
                    for e in occurrences(series, since, until, local)
                    if _status(e) != "CANCELLED" and _matches(e, query)
                ]
            except _MALFORMED:
                faults.add(item["source"])
    heading = f"{shown(since, local)} to {shown(until, local)}, in {local}:"
    return _listed(heading, found, faults)


def _each_series(calendar: Any) -> Iterable[Any]:
    """A calendar for each, so that a malformed event hides no other."""
    calendars = defaultdict[str, Any](lambda: Calendar(calendar))
    for event in calendar.walk("VEVENT"):
        calendars[str(event.get("UID", id(event)))].add_component(event)
    return calendars.values()


def _matches(event: Any, query: str) -> bool:
    if not query:
        return True
    people = (one for name in _PEOPLE for one in _values(event, name))
    words = [*(str(one) for name in _SEARCHED for one in _values(event, name)), *event.categories]
    words += (f"{one} {one.params.get('CN', '')}" for one in people)
    text = " ".join(words).casefold()
    return all(word in text for word in query.casefold().split())


def _status(component: Any) -> str:
    return _text(component, "STATUS").upper()


def open_tasks(items: list[dict[str, str]], zone: str | None) -> str:
    local, faults = zone_of(zone), set[str]()
    found = [
        (instant(task.DUE or date(9000, 1, 1), local), f"{task_line(task, local)} | {_where(item)}")
        for item, calendar in _calendars(items, faults)
        for task in calendar.walk("VTODO")
        if _status(task) not in ("COMPLETED", "CANCELLED") and "COMPLETED" not in task
    ]
    return _listed("Open tasks:", found, faults)


def event_line(event: Any, zone: ZoneInfo, room: int = _NOTE_CHARACTERS) -> str:
    start, end = event.start, event.end
    if not isinstance(start, datetime):
        until = f" to {shown(end - DAY, zone)}" if end - start > DAY else ""
        when = f"{shown(start, zone)}{until}, all day"
    elif instant(start, zone).date() == instant(end, zone).date():
        when = f"{shown(start, zone)}-{instant(end, zone):%H:%M}"
    else:
        when = f"{shown(start, zone)} to {shown(end, zone)}"
    guests = [str(guest).lower().removeprefix("mailto:") for guest in event.attendees]
    fields = (
        _text(event, "SUMMARY") or "(no title)",
        _text(event, "LOCATION"),
        f"with {', '.join(guests[:10])}" if guests else "",
        "free" if event.get("TRANSP") == "TRANSPARENT" else "",
        _repeats(event),
        _text(event, "DESCRIPTION", room),
    )
    return " | ".join(filter(None, (when, *fields)))


def task_line(task: Any, zone: ZoneInfo) -> str:
    due = f"due {shown(task.DUE, zone)}" if task.DUE else ""
    fields = (_text(task, "SUMMARY"), due, _repeats(task), _text(task, "DESCRIPTION"))
    return " | ".join(filter(None, fields))


def _repeats(component: Any) -> str:
    return "".join(f"repeats {rule.to_ical().decode()}" for rule in component.rrules[:1])


def _text(component: Any, name: str, room: int = _NOTE_CHARACTERS) -> str:
    text = " ".join(word for value in _values(component, name) for word in str(value).split())
    return f"{text[:room]}…" if len(text) > room else text


def _values(component: Any, name: str) -> list[Any]:
    found = component.get(name, [])
    return found if isinstance(found, list) else [found]


def _where(item: dict[str, str]) -> str:
    return f"{item['source']}, id {item['id']}" if item["id"] else f"{item['source']}, read-only"


def _calendars(
    items: list[dict[str, str]], faults: set[str]
) -> Iterator[tuple[dict[str, str], Any]]:
    for item in items:
        text = _TRAILING_SPACE.sub("", item["text"].lstrip("\ufeff \r\n"))
        try:
            # As bytes: icalendar would take a single line of text for a path.
            calendars = Calendar.from_ical(text.encode(), multiple=True)
        except _MALFORMED:
            calendars = []
        broken = {name for one in calendars for part in one.walk() for name, _ in part.errors}
        if not calendars or broken.difference(_NEVER_SHOWN):
            faults.add(item["source"])
        for event in (event for one in calendars for event in one.walk("VEVENT")):
            _flag_unknown_zone(event)
        yield from ((item, calendar) for calendar in calendars)


def _flag_unknown_zone(event: Any) -> None:
    """Its time would else pass for the reader's own."""
    zone = getattr(event.get("DTSTART"), "params", {}).get("TZID")
    if zone and not getattr(getattr(event["DTSTART"], "dt", None), "tzinfo", True):
        event["SUMMARY"] = f"(time as given, in the unknown zone {zone}) {event.get('SUMMARY', '')}"


def _listed(heading: str, found: list[tuple[datetime, str]], faults: set[str]) -> str:
    lines = [heading, *(f"- {line}" for _, line in sorted(found)[:LINES])]
    if not found:
        lines.append("None.")
    if len(found) > LINES:
        lines.append(f"[{len(found) - LINES:,} more are left out.]")
    lines += [f"[{source} holds malformed data, so some may be missing.]" for source in faults]
    return "\n".join(lines)
