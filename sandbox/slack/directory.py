"""The Web API methods that look up people, user groups and channels."""

import zlib
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sandbox.loopback import Json
from sandbox.slack.arguments import YES, SlackError, page, person_of
from sandbox.slack.workspace import BOT_ID, BOT_NAME, BOT_USER_ID, TEAM_ID, Conversation, Person, Workspace

# Slack may return fewer items than were asked for. Short pages expose a caller that ignores the cursor.
CHANNELS_PER_PAGE = 3


def auth_test(workspace: Workspace, args: Json) -> Json:
    return {"team": "Local", "team_id": TEAM_ID, "user": BOT_NAME, "user_id": BOT_USER_ID, "bot_id": BOT_ID}


def users_conversations(workspace: Workspace, args: Json) -> Json:
    if args.get("user", BOT_USER_ID) == BOT_USER_ID:
        joined = [channel for channel in workspace.channels if not channel.out_of_reach]
    else:
        person = person_of(workspace, args["user"], "user_not_found")
        joined = [channel for channel in workspace.channels if _is_seen_in(workspace, person, channel)]
    flags = {"is_channel": True, "is_private": False, "is_archived": False}
    return page("channels", [{"id": c.id, "name": c.name, **flags} for c in joined], args, CHANNELS_PER_PAGE)


def _is_seen_in(workspace: Workspace, person: Person, channel: Conversation) -> bool:
    """Whether the bot can see that the person is a member of the channel."""
    if channel.out_of_reach and channel.refusal != "not_in_channel":  # the bot sees public channels from outside
        return False
    return person in map(workspace.person, workspace.members.get(channel.name, [person.email]))


def users_lookup_by_email(workspace: Workspace, args: Json) -> Json:
    return {"user": _profile(workspace, person_of(workspace, args.get("email", ""), "users_not_found"))}


def users_info(workspace: Workspace, args: Json) -> Json:
    return {"user": _profile(workspace, person_of(workspace, args.get("user", ""), "user_not_found"))}


def _profile(workspace: Workspace, person: Person) -> Json:
    profile = {"email": person.email, "display_name": person.name, "real_name": person.name}
    zone = workspace.time_zones.get(person.email, "UTC")
    flags = {"deleted": False, "is_bot": False, "tz": zone, "tz_offset": _offset_seconds(zone)}
    return {"id": person.id, "team_id": TEAM_ID, "name": person.name, "profile": profile, **flags}


def _offset_seconds(zone: str) -> int:
    try:
        offset = datetime.now(ZoneInfo(zone)).utcoffset()
    except ZoneInfoNotFoundError:  # Slack may know a zone that this machine does not
        return 0
    return int(offset.total_seconds()) if offset else 0


def conversations_open(workspace: Workspace, args: Json) -> Json:
    person = person_of(workspace, args.get("users", ""), "user_not_found")
    return {"channel": {"id": workspace.direct(person).id}}


def usergroups_list(workspace: Workspace, args: Json) -> Json:
    groups = _groups(workspace)
    if args.get("include_users") not in YES:
        for group in groups:
            del group["users"]
    return {"usergroups": groups}


def usergroups_users_list(workspace: Workspace, args: Json) -> Json:
    for group in _groups(workspace):
        if group["id"] == args.get("usergroup"):
            return {"users": group["users"]}
    raise SlackError("no_such_subteam")


def _groups(workspace: Workspace) -> list[Json]:
    groups = []
    for handle, emails in list(workspace.groups.items()):
        members = [person.id for person in map(workspace.person, emails) if person]
        groups.append(
            {
                "id": f"S{zlib.crc32(handle.encode()):08X}",  # stays the same as other groups come and go
                "team_id": TEAM_ID,
                "handle": handle,
                "name": handle,
                "date_delete": 0,
                "users": members,
            }
        )
    return groups
