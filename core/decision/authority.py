"""Who may approve what."""

from typing import Annotated

from pydantic import AfterValidator

from core.actions import ACTIONS
from core.model.base import AnyCase, SettingsGroup
from core.model.remedies.proposals import Remedy

ANY_TEAM = "*"

Group = Annotated[str, AfterValidator(lambda handle: handle.removeprefix("@").lower())]


class AuthoritySettings(SettingsGroup):
    approvers: dict[AnyCase, tuple[Group, ...]] = {}
    """By team, or `*` for the rest: the Slack user groups that may approve, by handle or id."""
    platform_approvers: tuple[Group, ...] = ()
    """The groups that alone may approve a change to a pool or a culler. They may approve any other too."""

    def groups_for(self, remedy: Remedy) -> list[str] | None:
        """None if anyone may."""
        is_wide = remedy.team is None or remedy.target.namespace is None or ACTIONS[remedy.action].is_platforms
        if is_wide and self.platform_approvers:
            return list(self.platform_approvers)
        everyone = self.approvers.get(ANY_TEAM)
        rules = [
            rule
            for team in remedy.teams or [ANY_TEAM]
            if (rule := self.approvers.get(team.lower(), everyone)) is not None
        ]
        if not rules:
            return None
        # A change that reaches several teams needs a group that each of them has named.
        common = [group for group in rules[0] if all(group in rule for rule in rules)]
        return list(dict.fromkeys([*common, *self.platform_approvers]))
