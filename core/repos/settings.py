"""The settings that say which repositories hold the cluster's manifests, and who reviews a change to them."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from core.model.base import SettingsGroup

NAME = r"[\w.-]+/[\w.-]+"
# A change to a hub can reach dozens of teams. Past this many, only the platform team is asked to review.
MOST_TEAMS = 5


def _shaped(pattern: str, advice: str) -> AfterValidator:
    """Returns a validator that refuses, with some advice, any text that does not fit a pattern."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


Reviewer = Annotated[str, _shaped(r"@?([\w.-]+/)?[\w.-]+", "give a GitHub user, or a team as ORG/TEAM")]


class RepoSettings(SettingsGroup):
    repo: Annotated[str, _shaped(NAME, "give it as OWNER/NAME, such as acme/gitops")] | None = None
    """The GitHub repository that pull requests go to, as `OWNER/NAME`."""
    base_branch: str | None = None
    """The branch that the cluster follows, if it is not the repository's default."""
    more_repos: tuple[
        Annotated[str, _shaped(rf"{NAME}(@\S+)?", "give each as OWNER/NAME or OWNER/NAME@BRANCH")], ...
    ] = ()
    """The teams' own repositories, each as `OWNER/NAME` or `OWNER/NAME@BRANCH`. No other is read or written."""
    platform_reviewers: tuple[Reviewer, ...] | None = None
    """GitHub users, and teams as `ORG/TEAM`, who are asked to review. Unset, it is the team named `platform`."""
    team_reviewers: dict[str, tuple[Reviewer, ...]] = {}
    """The same by owning team. For one that is not listed, it is the GitHub team of the same name."""
    max_open_pulls: int = Field(default=10, ge=1)
    """While this many of its pull requests are open, Approve opens no more."""

    @property
    def branches(self) -> dict[str, str | None]:
        """Every repository, with the branch that the cluster follows there, or None for its default."""
        branches = {self.repo: self.base_branch or None} if self.repo else {}
        for entry in self.more_repos:
            name, _, branch = entry.partition("@")
            if name.lower() not in map(str.lower, branches):  # GitHub's names ignore case
                branches[name] = branch or None
        return branches

    def reviewers(self, repo: str, teams: Sequence[str]) -> list[str]:
        """Returns who is asked to review a change in a repository that reaches some teams."""
        organization = repo.partition("/")[0]

        def github_team(team: str) -> tuple[str]:
            slug = re.sub(r"[^a-z0-9_]+", "-", team.lower()).strip("-")
            return (f"{organization}/{slug}",)

        reviewers = list(github_team("platform") if self.platform_reviewers is None else self.platform_reviewers)
        if len(teams) <= MOST_TEAMS:
            for team in teams:
                reviewers += self.team_reviewers.get(team, github_team(team))
        return list(dict.fromkeys(reviewers))
