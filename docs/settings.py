"""Writes the tables of settings.md from the settings' own types. Run as `python docs/settings.py`."""

import ast
import inspect
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import cast

from core.model.base import SettingsGroup
from core.model.markdown import markdown_table
from gpuwaste.settings import Settings

PAGE = Path(__file__).with_suffix(".md")
TABLES = re.compile(r"(?<=settings\.py -->\n).*(?=## Secrets)", re.DOTALL)
FIRST = (
    "prometheus",
    "repo",
    "channel",
    "shadow",
    "model_prices",
    "threshold",
    "team_label",
    "sources",
    "email_domain",
    "schedule",
)
GROUPS_OF_FLAGS = ("ShowbackSettings", "FitSettings", "CommandSettings")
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
    "AlertSettings": "Abuse",
    "WaitSettings": "Waits",
    "AdmissionSettings": "Admission",
}


def tables() -> str:
    """Returns the table of the first settings, then one for the rest of each group, and then the names of the flags."""
    parts = ["## Start with these", _table(FIRST)]
    flags = []
    for group in reversed(cast(tuple[type[SettingsGroup], ...], Settings.__bases__)):
        names = [name for name in group.model_fields if name not in FIRST]
        if group.__name__ in GROUPS_OF_FLAGS:
            flags += [f"`{name}`" for name in names]
        else:
            parts += [f"## {TITLES[group.__name__]}", _table(names)]
    parts += ["## Flags", f"These settings are the commands' own flags, which `--help` describes: {', '.join(flags)}."]
    return "\n" + "\n\n".join(parts) + "\n\n"


def _table(names: Sequence[str]) -> str:
    rows = []
    for name in names:
        field = Settings.model_fields[name]
        rows.append([f"`{name}`{_default(field.default)}", _docstrings()[name]])
    return markdown_table(["Setting (default)", "Means"], rows)


@cache
def _docstrings() -> dict[str, str]:
    """Returns the docstring under each setting, on one line. Pydantic could read them, but then at every start."""
    docstrings = {}
    for group in Settings.__mro__:
        if issubclass(group, SettingsGroup):
            definition = cast(ast.ClassDef, ast.parse(inspect.getsource(group)).body[0])
            for field, following in pairwise(definition.body):
                if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                    docstrings[ast.unparse(field.target)] = " ".join(ast.literal_eval(following.value).split())
    return docstrings


def _default(value: object) -> str:
    """Returns a default in brackets, or nothing for a setting that is unset or empty."""
    if isinstance(value, bool):
        return f" (`{str(value).lower()}`)"
    return f" (`{value}`)" if value or value == 0 else ""


def page() -> str:
    return TABLES.sub(lambda _: tables(), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
