"""The links from gpuwaste's messages to its manual, for readers who never chose to use it."""

from typing import Annotated
from urllib.parse import quote

from pydantic import Field, HttpUrl

from core.model.base import SettingsGroup

FOR_RESEARCHERS = "for-researchers.md"
FOR_REVIEWERS = "for-reviewers.md"


class ManualSettings(SettingsGroup):
    manual_url: Annotated[HttpUrl, Field(max_length=1000)] | None = None
    """Where your copy of this `docs` folder can be read. Direct messages and pull requests then link to their pages."""

    def manual_page(self, name: str) -> str | None:
        """Returns a page's address, with nothing in it that could end a link in Markdown or Slack."""
        if not self.manual_url:
            return None
        return quote(f"{str(self.manual_url).rstrip('/')}/{name}", safe=":/%")
