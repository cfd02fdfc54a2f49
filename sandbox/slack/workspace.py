"""Who and what is in the local Slack: people, conversations, messages and views. It knows no protocol."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from sandbox.loopback import Json

TEAM_ID = "T0LOCAL"
APP_ID = "A0GPUWASTE"
BOT_ID = "B0GPUWASTE"
BOT_USER_ID = "U0GPUWASTE"
BOT_NAME = "gpuwaste"
READ_ONLY = "restricted_action"
OUT_OF_REACH = ("is_archived", "not_in_channel", "channel_not_found")


@dataclass(frozen=True)
class Person:
    id: str
    email: str

    @property
    def name(self) -> str:
        return self.email.partition("@")[0]


@dataclass
class Conversation:
    """A channel, or the direct messages between the bot and `person`."""

    id: str
    name: str
    person: Person | None = None
    messages: list[Json] = field(default_factory=list)
    refusal: str = ""
    """The error that the bot gets here, if any."""

    @property
    def out_of_reach(self) -> bool:
        return self.refusal in OUT_OF_REACH

    def message(self, ts: object) -> Json | None:
        return next((message for message in self.messages if message["ts"] == ts), None)


@dataclass
class Trigger:
    """The permission to open one modal that comes with a click or a command."""

    person: Person
    issued: float = field(default_factory=time.monotonic)
    used: bool = False


class Workspace:
    """The people, conversations and views of the local Slack.

    Hold `lock` to read or change messages: the bot, the page and the tests run in different threads.
    """

    def __init__(self, channels: Iterable[str], emails: Iterable[str]) -> None:
        self.lock = threading.RLock()
        self.people = [Person(f"U{n:08}", email) for n, email in enumerate(emails, 1)]
        self.channels = [Conversation(f"C{n:08}", name) for n, name in enumerate(channels, 1)]
        self.directs = [Conversation(f"D{p.id[1:]}", p.name, p) for p in self.people]
        self.ephemerals: list[Json] = []
        self.groups: dict[str, list[str]] = {}
        self.members: dict[str, list[str]] = {}
        self.time_zones: dict[str, str] = {}
        self.homes: dict[Person, Json] = {}
        self.modals: dict[Person, Json] = {}
        self.triggers: dict[str, Trigger] = {}
        self.rejections: list[str] = []
        self._last_microsecond = 0

    def person(self, id_or_email: str) -> Person | None:
        wanted = id_or_email.lower()
        return next((p for p in self.people if wanted in (p.id.lower(), p.email.lower())), None)

    def conversation(self, conversation_id: str) -> Conversation | None:
        return next((c for c in self.channels + self.directs if c.id == conversation_id), None)

    def find(self, key: str) -> Conversation | None:
        """Returns the conversation with this id, this channel name, or this person's id or email, if there is one."""
        if person := self.person(key):
            return self.direct(person)
        named = (channel for channel in self.channels if channel.name == key.removeprefix("#"))
        return self.conversation(key) or next(named, None)

    def direct(self, person: Person) -> Conversation:
        """Returns the conversation of direct messages between the bot and the person."""
        return self.directs[self.people.index(person)]

    def viewer(self, view: Json) -> Person | None:
        """Returns the person whose Home tab or open modal this view is, if there is one."""
        with self.lock:
            views = [*self.homes.items(), *self.modals.items()]
        return next((person for person, shown in views if shown["id"] == view["id"]), None)

    def close_modal(self, view_id: str) -> None:
        with self.lock:
            self.modals = {person: modal for person, modal in self.modals.items() if modal["id"] != view_id}

    def post(self, conversation: Conversation, content: Json) -> Json:
        message = self._stamped(conversation, content) | {"user": BOT_USER_ID}
        conversation.messages.append(message)
        return message

    def whisper(self, conversation: Conversation, person: Person, content: Json) -> Json:
        """Posts and returns a message that only `person` sees. Its `user` is that reader."""
        message = self._stamped(conversation, content) | {"user": person.id, "is_ephemeral": True}
        self.ephemerals.append(message)
        return message

    def rewrite(self, message: Json, content: Json) -> None:
        if "text" in content and "blocks" not in content:
            message.pop("blocks", None)  # as on Slack, new text alone replaces the blocks
        message.update(content)

    def _stamped(self, conversation: Conversation, content: Json) -> Json:
        origin = {"channel": conversation.id, "bot_id": BOT_ID, "app_id": APP_ID}
        return {"type": "message", "text": "", **content, **origin, "ts": self._next_ts()}

    def _next_ts(self) -> str:
        # A ts is also the message's identity, so two in one microsecond must still differ.
        self._last_microsecond = max(self._last_microsecond + 1, time.time_ns() // 1000)
        seconds, microseconds = divmod(self._last_microsecond, 1_000_000)
        return f"{seconds}.{microseconds:06}"
