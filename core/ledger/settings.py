"""The settings that keep one cluster's records apart from another's, and say how long they are kept."""

from pydantic import Field

from core.model.base import SettingsGroup


class LedgerSettings(SettingsGroup):
    cluster: str = Field(default="default", pattern=r"^[\w.-]+$", max_length=100)
    """This cluster's name, in Redis keys and proposal ids. Changing it starts with no decisions."""
    history_days: int = Field(default=400, ge=1, le=36_500)
    """How long the audit trail and the daily totals are kept."""
