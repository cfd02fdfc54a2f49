"""The Slack Web API calls that we make, with Slack's errors turned into our own."""

import http.client
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta, timezone, tzinfo
from functools import partial
from itertools import islice
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import structlog
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.web import SlackResponse

from bot.blocks.kit import Block, Message
from bot.delivery import plainer
from core.model.errors import GpuWasteError, UnavailableError, root_cause
from core.model.trees import dig, text_at

log = structlog.get_logger()

EVENT_TYPE = "gpuwaste_message"
# Slack's error codes: for trouble that passes, for a bad token, and for a channel that the bot cannot post in.
PASSING = {"ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout"}
BAD_TOKEN = {
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "not_allowed_token_type",
}
CHANNEL_IS_CLOSED = ("channel_not_found", "is_archived", "not_in_channel", "restricted_action")
# Its codes for a message or a view that it might take if it were plainer.
TOO_RICH = ("invalid_blocks", "msg_blocks_too_long", "msg_too_long", "view_too_large", "invalid_arguments")
CHANNELS = "public_channel,private_channel"
# Long enough for one scan's cards, and short enough to notice an invitation.
CHANNELS_FRESH_SECONDS = 60
# How far back in a channel one of our messages is looked for.
RECENT_MESSAGES = 200


class SlackRefusedError(GpuWasteError):
    """Slack answered with one of its own error codes, so the call surely did nothing."""

    def __init__(self, text: str, code: str) -> None:
        super().__init__(text)
        self.code = code


@contextmanager
def own_errors(token: str = "SLACK_BOT_TOKEN") -> Iterator[None]:
    """Turns what Slack's SDK raises into our own errors. `token` names the variable to blame for a bad token."""
    try:
        yield
    except SlackApiError as error:
        raise _refusal(error, token) from None
    except (OSError, http.client.HTTPException) as error:
        raise UnavailableError(
            f"Cannot reach Slack ({root_cause(error)}). Check SLACK_API_URL and the network."
        ) from None
    except ValueError as error:  # the SDK's, for JSON that is cut short, and for any later page that is no JSON
        raise _unreadable(root_cause(error)) from None


def _refusal(error: SlackApiError, token: str) -> GpuWasteError:
    """Returns our error for one of Slack's.

    Only one of Slack's own codes shows that a call did nothing. After any other answer, a post may have arrived.
    """
    status = error.response.status_code
    code = text_at(error.response.data, "error")
    if not re.fullmatch(r"\w{1,100}", code):
        return _unreadable(f"status {status}")
    if code in PASSING or status == 429 or status >= 500:
        return UnavailableError(f"Slack answered {code}. Try again later.")
    fix = f"Check {token}." if code in BAD_TOKEN else "Check the app's settings and SLACK_API_URL."
    if needed := text_at(error.response.data, "needed"):
        fix = f"Give the Slack app the scope {needed}, and reinstall it."
    return SlackRefusedError(f"Slack answered {code}. {fix}", code)


def _unreadable(cause: str) -> UnavailableError:
    return UnavailableError(f"Slack's answer cannot be read ({cause}). Check SLACK_API_URL.")


class Person(NamedTuple):
    id: str
    zone: tzinfo


@dataclass
class Workspace:
    """The Slack workspace, as the bot's token sees it."""

    client: WebClient
    _channels: dict[str, str] = field(default_factory=dict, init=False)
    _listed_at: float = field(default=-CHANNELS_FRESH_SECONDS, init=False)

    def scopes(self) -> set[str]:
        """Returns the scopes that the bot's token was granted."""
        with own_errors():
            headers = {name.lower(): value for name, value in self.client.auth_test().headers.items()}
        return {scope.strip() for scope in headers.get("x-oauth-scopes", "").split(",")}

    def check_app_token(self, token: str) -> None:
        with own_errors("SLACK_APP_TOKEN"):
            self.client.apps_connections_open(app_token=token)  # only asks for an address

    def channel_id(self, name: str) -> str | None:
        """Returns the id of a channel, given its name or id, or None if the bot is not in it."""
        if time.monotonic() - self._listed_at >= CHANNELS_FRESH_SECONDS:
            self._channels = _ids_by(self._joined_by(None), "name")
            self._listed_at = time.monotonic()
        return self._channels.get(name.removeprefix("#").lower())

    def channels_of(self, user: str) -> set[str]:
        """Returns the ids of the channels that a person is in, as far as the bot can see them."""
        return {channel["id"] for channel in self._joined_by(user)}

    def _joined_by(self, user: str | None) -> list[dict[str, Any]]:
        """Lists the channels that a person is in, or with None those that the bot is in."""
        with own_errors():
            pages = self.client.users_conversations(user=user, types=CHANNELS, exclude_archived=True, limit=500)
            return [channel for page in pages for channel in page["channels"]]

    def person(self, email: str) -> Person | None:
        """Finds the active member who has an email address."""
        try:
            with own_errors():
                user = self.client.users_lookupByEmail(email=email)["user"]
        except SlackRefusedError as error:
            if error.code == "users_not_found":
                return None
            raise
        return None if user.get("deleted") else Person(user["id"], _zone_of(user))

    def email_of(self, user: str) -> str:
        with own_errors():
            return str(self.client.users_info(user=user)["user"]["profile"].get("email", ""))

    def groups(self) -> dict[str, str]:
        """Returns each user group's id, by its handle and by that id."""
        with own_errors():
            return _ids_by(self.client.usergroups_list()["usergroups"], "handle")

    def is_member(self, user: str, groups: Sequence[str]) -> bool:
        """Whether a person is in any of these user groups. A group that does not exist has nobody.

        Slack is asked each time, so that leaving a group takes effect at once.
        """
        known = self.groups()
        ids = filter(None, (known.get(group) for group in groups))
        with own_errors():
            return any(user in self.client.usergroups_users_list(usergroup=id_)["users"] for id_ in ids)

    def direct_channel(self, user: str) -> str:
        with own_errors():
            return str(self.client.conversations_open(users=user)["channel"]["id"])

    def post(self, channel: str, message: Message, tags: dict[str, str], thread_ts: str | None) -> str:
        """Posts a message with hidden tags by which `find` knows it, and returns its timestamp, which is its id."""
        metadata = {"event_type": EVENT_TYPE, "event_payload": tags}
        post = partial(
            self.client.chat_postMessage, channel=channel, metadata=metadata, thread_ts=thread_ts, unfurl_links=False
        )
        return str(_send(message, lambda blocks: post(text=message.text, blocks=blocks))["ts"])

    def find(self, channel: str, tag: str, value: str, thread_ts: str | None) -> dict[str, Any] | None:
        """Returns the latest of our recent messages with this tag, in a channel or in one of its threads."""
        client = self.client
        read = partial(client.conversations_replies, ts=thread_ts) if thread_ts else client.conversations_history
        try:
            with own_errors():
                pages = read(channel=channel, limit=RECENT_MESSAGES, include_all_metadata=True)
                messages = (message for page in pages for message in page["messages"])  # a short page is not the last
                # A channel is listed from its latest message, but a thread from its first.
                recent = reversed(list(messages)) if thread_ts else islice(messages, RECENT_MESSAGES)
                for message in recent:
                    if dig(message, "metadata", "event_payload", tag) == value:
                        return dict(message)
                return None
        except SlackRefusedError as error:
            if error.code in (*CHANNEL_IS_CLOSED, "thread_not_found"):
                return None
            raise

    def update(self, channel: str, ts: str, message: Message) -> None:
        _send(message, lambda blocks: self.client.chat_update(channel=channel, ts=ts, text=message.text, blocks=blocks))

    def publish(self, user: str, view: dict[str, Any]) -> None:
        """Sets a person's App Home."""
        publish = partial(self.client.views_publish, user_id=user)
        _send(Message("", view["blocks"]), lambda blocks: publish(view=view | {"blocks": blocks}))

    def whisper(self, channel: str, user: str, message: Message) -> bool:
        """Shows a message to one person in a channel. Returns False if the bot cannot speak there."""
        whisper = partial(self.client.chat_postEphemeral, channel=channel, user=user, text=message.text)
        with suppress(SlackRefusedError):
            if channel:
                _send(message, lambda blocks: whisper(blocks=blocks))
                return True
        return False


def _send(message: Message, call: Callable[[list[Block]], SlackResponse]) -> SlackResponse:
    """Makes a call with a message's blocks, and again with plainer ones for as long as Slack refuses their looks."""
    for blocks in plainer.versions(message.blocks, message.text):
        try:
            with own_errors():
                return call(blocks)
        except SlackRefusedError as error:
            if error.code not in TOO_RICH:
                raise
            log.warning("Slack refused the looks of a message", code=error.code, message=message.text)
            refusal = error
    raise refusal


def _ids_by(items: Sequence[dict[str, Any]], name_key: str) -> dict[str, str]:
    """Maps the name and the id of each channel or group, in lower case, to its id."""
    ids = {}
    for item in items:
        ids[item["id"].lower()] = item["id"]
        ids[item[name_key].lower()] = item["id"]
    return ids


def _zone_of(user: dict[str, Any]) -> tzinfo:
    try:
        return ZoneInfo(user.get("tz") or "UTC")
    except ZoneInfoNotFoundError:  # Slack may know a newer one
        return timezone(timedelta(seconds=user.get("tz_offset") or 0))
