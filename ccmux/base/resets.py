"""Turns an agent's words for when a usage limit ends, such as `3pm (Europe/Paris)` or `2h 5m`, into Unix time.

It reads neither the clock nor this machine's zone. Both are given, so a replay gets the same time anywhere.
"""

import contextlib
import re
from datetime import datetime, timedelta, tzinfo
from itertools import product
from zoneinfo import ZoneInfo

_MAX_TEXT_CHARS = 120
_JUST_PAST_S = 600
"""A time with no date that passed this lately is today's, and not tomorrow's."""
_UNIT_S = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d{1,7}(?:\.\d+)?) ?(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"
_ZONE = re.compile(r" ?\(([^()]*)\)$| (UTC|GMT)$")
_DATES = ("", "%b %d ", "%B %d ", "%d %b ", "%d %B ")
_TIMES = ("%I%p", "%I:%M%p", "%I:%M:%S%p", "%H:%M", "%H:%M:%S")


def reset_time(text: str, now: float, agent_zone: str | None) -> float | None:
    """None if the words are not understood. `agent_zone`, a name or an offset, is for a time that names none."""
    text = " ".join(text[:_MAX_TEXT_CHARS].split()).rstrip(".")
    if re.fullmatch(rf"(?:{_AMOUNT},? ?(?:and )?)+", text.lower()):
        return now + sum(float(count) * _UNIT_S[unit[0]] for count, unit in re.findall(_AMOUNT, text.lower()))
    if re.fullmatch(r"[0-9]{10}", text):
        return float(text)
    if named := _ZONE.search(text):
        # A wrapped row may have split the name.
        text, agent_zone = text[: named.start()], (named[1] or named[2]).replace(" ", "")
    with contextlib.suppress(LookupError, ValueError, OSError, OverflowError):
        zone = _zone(agent_zone) if agent_zone else None
        if re.match(r"\d{4}-\d\d-\d\d.\d", text):
            exact = datetime.fromisoformat(text)
            zone = exact.tzinfo or zone
            return exact.replace(tzinfo=zone).timestamp() if zone else None
        return _on_the_calendar(text, now, zone) if zone else None
    return None


def _zone(name: str) -> tzinfo | None:
    return datetime.strptime(name, "%z").tzinfo if name.startswith(("+", "-")) else ZoneInfo(name)


def _on_the_calendar(text: str, now: float, zone: tzinfo) -> float | None:
    year = re.search(r"\b\d{4}\b", text)
    words = re.sub(r"\b\d{4}\b|,|\bat\b|(?<=\d)(?:st|nd|rd|th)\b| (?=[ap]m\b)", "", text.lower()).split()
    today = datetime.fromtimestamp(now, zone)
    for date, time in product(_DATES, _TIMES):
        try:
            # 2000 is a leap year, so it has every date.
            read = datetime.strptime(f"2000 {' '.join(words)}", f"%Y {date}{time}")
        except ValueError:
            continue
        if not date:
            days = (today.date() + timedelta(days) for days in (-1, 0, 1))
            times = (datetime.combine(day, read.time(), zone).timestamp() for day in days)
            return next(at for at in times if at > now - _JUST_PAST_S)
        next_year = (read.month - today.month) < -6
        return read.replace(year=int(year[0]) if year else today.year + next_year, tzinfo=zone).timestamp()
    return None
