"""Posts each message exactly once. Slack has no idempotency key, so the intent is stored before the post."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bot.blocks import kit
from bot.blocks.kit import Message
from bot.delivery.settings import DeliverySettings
from bot.delivery.workspace import CHANNEL_IS_CLOSED, SlackRefusedError, Workspace
from core.ledger.records import MessageRecord
from core.ledger.store import Ledger
from core.model.base import fingerprint, replace
from core.model.errors import GpuWasteError
from core.model.fleet.audience import Audience

CANNOT_EDIT = (*CHANNEL_IS_CLOSED, "message_not_found", "cant_update_message", "edit_window_closed")


@dataclass(frozen=True)
class Poster:
    """Posts and edits messages, and keeps a record of each in the ledger under a key that the caller chooses."""

    workspace: Workspace
    ledger: Ledger
    settings: DeliverySettings

    def platform_channel(self) -> str:
        """Returns the platform channel's id, or raises an error if the bot is not in it."""
        if channel := self.workspace.channel_id(self.settings.channel or ""):
            return channel
        raise GpuWasteError(
            f"The bot is in no Slack channel named {self.settings.channel}. Check --channel, and invite the bot to it."
        )

    def security_channel(self) -> str | None:
        """Returns the security channel's id, if one is set and the bot is in it."""
        name = self.settings.security_channel
        return self.workspace.channel_id(name) if name else None

    def audience_in(self, channel: str) -> Audience:
        """Returns who is taken to read what is said in a channel."""
        return Audience.SECURITY if channel == self.security_channel() else Audience.EVERYONE

    def posted(self, key: str) -> MessageRecord | None:
        """Returns the message under a key. If the answer to its post was lost, Slack is asked whether it arrived."""
        record = self.ledger.transact(lambda tx: tx.messages.get(key))
        if record and not record.ts:
            found = self.workspace.find(record.channel, "marker", record.marker, record.thread_ts)
            record = replace(record, ts=found["ts"]) if found else record.replaces
            self.remember(key, record)
        return record

    def forgotten(self, key: str, channel: str) -> dict[str, Any] | None:
        """Looks in Slack for the latest message under a key, for when Redis has lost all record of it."""
        with suppress(SlackRefusedError):  # without a history scope, it is posted again
            return self.workspace.find(channel, "key", self._tag(key), None)
        return None

    def post(self, key: str, channel: str, message: Message, **more: Any) -> None:
        """Posts a new message under a key. `more` are further fields of its record."""
        marker = uuid.uuid4().hex
        now = self.ledger.clock()
        intent = MessageRecord(channel=channel, marker=marker, digest=fingerprint(message), posted_at=now, **more)
        self.remember(key, intent)
        try:
            tags = {"marker": marker, "key": self._tag(key)}
            ts = self.workspace.post(channel, self._signed(message), tags, intent.thread_ts)
        except SlackRefusedError:
            self.remember(key, intent.replaces)
            raise
        self.remember(key, replace(intent, ts=ts))

    def edit(self, key: str, record: MessageRecord, message: Message) -> bool:
        """Edits a message if it would change. Returns False if it is gone or closed to edits."""
        digest = fingerprint(message)
        if digest == record.digest:
            return True
        if not self.rewrite(record, message):
            return False
        self.remember(key, replace(record, digest=digest))
        return True

    def rewrite(self, record: MessageRecord, message: Message) -> bool:
        """Replaces a message's content, and leaves its record alone. Returns False if it is gone or closed to edits."""
        try:
            self.workspace.update(record.channel, record.ts or "", self._signed(message))
        except SlackRefusedError as error:
            if error.code not in CANNOT_EDIT:
                raise
            return False
        return True

    def reply(self, user: str, channel: str, message: Message, replaces: str = "") -> None:
        """Shows one person a message where they asked, or directly if the bot cannot speak there. It is not recorded.

        If a direct message under the key `replaces` has told them to wait, that becomes this message too.
        """
        waiting = self.posted(replaces) if replaces else None
        is_replaced = waiting is not None and self.rewrite(waiting, message)
        if not (waiting and is_replaced and waiting.channel == channel):
            is_shown = self.workspace.whisper(channel, user, self._signed(message))
            if not is_shown and not is_replaced:
                self.workspace.post(self.workspace.direct_channel(user), self._signed(message), {}, None)
        if waiting:
            self.remember(replaces, None)

    def remember(self, key: str, record: MessageRecord | None) -> None:
        """Stores a message's record, or deletes it if it is None."""
        self.ledger.transact(lambda tx: tx.messages.put(key, record) if record else tx.messages.delete(key))

    def _signed(self, message: Message) -> Message:
        return kit.signed(message, self.ledger.connection.cluster)

    def _tag(self, key: str) -> str:
        """Returns what marks a message in Slack as the one under this key and cluster."""
        return fingerprint(self.ledger.connection.cluster, key)
