"""Writes the tables of settings.md from the settings' own types. Run as `python docs/settings.py`."""

import re
from pathlib import Path
from typing import cast

from core.model.base import SettingsGroup
from core.model.markdown import markdown_table
from gpuwaste.settings import Settings

PAGE = Path(__file__).with_suffix(".md")
TABLES = re.compile(r"(?<=settings\.py -->\n).*(?=## Secrets)", re.DOTALL)
TITLES = {
    "SourceSettings": "The cluster",
    "MinerSettings": "Findings",
    "PricingSettings": "Prices",
    "DecisionSettings": "What is proposed",
    "AuthoritySettings": "Who may approve",
    "LedgerSettings": "Redis",
    "ArtifactSettings": "Sources",
    "RepoSettings": "Pull requests",
    "DeliverySettings": "Messages",
    "NotebookSettings": "Notebooks",
    "ShowbackSettings": "Showback",
    "FitSettings": "What would fit",
    "AlertSettings": "Abuse",
    "WaitSettings": "Waits",
    "AdmissionSettings": "Admission",
    "CommandSettings": "Commands",
}


def tables() -> str:
    """Returns a heading and a table for each group of settings."""
    parts = []
    for group in reversed(cast(tuple[type[SettingsGroup], ...], Settings.__bases__)):
        rows = []
        for name, field in group.model_fields.items():
            rows.append([f"`{name}`", _default(field.default), str(field.description)])
        parts += [f"## {TITLES[group.__name__]}", markdown_table(["Setting", "Default", "Means"], rows)]
    return "\n" + "\n\n".join(parts).replace("|  |", "| |") + "\n\n"


def _default(value: object) -> str:
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return f"`{value}`" if value else ""


def page() -> str:
    return TABLES.sub(lambda _: tables(), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
