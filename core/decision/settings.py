"""The settings that say what is worth a team's attention, and who chooses the action."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from core.model.base import AnyCase, SettingsGroup


class DecisionSettings(SettingsGroup):
    threshold: float = Field(default=100, ge=0)
    """Dollars a week, summed over a proposal, under which it gets no card and no pull request."""
    pilot_teams: tuple[AnyCase, ...] = ()
    """If set, only these teams get cards and direct messages, and nothing is proposed that reaches another."""
    decider: Annotated[Literal["rules", "claude"], BeforeValidator(lambda text: str(text).strip().lower())] = "rules"
    """Who chooses among the allowed actions: `rules`, or [`claude`](claude.md)."""
    claude_model: str = Field(default="claude-sonnet-5-6", min_length=1)
    """The model that is asked."""
    claude_max_calls: int = Field(default=20, ge=0)
    """The most questions in one scan. The rules decide the rest."""

    def is_in_pilot(self, *teams: str | None) -> bool:
        """Whether all of some teams take part. With no pilot, every team does."""
        return not self.pilot_teams or {(team or "").lower() for team in teams} <= set(self.pilot_teams)
