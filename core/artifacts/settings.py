"""The setting that says where to look for what cannot be found, or told apart, without help."""

from typing import Annotated

from pydantic import Field

from core.actions.targets.charts import ChartKeys
from core.model.base import SettingsGroup


class ArtifactSettings(SettingsGroup):
    sources: dict[str, Annotated[str, Field(min_length=1)]] = {}
    """A file or folder, as `PATH` or `OWNER/NAME:PATH`, by [what it defines](remediations.md#hints)."""
    charts: dict[str, ChartKeys] = {}
    """By a Helm chart's name, [where its values hold](remediations.md#other-kinds-and-charts) replicas and GPUs."""
