"""Changes one event or task, and leaves all else in it as it was. Run in a child."""

import uuid
from datetime import UTC, date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from icalendar import Calendar, Event, Todo, vRecur

from agent_core.calendars.ical import DAY, event_line, instant, occurrences, task_line, zone_of
from config.errors import KeryxError

Texts = dict[str, str | None]
Edited = tuple[str | None, str]
_SERIES = ("RRULE", "RDATE", "EXDATE")


def edit_event(
    text: str | None,
    action: str,
    zone: str | None,
    texts: Texts,
    start: str = "",
    end: str = "",
    occurrence: str = "",
    repeat: str | None = None,
    zone_is_chosen: bool = False,
) -> Edited:
    local = zone_of(zone)
    if text is None and not (start and texts["SUMMARY"]):
        raise KeryxError("An event needs `title` and `start`.")
    calendar, series = _opened(text, Event())
    event = series
    if any(name in series for name in _SERIES[:2]) and occurrence != "all":
        if repeat is not None:
            raise KeryxError(
                "`repeat` belongs to the whole series.", fix='Give `occurrence` "all".'
            )
        event = _taken_out(calendar, series, occurrence, local)
    if action == "delete":
        if event is series:
            return None, event_line(event, local)
        series.add("EXDATE", event["RECURRENCE-ID"].dt)
        return _saved(calendar, series), event_line(event, local)
    if event is not series:
        calendar.add_component(event)
    _set(event, texts)
    if start or end:
        before = event.DTSTART
        _reschedule(event, start, end, local, keep_zone=not zone_is_chosen)
        if before and event is series and "RRULE" in series:
            _shift_exceptions(calendar, series, before, rule_is_new=repeat is not None)
    if repeat is not None:
        _repeat(event, repeat, local)
    return _saved(calendar, event), event_line(event, local)


def edit_task(
    text: str | None, action: str, zone: str | None, due: str | None, texts: Texts
) -> Edited:
    local = zone_of(zone)
    if text is None and not texts["SUMMARY"]:
        raise KeryxError("A task needs a `title`.")
    calendar, task = _opened(text, Todo())
    if action == "delete":
        return None, task_line(task, local)
    _set(task, texts)
    if due is not None:
        task.DUE = _moment(due, local) if due else None
        begins = task.DTSTART
        if (
            begins
            and due
            and (
                type(begins) is not type(task.DUE)
                or instant(begins, local) > instant(task.DUE, local)
            )
        ):
            task.DTSTART = task.DUE
    if action == "complete":
        if "RRULE" in task:
            raise KeryxError(
                "That would end a repeating task.", fix="Update `due` to its next date."
            )
        _set(task, {"STATUS": "COMPLETED", "PERCENT-COMPLETE": 100, "COMPLETED": datetime.now(UTC)})
    return _saved(calendar, task), task_line(task, local)


def _opened(text: str | None, new: Any) -> tuple[Any, Any]:
    if text is None:
        calendar = Calendar(VERSION="2.0", PRODID="-//Keryx//EN")
        new.add("UID", str(uuid.uuid4()))
        calendar.add_component(new)
        return calendar, new
    try:
        calendar = Calendar.from_ical(text.encode())
    except ValueError:
        raise KeryxError("That item is malformed.", fix="Use a calendar app.") from None
    if not (found := calendar.walk(new.name)):
        raise KeryxError("That id belongs to another kind of item.")
    main = [one for one in found if "RECURRENCE-ID" not in one] or found
    if len(main) > 1:
        raise KeryxError("These are parts of someone else's series.", fix="Use a calendar app.")
    return calendar, main[0]


def _saved(calendar: Any, changed: Any) -> str:
    now, sequence = datetime.now(UTC), int(changed.get("SEQUENCE", -1)) + 1
    _set(changed, {"DTSTAMP": now, "LAST-MODIFIED": now, "SEQUENCE": sequence})
    calendar.add_missing_timezones()
    return str(calendar.to_ical().decode())


def _set(component: Any, values: dict[str, Any]) -> None:
    """None leaves a property alone, and an empty text removes it."""
    for name, value in values.items():
        if value is not None:
            component.pop(name, None)
        if value not in (None, ""):
            component.add(name, value)


def _moment(text: str, zone: ZoneInfo) -> date:
    try:
        moment = date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    except ValueError:
        raise KeryxError(f"{text!r} is no time.", fix="Write it as 2026-03-01T09:00.") from None
    if not isinstance(moment, datetime):
        return moment
    local = instant(moment, zone)
    if local.astimezone(UTC).astimezone(zone).hour != local.hour:
        raise KeryxError(f"The clocks in {zone} skip {text}.", fix="Choose another time.")
    return local


def _taken_out(calendar: Any, series: Any, occurrence: str, zone: ZoneInfo) -> Any:
    """One occurrence as an event of its own, in place of any earlier change to it."""
    if not occurrence:
        raise KeryxError("This event repeats.", fix='Give `occurrence`: its date, or "all".')
    asked = _moment(occurrence, zone)
    day = instant(asked, zone).date()
    found = [
        event
        for event in occurrences(calendar, day, day, zone)
        if asked in (instant(event.start, zone), instant(event.start, zone).date())
    ]
    if len(found) != 1:
        raise KeryxError(
            f"{len(found)} occurrences start at {occurrence}.", fix="Name exactly one."
        )
    (event,) = found
    replaced = event.get("RECURRENCE-ID", event["DTSTART"]).dt
    _set(event, {**dict.fromkeys(_SERIES, ""), "RECURRENCE-ID": replaced})
    calendar.subcomponents = [
        part
        for part in calendar.subcomponents
        if "RECURRENCE-ID" not in part or part["RECURRENCE-ID"].dt != replaced
    ]
    return event


def _reschedule(event: Any, start: str, end: str, zone: ZoneInfo, *, keep_zone: bool) -> None:
    """A moved event keeps its length, and the zone by whose clocks it repeats."""
    old = event.DTSTART
    begins = _moment(start, zone) if start else old
    timed = isinstance(begins, datetime)
    if end:
        ends = _moment(end, zone)
        if isinstance(ends, datetime) != timed:
            raise KeryxError("`start` and `end` must both be dates, or both have a time.")
        ends += timedelta() if timed else DAY
    elif old and isinstance(old, datetime) == timed:
        ends = begins + event.duration
    else:
        ends = begins + (timedelta(hours=1) if timed else DAY)
    if instant(ends, zone) < instant(begins, zone) or (not timed and ends == begins):
        raise KeryxError("`end` is before `start`.")
    if timed and keep_zone and (own := getattr(old, "tzinfo", None)):
        begins, ends = (instant(moment, zone).astimezone(own) for moment in (begins, ends))
    _set(event, {"DTSTART": begins, "DTEND": ends, "DURATION": ""})


def _shift_exceptions(calendar: Any, series: Any, before: date, *, rule_is_new: bool) -> None:
    """They name occurrences by their time, so a cancelled one would else come back."""
    after = series.start
    if after.isoformat()[:10] != before.isoformat()[:10] and not rule_is_new:
        raise KeryxError(
            f"The series starts on {before:%Y-%m-%d}.",
            fix="To change its time, give `start` on that day. To change its day, add `repeat`.",
        )

    def shifted(moment: date) -> date:
        if isinstance(moment, datetime):
            moment = moment.astimezone(getattr(before, "tzinfo", None)) if moment.tzinfo else moment
            moment = moment.date()
        return datetime.combine(moment, after.timetz()) if isinstance(after, datetime) else moment

    skipped = [shifted(moment) for moment in series.exdates]
    series.pop("EXDATE", None)
    for moment in skipped:
        series.add("EXDATE", moment)
    for event in calendar.walk("VEVENT"):
        if "RECURRENCE-ID" in event:
            _set(event, {"RECURRENCE-ID": shifted(event["RECURRENCE-ID"].dt)})


def _repeat(event: Any, text: str, zone: ZoneInfo) -> None:
    event.pop("RRULE", None)
    if not text:
        return
    try:
        rule: Any = vRecur.from_ical(text.upper().removeprefix("RRULE:"))
        if rule.get("FREQ") not in (["DAILY"], ["WEEKLY"], ["MONTHLY"], ["YEARLY"]):
            raise ValueError(text)
    except ValueError:
        raise KeryxError(
            "`repeat` is no daily, weekly, monthly or yearly rule.",
            fix="Write it as FREQ=WEEKLY;BYDAY=MO;COUNT=10.",
        ) from None
    for until in rule.get("UNTIL", ())[:1]:  # The standard wants the type of the event's start.
        last = (
            until
            if isinstance(until, datetime)
            else instant(until + DAY, zone) - timedelta(seconds=1)
        )
        timed = isinstance(event.start, datetime)
        rule["UNTIL"] = [instant(last, zone).astimezone(UTC) if timed else last.date()]
    event.add("RRULE", rule)
