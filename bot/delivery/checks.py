"""Slack's part of `doctor`: tokens, scopes and channels. It posts nothing."""

from collections.abc import Iterable, Iterator

from bot.delivery.workspace import Workspace
from core.model.checks import Check, gap, ok, skipped
from core.model.words import listing

TWICE = "A message whose posting was interrupted is not delivered."
NO_CHANNELS = "No channel can be found, so no card is posted."
NO_OWNERS = "No notebook's owner is told."
# Each scope that the bot uses, and what is lost without it.
SCOPES = {
    "chat:write": "Nothing can be posted.",
    "commands": "/gpuwaste does not work.",
    "channels:read": NO_CHANNELS,
    "groups:read": NO_CHANNELS,
    "channels:history": TWICE,
    "groups:history": TWICE,
    "im:history": TWICE,
    "im:write": NO_OWNERS,
    "users:read": NO_OWNERS,
    "users:read.email": NO_OWNERS,
}


def check_slack(workspace: Workspace, app_token: str, platform: str | None, teams: Iterable[str]) -> Iterator[Check]:
    """Checks both tokens, the scopes, and that the bot is in the `platform` channel and in each of the `teams`'
    channels.
    """
    granted = workspace.scopes()
    yield ok("The bot token works")
    if missing := [scope for scope in SCOPES if scope not in granted]:
        yield gap(
            f"The bot lacks {listing(missing)}",
            " ".join(dict.fromkeys(SCOPES[scope] for scope in missing)),
            "In the Slack app's manifest, under oauth_config.scopes.bot; then reinstall the app",
            "\n".join(f"- {scope}" for scope in missing),
        )
    else:
        yield ok("The bot has every scope that it uses")
    workspace.check_app_token(app_token)
    yield ok("The app token opens Socket Mode")
    yield _membership(workspace, [platform] if platform else [], "the platform channel", "serve will not start.")
    yield _membership(workspace, sorted(teams), "every team's channel", "Those cards go to the platform channel.")


def check_security_channel(workspace: Workspace, channel: str | None) -> Check:
    if not channel:
        return skipped("security_channel is not set, so abuse is posted nowhere")
    lost = "Nobody sees abuse in Slack: the platform channel is told only that there is an alert."
    return _membership(workspace, [channel], "the security channel", lost)


def check_groups(workspace: Workspace, names: Iterable[str]) -> Iterator[Check]:
    """Checks that the user groups which may approve exist."""
    if wanted := sorted(set(names)):
        known = workspace.groups()
        if absent := [name for name in wanted if name not in known]:
            yield gap(
                f"Slack has no user group {listing(absent)}",
                "Nobody can approve as its member.",
                "In Slack",
                "Create it",
            )
        else:
            yield ok("Every approving group exists")


def _membership(workspace: Workspace, channels: list[str], which: str, lost: str) -> Check:
    """Checks that the bot is in these channels. `which` describes them, and `lost` says what happens if it is not."""
    if absent := [f"#{name.removeprefix('#')}" for name in channels if not workspace.channel_id(name)]:
        return gap(f"The bot is not in {listing(absent)}", lost, "In Slack, in each", "/invite @gpuwaste")
    return ok(f"The bot is in {which}") if channels else skipped(f"Nothing names {which}")
