"""Where messages go, and when."""

from datetime import datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field, HttpUrl

from core.model.manual import ManualSettings
from core.model.schedule import Cron, Hours, last_time


class DeliverySettings(ManualSettings):
    channel: str | None = None
    """The platform team's Slack channel, by name or id. It gets every card that has no other."""
    security_channel: str | None = None
    """The Slack channel that is told of [abuse](fleet.md#abuse-and-health). Unset, none is posted."""
    shadow: bool = False
    """Sends cards and direct messages to the platform channel, saying where they would have gone."""
    schedule: Cron | None = None
    """When new cards and reminders are posted, as cron. Unset, they are posted at once."""
    digest_schedule: Cron = "0 9 * * Mon"
    """When the digest is posted, as cron."""
    timezone: ZoneInfo = ZoneInfo("UTC")
    """The schedules' time zone, such as `Europe/Berlin`."""
    cards_per_channel: int = Field(default=10, ge=1)
    """The most new cards that a channel gets each time on the schedule, or with none, in 24 hours."""
    remind_after_days: int = Field(default=3, ge=0, le=365)
    """When an undecided card gets its one reminder. With 0, never."""
    working_hours: Hours | None = None
    """When direct messages are sent, in each owner's own time zone, such as `Mon-Fri 09:00-17:00`."""
    notebook_urls: dict[str, Annotated[HttpUrl, Field(max_length=2000)]] = {}
    """The address of JupyterHub or Kubeflow, by namespace or `*`, for the button that leads to stopping a notebook."""
    email_domain: str | None = None
    """Makes a notebook's user name an email address, if it is not one, to find its owner in Slack."""
    user_emails: dict[str, str] = {}
    """Email address by notebook user. Wins over `email_domain`."""

    def posting_time(self, now: datetime) -> datetime:
        """Returns the latest time on the schedule, or now if there is none. What was due by then may be posted."""
        return last_time(self.schedule, self.timezone, now) if self.schedule else now

    def cap_counts_from(self, now: datetime) -> datetime:
        """Returns the time from which a channel's new cards count towards `cards_per_channel`."""
        return self.posting_time(now) if self.schedule else now - timedelta(days=1)

    def email_of(self, user: str) -> str | None:
        """Returns a notebook user's email address.

        A Slack handle is never matched, since a namesake would get their message.
        """
        if user in self.user_emails:
            return self.user_emails[user]
        if "@" in user:
            return user
        return self.email_domain and f"{user}@{self.email_domain.removeprefix('@')}"
