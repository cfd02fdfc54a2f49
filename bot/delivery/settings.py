"""Where messages go."""

from core.model.base import SettingsGroup


class DeliverySettings(SettingsGroup):
    channel: str | None = None
    """The platform team's Slack channel, by name or id. It gets every card that has no other."""
    email_domain: str | None = None
    """Makes a notebook's user name an email address, if it is not one, to find its owner in Slack."""
    user_emails: dict[str, str] = {}
    """Email address by notebook user, for those whom neither way finds."""
