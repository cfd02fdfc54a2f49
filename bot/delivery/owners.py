"""Finds the owner of an idle notebook in Slack, and tells them once."""

import uuid
from dataclasses import dataclass

import structlog

from bot.blocks.notice import notice
from bot.delivery.posting import Poster
from bot.delivery.settings import DeliverySettings
from core.ledger.leases import exclusive
from core.ledger.records import MessageRecord
from core.model.findings import Finding

log = structlog.get_logger()


@dataclass(frozen=True)
class Owners:
    poster: Poster
    settings: DeliverySettings

    def tell(self, workload: str) -> None:
        with exclusive(self.poster.ledger.connection, f"notice:{workload}"):
            record = self.poster.ledger.transact(lambda tx: tx.notices.get(workload))
            if not record or self.poster.posted(workload):
                return
            finding = Finding.model_validate(record.finding)
            email = self._email(finding.user or "")
            if channel := email and self.poster.workspace.direct_channel(email):
                self.poster.post(workload, MessageRecord(channel=channel, marker=uuid.uuid4().hex), notice(finding))
            else:
                log.warning("owner not found in Slack; set email_domain or user_emails", user=finding.user)

    def _email(self, user: str) -> str | None:
        """Never by Slack handle: a namesake would get another person's message."""
        if user in self.settings.user_emails:
            return self.settings.user_emails[user]
        if "@" in user:
            return user
        return self.settings.email_domain and f"{user}@{self.settings.email_domain.removeprefix('@')}"
