"""Read a moment as a person writes it, in their own time zone."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from harn.core.errors import UsageError
from harn.core.text import one_line

_FIX = "Write a date (2027-01-02), a time (2027-01-02 14:30), today, yesterday, or an age (30m, 2h, 7d, 4w)."
_LONGEST = 80
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+)(?: ago)?")
_DAYS_BACK = {"today": 0, "yesterday": 1}
_SECONDS = {
    name: seconds
    for names, seconds in (
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86_400),
        ("w wk week weeks", 7 * 86_400),
    )
    for name in names.split()
}


def parse_when(text: str, now: int, *, end: bool = False) -> int:
    """Milliseconds since the epoch. A whole day stands for its start, or with `end` for the next day's."""
    words = " ".join(text.lstrip("\ufeff").lower().split())
    if words == "now":
        return now
    with suppress(ValueError, ArithmeticError, OSError):
        if not 0 < len(words) <= _LONGEST:
            raise ValueError
        if (age := _AGE.fullmatch(words)) and age[2] in _SECONDS:
            return max(now - round(float(age[1]) * _SECONDS[age[2]] * 1000), 0)
        moment = _calendar(words, local(now).date())
        return round(moment.timestamp() * 1000) if isinstance(moment, datetime) else midnight(moment, end)
    raise UsageError(f"Cannot read {one_line(text, 40)!r} as a time", _FIX)


def local(milliseconds: int) -> datetime:
    """What the user's clock showed."""
    return datetime.fromtimestamp(milliseconds / 1000)  # noqa: DTZ006


def midnight(day: date, after: bool = False) -> int:
    """The start of the user's day, or of the one after it. A day is not always 24 hours long."""
    return round(datetime.combine(day + timedelta(days=after), time()).timestamp() * 1000)


def _calendar(words: str, today: date) -> date:
    if words in _DAYS_BACK:
        return today - timedelta(days=_DAYS_BACK[words])
    for kind in (date, datetime):
        with suppress(ValueError):
            return kind.fromisoformat(words.upper())
    return _spelled_out(words, today)


def _spelled_out(words: str, today: date) -> date:
    from dateutil.parser import parse

    # dateutil would take a bare number for a day of this month, and UTC+2 for two hours behind.
    if re.fullmatch(r"[-+]?\d*\.?\d+|.*(utc|gmt) ?[-+].*", words):
        raise ValueError

    def read(day: int, hour: int = 0, dayfirst: bool = False) -> datetime:
        default = datetime.combine(today.replace(day=day), time(hour))
        return parse(words.upper(), default=default, dayfirst=dayfirst, tzinfos=_zone)

    # What the text leaves out shows as a difference between two defaults.
    moment, other = read(1), read(9, 1)
    if moment.day != other.day:
        if not re.fullmatch(r"[\d:]+ ?([ap]m)?", words):
            raise ValueError
        return read(today.day)
    if re.match(r"\d\d?[-/.]\d\d?\b", words) and read(1, dayfirst=True) != moment:
        raise UsageError(f"In {one_line(words)!r} the day and the month could be either way round", _FIX)
    return moment if moment.hour == other.hour else moment.date()


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError  # An abbreviation such as CST names several zones.
    return offset
