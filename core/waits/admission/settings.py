"""The settings that say what the webhook may deny, and how often it reads the cluster."""

from pydantic import Field

from core.model.base import SettingsGroup


class AdmissionSettings(SettingsGroup):
    enforce: bool = False
    """Whether `webhook` denies low-priority work in a crowded pool. Otherwise it only warns."""
    enforce_above_load: float = Field(default=0.85, ge=0, lt=1)
    """A pool is crowded when more than this share of its GPUs is requested."""
    enforce_up_to_priority: int = 0
    """The highest priority that counts as low. The default is 0, which is what a pod with no class has."""
    fixed_pools: tuple[str, ...] = ()
    """Pools in a cloud that no autoscaler grows. Nothing is denied in a cloud's other pools."""
    webhook_refresh_seconds: int = Field(default=30, ge=1, le=600)
    """How long `webhook` rests between two readings of the cluster."""
