"""Posting once. Slack has no idempotency key, so the intent is stored before the post."""

from dataclasses import dataclass

from bot.blocks.kit import Message
from bot.delivery.workspace import Workspace
from core.ledger.records import MessageRecord
from core.ledger.store import Ledger


@dataclass(frozen=True)
class Poster:
    workspace: Workspace
    ledger: Ledger

    def posted(self, key: str) -> MessageRecord | None:
        """The message under this key. If the answer to its post was lost, Slack is asked whether it arrived."""
        record = self.ledger.transact(lambda tx: tx.messages.get(key))
        if record and not record.ts:
            ts = self.workspace.find(record.channel, record.marker, record.thread_ts)
            record = record.model_copy(update={"ts": ts, "digest": ""})
            self.remember(key, record)
        return record if record and record.ts else None

    def post(self, key: str, intent: MessageRecord, message: Message) -> None:
        self.remember(key, intent)
        ts = self.workspace.post(intent.channel, message, intent.marker, intent.thread_ts)
        self.remember(key, intent.model_copy(update={"ts": ts}))

    def remember(self, key: str, record: MessageRecord) -> None:
        self.ledger.transact(lambda tx: tx.messages.put(key, record))
