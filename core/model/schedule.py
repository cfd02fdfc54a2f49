"""Settings that say when the bot may speak: cron schedules and working hours."""

import re
from datetime import datetime, time
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
HOURS = re.compile(r"(?:([a-z]{3})-([a-z]{3}) +)?(\d\d?):(\d\d)-(\d\d?):(\d\d)")


def last_time(cron: str, zone: ZoneInfo, now: datetime) -> datetime:
    """Returns the latest time that a cron schedule names. That may be this very second."""
    just_after = now.astimezone(zone).replace(microsecond=1)
    return next(CronSim(cron, just_after, reverse=True))


def _cron(text: str) -> str:
    """Checks a cron schedule, and returns it with single spaces."""
    try:
        last_time(text, ZoneInfo("UTC"), datetime.fromisoformat("2026-01-01T00:00Z"))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f'{error or "it never comes"}; give cron\'s five fields, such as "0 9 * * Mon-Fri"') from None
    return " ".join(text.split())


class WorkingHours(NamedTuple):
    """The same stretch of the day on some days of the week. Monday is 0."""

    weekdays: frozenset[int]
    start: time
    end: time

    def include(self, local: datetime) -> bool:
        """Whether a local time is within the working hours."""
        return local.weekday() in self.weekdays and self.start <= local.time() < self.end


def _working_hours(value: object) -> WorkingHours:
    """Parses text such as "Mon-Fri 09:00-17:00". With no days, it means every day."""
    invalid = ValueError('give days, and an hour or more within one day, such as "Mon-Fri 09:00-17:00"')
    text = " ".join(str(value).lower().split())
    match = HOURS.fullmatch(re.sub(" *[-\u2013] *", "-", text))
    if not match:
        raise invalid

    first_day = match[1] or "mon"
    last_day = match[2] or "sun"
    start = time(int(match[3]), int(match[4]))
    end = time(int(match[5]), int(match[6]))
    # Scans are hourly, so a shorter stretch might have none in it.
    lasts_an_hour = (end.hour - 1, end.minute) >= (start.hour, start.minute)
    if first_day not in DAYS or last_day not in DAYS or not lasts_an_hour:
        raise invalid

    day_count = (DAYS.index(last_day) - DAYS.index(first_day)) % 7 + 1
    weekdays = frozenset((DAYS.index(first_day) + n) % 7 for n in range(day_count))
    return WorkingHours(weekdays, start, end)


Cron = Annotated[str, AfterValidator(_cron)]
Hours = Annotated[WorkingHours, BeforeValidator(_working_hours)]
