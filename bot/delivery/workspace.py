"""The Slack Web API calls that we make, with Slack's errors turned into our own."""

import http.client
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from bot.blocks.kit import Message
from core.model.errors import GpuWasteError, UnavailableError, root_cause

EVENT_TYPE = "gpuwaste_message"
PASSING = {"ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout"}
BAD_TOKEN = {
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "not_allowed_token_type",
}
# Long enough for one scan's cards, and short enough to notice an invitation.
CHANNELS_FRESH_SECONDS = 60


class SlackRefusedError(GpuWasteError):
    def __init__(self, text: str, code: str) -> None:
        super().__init__(text)
        self.code = code


@contextmanager
def own_errors(token: str = "SLACK_BOT_TOKEN") -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        reply = error.response.data if isinstance(getattr(error.response, "data", None), dict) else {}
        code = str(reply.get("error", "no answer in JSON"))[:100]
        if code in PASSING or getattr(error.response, "status_code", 500) >= 500:
            raise UnavailableError(f"Slack answered {code}. Try again later.") from None
        fix = f"Check {token}." if code in BAD_TOKEN else "Check the app's settings and SLACK_API_URL."
        if needed := reply.get("needed"):
            fix = f"Give the Slack app the scope {needed}, and reinstall it."
        raise SlackRefusedError(f"Slack answered {code}. {fix}", code) from None
    except (OSError, http.client.HTTPException) as error:
        raise UnavailableError(
            f"Cannot reach Slack ({root_cause(error)}). Check SLACK_API_URL and the network."
        ) from None


@dataclass
class Workspace:
    client: WebClient
    _channels: dict[str, str] = field(default_factory=dict, init=False)
    _listed_at: float = field(default=-CHANNELS_FRESH_SECONDS, init=False)

    def check_app_token(self, token: str) -> None:
        with own_errors("SLACK_APP_TOKEN"):
            self.client.apps_connections_open(app_token=token)  # only asks for an address

    def channel_id(self, name: str) -> str | None:
        """Of a channel that the bot is in, given its name or id."""
        if time.monotonic() - self._listed_at >= CHANNELS_FRESH_SECONDS:
            with own_errors():
                pages = self.client.users_conversations(
                    types="public_channel,private_channel", exclude_archived=True, limit=500
                )
                self._channels = {
                    c[key].lower(): c["id"] for page in pages for c in page["channels"] for key in ("id", "name")
                }
            self._listed_at = time.monotonic()
        return self._channels.get(name.removeprefix("#").lower())

    def direct_channel(self, email: str) -> str | None:
        try:
            with own_errors():
                user = self.client.users_lookupByEmail(email=email)["user"]["id"]
                return str(self.client.conversations_open(users=user)["channel"]["id"])
        except SlackRefusedError as error:
            if error.code in ("users_not_found", "user_not_found", "user_disabled"):
                return None
            raise

    def post(self, channel: str, message: Message, marker: str, thread_ts: str | None) -> str:
        metadata = {"event_type": EVENT_TYPE, "event_payload": {"marker": marker}}
        with own_errors():
            reply = self.client.chat_postMessage(
                channel=channel,
                text=message.text,
                blocks=message.blocks,
                metadata=metadata,
                thread_ts=thread_ts,
                unfurl_links=False,
            )
            return str(reply["ts"])

    def find(self, channel: str, marker: str, thread_ts: str | None) -> str | None:
        """A recent message of ours, by the marker that it was posted with."""
        read = (
            partial(self.client.conversations_replies, ts=thread_ts) if thread_ts else self.client.conversations_history
        )
        with own_errors():
            recent = read(channel=channel, limit=200, include_all_metadata=True)["messages"]
        return next(
            (m["ts"] for m in recent if m.get("metadata", {}).get("event_payload", {}).get("marker") == marker), None
        )

    def update(self, channel: str, ts: str, message: Message) -> None:
        with own_errors():
            self.client.chat_update(channel=channel, ts=ts, text=message.text, blocks=message.blocks)

    def whisper(self, channel: str, user: str, message: Message) -> None:
        with own_errors():
            self.client.chat_postEphemeral(channel=channel, user=user, text=message.text, blocks=message.blocks)
