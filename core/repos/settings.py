"""Which repository holds the cluster's manifests."""

import re
from typing import Annotated

from pydantic import AfterValidator

from core.model.base import SettingsGroup


def _owner_and_name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", text):
        raise ValueError("give it as OWNER/NAME, such as acme/gitops")
    return text


class RepoSettings(SettingsGroup):
    repo: Annotated[str, AfterValidator(_owner_and_name)] | None = None
    """The GitHub repository that pull requests go to, as `OWNER/NAME`."""
    base_branch: str | None = None
    """The branch that the cluster follows, if it is not the repository's default."""
