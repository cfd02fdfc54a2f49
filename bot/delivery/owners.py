"""Finds the owner of an idle workload in Slack, and tells them once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

import structlog

from bot.blocks.kit import Message
from bot.blocks.notice import notice
from bot.delivery.posting import Poster
from bot.delivery.workspace import SlackRefusedError
from core.ledger.jobs import ShowCard
from core.ledger.leases import exclusive
from core.ledger.records import SHADOW, NoticeRecord
from core.ledger.store import Transaction
from core.model.base import replace
from core.model.waste.findings import Finding

log = structlog.get_logger()


@dataclass(frozen=True)
class Owners:
    poster: Poster

    def tell_all(self) -> None:
        """The costliest first. The cards are drawn again once, at the end, to name whoever could not be found."""
        ledger = self.poster.ledger
        before = ledger.transact(lambda tx: tx.notices.all())
        for workload in sorted(before, key=lambda key: -before[key].finding.weekly_cost_usd):
            try:
                self._tell(workload, only_edit=False)
            except SlackRefusedError as error:  # the others go on
                log.warning("an owner could not be told", workload=workload, cause=str(error))
                ledger.transact(partial(_mark, workload=workload, is_unknown=True))
        ledger.transact(lambda tx: _show_cards_if_changed(tx, before))

    def show(self, workload: str) -> None:
        self._tell(workload, only_edit=True)

    def _tell(self, workload: str, only_edit: bool) -> None:
        ledger, is_shadow = self.poster.ledger, self.poster.settings.shadow
        key = SHADOW * is_shadow + workload
        with exclusive(ledger.connection, f"notice:{workload}"):
            record, hold = ledger.transact(lambda tx: (tx.notices.get(workload), tx.holds.get(workload)))
            if not record:
                return
            finding = Finding.model_validate(record.finding)
            message = notice(finding, hold, self._stop_url(finding), is_shadow, None if record.is_due else record.at)
            if (old := self.poster.posted(key)) and only_edit:
                self.poster.edit(key, old, message)
            elif not (old or only_edit or hold) and record.is_due:
                self._post(key, finding, message)

    def _post(self, key: str, finding: Finding, message: Message) -> None:
        """What has to wait is tried again after the next scan."""
        settings, workspace, now = self.poster.settings, self.poster.workspace, self.poster.ledger.clock()
        person = (email := settings.email_of(finding.user or "")) and workspace.person(email)
        self.poster.ledger.transact(lambda tx: _mark(tx, finding.key, is_unknown=not person))
        if not person:
            log.warning("owner not found in Slack; set email_domain or user_emails", user=finding.user)
        elif settings.working_hours and not settings.working_hours.include(now.astimezone(person.zone)):
            return
        elif not settings.shadow:
            self.poster.post(key, workspace.direct_channel(person.id), message)
        elif self._has_room_in_the_shadow():
            self.poster.post(key, self.poster.platform_channel(), message)

    def _has_room_in_the_shadow(self) -> bool:
        settings, ledger = self.poster.settings, self.poster.ledger
        since, messages = settings.cap_counts_from(ledger.clock()), ledger.transact(lambda tx: tx.messages.all())
        recent = [key for key, m in messages.items() if key.startswith(SHADOW) and m.posted_at and m.posted_at >= since]
        return len(recent) < settings.cards_per_channel

    def _stop_url(self, finding: Finding) -> str | None:
        urls = self.poster.settings.notebook_urls
        if not (finding.is_notebook and (url := urls.get(finding.namespace or "") or urls.get("*"))):
            return None
        page = "hub/home" if finding.object_kind == "Pod" else f"_/jupyter/?ns={quote(finding.namespace or '')}"
        return f"{str(url).rstrip('/').removesuffix('/hub/home').removesuffix('/hub')}/{page}"


def _mark(tx: Transaction, workload: str, is_unknown: bool) -> None:
    """So that the team's card names an owner who cannot be told."""
    if (record := tx.notices.get(workload)) and record.owner_unknown != is_unknown:
        tx.notices.put(workload, replace(record, owner_unknown=is_unknown))


def _show_cards_if_changed(tx: Transaction, before: Mapping[str, NoticeRecord]) -> None:
    if any(before[key].owner_unknown != now.owner_unknown for key, now in tx.notices.some(list(before)).items()):
        for card in tx.cards.all():
            tx.enqueue(ShowCard(card=card, is_routine=True))
