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
from core.ledger.store import LATEST, Transaction
from core.model.base import replace
from core.model.waste.findings import Finding, FindingKind

log = structlog.get_logger()


@dataclass(frozen=True)
class NoticeDelivery:
    """Sends the direct messages about idle workloads, and edits them later."""

    poster: Poster

    def tell_all(self) -> None:
        """Tells every owner who is due a message, the costliest first.

        The cards are drawn again once, at the end, to name whoever could not be found.
        """
        ledger = self.poster.ledger
        before = ledger.transact(lambda tx: tx.notices.all())
        for workload in sorted(before, key=lambda key: -before[key].finding.weekly_cost_usd):
            try:
                self._tell(workload, only_edit=False)
            except SlackRefusedError as error:  # the others go on
                log.warning("an owner could not be told", workload=workload, cause=str(error))
                ledger.transact(partial(_mark_owner, workload=workload, is_unknown=True))
        ledger.transact(lambda tx: _show_cards_if_changed(tx, before))

    def show(self, workload: str) -> None:
        """Edits the message that a workload's owner already has, if they have one."""
        self._tell(workload, only_edit=True)

    def _tell(self, workload: str, only_edit: bool) -> None:
        """Edits a workload's message, or else posts it if it is due and the workload is neither snoozed nor kept."""
        ledger = self.poster.ledger
        is_shadow = self.poster.settings.shadow
        key = SHADOW + workload if is_shadow else workload
        with exclusive(ledger.connection, f"notice:{workload}"):
            record, hold = ledger.transact(lambda tx: (tx.notices.get(workload), tx.holds.get(workload)))
            if not record:
                return
            finding = Finding.model_validate(record.finding)
            as_of = None
            if only_edit and not record.is_due:
                # A Snooze or Keep also stops a message being due, though the workload is as idle as before.
                still_idle = ledger.transact(lambda tx: _still_idle(tx, workload))
                finding = still_idle or finding
                as_of = None if still_idle else record.at
            message = notice(finding, hold, self._stop_url(finding), is_shadow, as_of)
            old = self.poster.posted(key)
            if only_edit:
                if old:
                    self.poster.edit(key, old, message)
            elif record.is_due and not old and not hold:
                self._post(key, finding, message)

    def _post(self, key: str, finding: Finding, message: Message) -> None:
        """Sends a message, if its owner is found and it is their working time. Otherwise the next scan tries again."""
        settings = self.poster.settings
        workspace = self.poster.workspace
        email = settings.email_of(finding.user or "")
        person = workspace.person(email) if email else None
        self.poster.ledger.transact(lambda tx: _mark_owner(tx, finding.key, is_unknown=not person))
        if not person:
            log.warning("owner not found in Slack; set email_domain or user_emails", user=finding.user)
            return
        their_time = self.poster.ledger.clock().astimezone(person.zone)
        if settings.working_hours and not settings.working_hours.include(their_time):
            return
        if not settings.shadow:
            self.poster.post(key, workspace.direct_channel(person.id), message)
        elif self._has_room_in_the_shadow():
            self.poster.post(key, self.poster.platform_channel(), message)

    def _has_room_in_the_shadow(self) -> bool:
        """Whether the platform channel may get another owner's message. Shadow mode caps them as it caps cards."""
        settings = self.poster.settings
        since = settings.cap_counts_from(self.poster.ledger.clock())
        messages = self.poster.ledger.transact(lambda tx: tx.messages.all())
        recent = [
            key for key, message in messages.items() if key.startswith(SHADOW) and message.was_posted_since(since)
        ]
        return len(recent) < settings.cards_per_channel

    def _stop_url(self, finding: Finding) -> str | None:
        """Returns the page of JupyterHub or Kubeflow on which a notebook can be stopped, if its address is set."""
        urls = self.poster.settings.notebook_urls
        url = urls.get(finding.namespace or "") or urls.get("*")
        if not (finding.is_notebook and url):
            return None
        root = str(url).rstrip("/").removesuffix("/hub/home").removesuffix("/hub")
        page = "hub/home" if finding.object_kind == "Pod" else f"_/jupyter/?ns={quote(finding.namespace or '')}"
        return f"{root}/{page}"


def _still_idle(tx: Transaction, workload: str) -> Finding | None:
    """Returns the latest scan's finding that a workload is idle, if it has one."""
    report = tx.reports.get(LATEST)
    findings = report.findings if report else ()
    return next((one for one in findings if one.key == workload and one.kind is FindingKind.IDLE), None)


def _mark_owner(tx: Transaction, workload: str, is_unknown: bool) -> None:
    """Records whether a workload's owner was found in Slack, so that the team's card can name one who was not."""
    record = tx.notices.get(workload)
    if record and record.owner_unknown != is_unknown:
        tx.notices.put(workload, replace(record, owner_unknown=is_unknown))


def _show_cards_if_changed(tx: Transaction, before: Mapping[str, NoticeRecord]) -> None:
    """Queues a redraw of every card, if any owner has been found or lost since `before`."""
    if any(before[key].owner_unknown != now.owner_unknown for key, now in tx.notices.some(list(before)).items()):
        for card in tx.cards.all():
            tx.enqueue(ShowCard(card=card, is_routine=True))
