"""Says which Slack user groups may approve a change."""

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
        """Returns the groups whose members may approve a remedy, or None if anyone may."""
        is_platform_wide = (
            remedy.team is None or remedy.target.namespace is None or ACTIONS[remedy.action].needs_platform_approval
        )
        if is_platform_wide and self.platform_approvers:
            return list(self.platform_approvers)

        groups_by_team = []
        for team in remedy.teams or [ANY_TEAM]:
            groups = self.approvers.get(team.lower(), self.approvers.get(ANY_TEAM))
            if groups is not None:
                groups_by_team.append(groups)
        if not groups_by_team:
            return None
        # A change that reaches several teams needs a group that each of them has named.
        common = [group for group in groups_by_team[0] if all(group in groups for groups in groups_by_team)]
        return list(dict.fromkeys([*common, *self.platform_approvers]))
