"""The settings that say what counts as a wait, how well it must be forecast, and what a queue is sized for."""

from pydantic import Field

from core.model.base import DAY, SettingsGroup


class WaitSettings(SettingsGroup):
    wait_forecast: bool = True
    """Whether `serve` records jobs and forecasts their waits, where the extra `waits` is installed."""
    wait_threshold_seconds: int = Field(default=120, ge=1, le=7 * DAY)
    """A job that takes longer than this to be scheduled has waited."""
    wait_ece_budget: float = Field(default=0.05, gt=0, le=1)
    """The recent expected calibration error above which the forecast is recalibrated."""
    wait_history_jobs: int = Field(default=20_000, ge=1_000, le=100_000)
    """How many of the latest jobs are kept to learn from."""
    wait_target: float = Field(default=0.1, gt=0, lt=1)
    """The chance of waiting that `queue` finds the number of GPUs for."""
