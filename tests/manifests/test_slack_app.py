"""The Slack app's manifest asks for what the code uses, and no more."""

import re

import yaml

from bot.delivery import checks
from tests.support import ROOT

MANIFEST = yaml.safe_load((ROOT / "manifests/slack-app.yaml").read_text())
SOURCE = "\n".join(path.read_text() for path in (ROOT / "bot").rglob("*.py"))
HISTORY = {"channels:history", "groups:history", "im:history"}
# For a bot token, in public channels, private ones and direct messages.
NEEDS = {
    "apps_connections_open": set(),
    "auth_test": set(),
    "chat_postEphemeral": {"chat:write"},
    "chat_postMessage": {"chat:write"},
    "chat_update": {"chat:write"},
    "conversations_history": HISTORY,
    "conversations_open": {"im:write"},
    "conversations_replies": HISTORY,
    "usergroups_list": {"usergroups:read"},
    "usergroups_users_list": {"usergroups:read"},
    "users_conversations": {"channels:read", "groups:read"},
    "users_info": {"users:read"},
    "users_lookupByEmail": {"users:read.email"},
    "views_open": set(),
    "views_publish": set(),
}


def test_its_scopes_are_those_of_the_methods_that_are_called():
    scopes = set(MANIFEST["oauth_config"]["scopes"]["bot"])
    assert scopes == {"commands"}.union(*(NEEDS[method] for method in re.findall(r"\bclient\.([a-z]+_\w+)", SOURCE)))
    assert scopes - checks.SCOPES.keys() == {"usergroups:read"}  # doctor tries that one if any group is named


def test_its_commands_and_events_are_those_that_have_a_listener():
    assert [one["command"] for one in MANIFEST["features"]["slash_commands"]] == re.findall(
        r'app.command\("(.*)"', SOURCE
    )
    assert MANIFEST["settings"]["event_subscriptions"]["bot_events"] == re.findall(r'app.event\("(.*)"', SOURCE)
