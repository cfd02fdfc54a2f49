"""When people want to hear from the bot."""

import re
from datetime import datetime, time
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
HOURS = re.compile(r"(?:([a-z]{3})-([a-z]{3}) +)?(\d\d?):(\d\d)-(\d\d?):(\d\d)")


def last_time(cron: str, zone: ZoneInfo, now: datetime) -> datetime:
    """The latest time that it names, which may be this very second."""
    return next(CronSim(cron, now.astimezone(zone).replace(microsecond=1), reverse=True))


def _cron(text: str) -> str:
    try:
        last_time(text, ZoneInfo("UTC"), datetime.fromisoformat("2026-01-01T00:00Z"))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f'{error or "it never comes"}; give cron\'s five fields, such as "0 9 * * Mon-Fri"') from None
    return " ".join(text.split())


class WorkingHours(NamedTuple):
    weekdays: frozenset[int]
    start: time
    end: time

    def include(self, local: datetime) -> bool:
        return local.weekday() in self.weekdays and self.start <= local.time() < self.end


def _working_hours(text: object) -> WorkingHours:
    if match := HOURS.fullmatch(re.sub(" *[-\u2013] *", "-", " ".join(str(text).lower().split()))):
        first, last, clock = match[1] or "mon", match[2] or "sun", list(map(int, match.groups()[2:]))
        start, end = time(clock[0], clock[1]), time(clock[2], clock[3])
        if (
            first in DAYS and last in DAYS and (end.hour - 1, end.minute) >= (start.hour, start.minute)
        ):  # scans are hourly
            span = range((DAYS.index(last) - DAYS.index(first)) % 7 + 1)
            return WorkingHours(frozenset((DAYS.index(first) + n) % 7 for n in span), start, end)
    raise ValueError('give days, and an hour or more within one day, such as "Mon-Fri 09:00-17:00"')


Cron = Annotated[str, AfterValidator(_cron)]
Hours = Annotated[WorkingHours, BeforeValidator(_working_hours)]
