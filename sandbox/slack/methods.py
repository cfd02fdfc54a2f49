"""The Web API methods that the bot calls, with the errors that Slack gives for them."""

import json
from collections.abc import Callable
from typing import Any

from sandbox.loopback import Json
from sandbox.slack.limits import problems
from sandbox.slack.workspace import BOT_ID, BOT_NAME, BOT_USER_ID, TEAM_ID, Conversation, Person, Workspace

POSTED_TEXT_LIMIT = 40_000
UPDATED_TEXT_LIMIT = 4_000
# Slack may return fewer items than were asked for. Short pages expose a caller that ignores the cursor.
CHANNELS_PER_PAGE = 3
MESSAGES_PER_PAGE = 100


class SlackError(Exception):
    """A refusal, under the name that Slack gives it."""

    def __init__(self, name: str, *details: str) -> None:
        super().__init__(name, *details)
        self.name = name
        self.details = details


def content_of(workspace: Workspace, args: Json, text_limit: int = POSTED_TEXT_LIMIT) -> Json:
    """The parts of a request that make up a message, if Slack would accept them."""
    content = {key: args[key] for key in ("text", "thread_ts") if args.get(key) is not None}
    if args.get("metadata") is not None:
        content["metadata"] = _decoded(args["metadata"], "invalid_metadata_format")
    if args.get("blocks") is not None:
        content["blocks"] = _decoded(args["blocks"], "invalid_blocks_format")
    if found := problems(content.get("blocks", [])):
        workspace.rejections.extend(found)
        raise SlackError("invalid_blocks", *found)
    if not content.get("text") and not content.get("blocks"):
        raise SlackError("no_text")
    if len(content.get("text", "")) > text_limit:
        raise SlackError("msg_too_long")
    return content


def _decoded(value: object, error: str) -> Any:
    """Form-encoded requests carry their structured arguments as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise SlackError(error) from None


def _conversation(workspace: Workspace, args: Json) -> Conversation:
    return _found(workspace.conversation(args.get("channel", "")))


def _found(conversation: Conversation | None) -> Conversation:
    if conversation is None:
        raise SlackError("channel_not_found")
    return conversation


def _person(workspace: Workspace, key: str, error: str) -> Person:
    person = workspace.person(key)
    if person is None:
        raise SlackError(error)
    return person


def _profile(person: Person) -> Json:
    profile = {"email": person.email, "display_name": person.name, "real_name": person.name}
    flags = {"deleted": False, "is_bot": False, "tz": "UTC", "tz_offset": 0}
    return {"id": person.id, "team_id": TEAM_ID, "name": person.name, "profile": profile, **flags}


def _page(name: str, items: list[Json], args: Json, most: int) -> Json:
    cursor = args.get("cursor") or "from-0"
    offset = cursor.removeprefix("from-")
    if offset == cursor or not offset.isdecimal():
        raise SlackError("invalid_cursor")
    end = int(offset) + min(int(args.get("limit") or most), most)
    more = end < len(items)
    following = {"next_cursor": f"from-{end}" if more else ""}
    return {name: items[int(offset) : end], "has_more": more, "response_metadata": following}


def auth_test(workspace: Workspace, args: Json) -> Json:
    return {"team": "Local", "team_id": TEAM_ID, "user": BOT_NAME, "user_id": BOT_USER_ID, "bot_id": BOT_ID}


def users_conversations(workspace: Workspace, args: Json) -> Json:
    flags = {"is_channel": True, "is_private": False, "is_archived": False}
    channels = [{"id": channel.id, "name": channel.name, **flags} for channel in workspace.channels]
    return _page("channels", channels, args, CHANNELS_PER_PAGE)


def users_lookup_by_email(workspace: Workspace, args: Json) -> Json:
    return {"user": _profile(_person(workspace, args.get("email", ""), "users_not_found"))}


def users_info(workspace: Workspace, args: Json) -> Json:
    return {"user": _profile(_person(workspace, args.get("user", ""), "user_not_found"))}


def conversations_open(workspace: Workspace, args: Json) -> Json:
    person = _person(workspace, args.get("users", ""), "user_not_found")
    return {"channel": {"id": workspace.direct(person).id}}


def _read(messages: list[Json], args: Json) -> Json:
    with_metadata = args.get("include_all_metadata") in (True, "1", "true")
    hidden = {"channel"} if with_metadata else {"channel", "metadata"}
    oldest, latest = float(args.get("oldest") or 0), float(args.get("latest") or "inf")
    shown = [
        {key: value for key, value in message.items() if key not in hidden}
        for message in messages
        if oldest < float(message["ts"]) < latest
    ]
    return _page("messages", shown, args, MESSAGES_PER_PAGE)


def conversations_history(workspace: Workspace, args: Json) -> Json:
    return _read([m for m in reversed(_conversation(workspace, args).messages) if "thread_ts" not in m], args)


def conversations_replies(workspace: Workspace, args: Json) -> Json:
    thread = [m for m in _conversation(workspace, args).messages if args.get("ts") == m.get("thread_ts", m["ts"])]
    if not thread:
        raise SlackError("thread_not_found")
    return _read(thread, args)


def chat_post_message(workspace: Workspace, args: Json) -> Json:
    # This method alone also takes a channel's name or a person's id.
    conversation = _found(workspace.find(args.get("channel", "")))
    message = workspace.post(conversation, content_of(workspace, args))
    return {"channel": conversation.id, "ts": message["ts"], "message": message}


def chat_update(workspace: Workspace, args: Json) -> Json:
    message = _conversation(workspace, args).message(args.get("ts"))
    if message is None:
        raise SlackError("message_not_found")
    workspace.rewrite(message, content_of(workspace, args, UPDATED_TEXT_LIMIT))
    return {"channel": message["channel"], "ts": message["ts"], "text": message["text"], "message": message}


def chat_post_ephemeral(workspace: Workspace, args: Json) -> Json:
    conversation = _conversation(workspace, args)
    person = _person(workspace, args.get("user", ""), "user_not_in_channel")
    return {"message_ts": workspace.whisper(conversation, person, content_of(workspace, args))["ts"]}


METHODS: dict[str, Callable[[Workspace, Json], Json]] = {
    "auth.test": auth_test,
    "chat.postEphemeral": chat_post_ephemeral,
    "chat.postMessage": chat_post_message,
    "chat.update": chat_update,
    "conversations.history": conversations_history,
    "conversations.open": conversations_open,
    "conversations.replies": conversations_replies,
    "users.conversations": users_conversations,
    "users.info": users_info,
    "users.lookupByEmail": users_lookup_by_email,
}
