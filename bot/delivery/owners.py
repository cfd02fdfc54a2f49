"""Finds the owner of an idle workload in Slack, asks them once, and warns them before a hub stops their notebook."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple
from urllib.parse import quote

import structlog

from bot.blocks.kit import Message
from bot.blocks.notice import Outdated, notice, outdated, stopped
from bot.delivery.posting import Poster
from bot.delivery.workspace import Person, SlackRefusedError
from core.ledger.jobs import ShowCard
from core.ledger.leases import exclusive
from core.ledger.notebook_records import STOPPED, AnswerRecord, WarningEnding, WarningRecord
from core.ledger.records import SHADOW, MessageRecord, NoticeRecord
from core.ledger.store import LATEST, Transaction
from core.model.base import replace
from core.model.cluster.notebooks import NotebookSettings
from core.model.manual import FOR_RESEARCHERS
from core.model.reasons import Reason
from core.model.remedies.decisions import Hold
from core.model.waste.findings import Finding, FindingKind
from core.service.notebooks.warnings import ending_of, hub_that_would_stop

log = structlog.get_logger()


class _State(NamedTuple):
    """All that the ledger has on one workload's messages."""

    notice: NoticeRecord | None
    hold: Hold | None
    warning: WarningRecord | None
    answer: AnswerRecord | None
    hub_namespace: str | None
    """That of the hub which would stop it after a warning, if any would."""


@dataclass(frozen=True)
class NoticeDelivery:
    """Sends the direct messages about idle workloads, and edits them later."""

    poster: Poster
    notebooks: NotebookSettings

    def tell_all(self) -> None:
        """Tells every owner who is due a message, the costliest first.

        The cards are drawn again once, at the end, to name whoever could not be found.
        """
        ledger = self.poster.ledger
        before = ledger.transact(lambda tx: tx.notices.all())
        costliest_first = sorted(before, key=lambda key: -before[key].finding.weekly_cost_usd)
        gone = ledger.transact(lambda tx: {*tx.warnings.names(), *tx.answers.names()}) - before.keys()
        for workload in [*sorted(gone), *costliest_first]:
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
        """Brings a workload's messages up to date, and unless `only_edit`, posts one that is due."""
        ledger = self.poster.ledger
        with exclusive(ledger.connection, f"notice:{workload}"):
            self._end_warning(workload)
            self._end_answer(workload)
            state = ledger.transact(lambda tx: self._read(tx, workload))
            if not state.notice:
                return
            old = self.poster.posted(self._key(workload))
            shown_until = state.answer.until if state.answer else None
            if old and (only_edit or shown_until != (state.hold.until if state.hold else None)):
                self._edit(state, state.notice, old)
            if only_edit or state.hold or state.warning or not state.notice.is_due:
                return
            # An edit notifies nobody, so a warning is always a new message.
            if not old or state.hub_namespace:
                self._post(state.notice, state.hub_namespace, old)

    def _read(self, tx: Transaction, workload: str) -> _State:
        record = tx.notices.get(workload)
        hold = tx.holds.get(workload)
        may_warn = not self.poster.settings.shadow
        return _State(
            notice=record,
            hold=hold if hold and hold.until > tx.now else None,
            warning=tx.warnings.get(workload),
            answer=tx.answers.get(workload),
            hub_namespace=hub_that_would_stop(tx, record, self.notebooks) if record and may_warn else None,
        )

    def _edit(self, state: _State, record: NoticeRecord, old: MessageRecord) -> None:
        """Redraws a message. While it shows a Snooze or Keep, that is noted, and any warning is void."""
        ledger = self.poster.ledger
        finding = Finding.model_validate(record.finding)
        workload = finding.key
        as_of = None
        if not record.is_due:
            # A Snooze or Keep also stops a message being due, though the workload is as idle as before.
            still_idle = ledger.transact(lambda tx: _still_idle(tx, workload))
            finding = still_idle or finding
            as_of = None if still_idle else record.at
        answer = AnswerRecord(finding=record.finding, message=old, until=state.hold.until) if state.hold else None
        ledger.transact(lambda tx: _note_answer(tx, workload, answer))
        warning = state.warning
        stop_at = warning.stop_at if warning and not (warning.ending or warning.was_answered) else None
        message = self._notice(finding, state.hold, as_of, stop_at)
        self.poster.edit(self._key(workload), old, message)

    def _post(self, record: NoticeRecord, hub_namespace: str | None, old: MessageRecord | None) -> None:
        """Sends a message, if its owner is found and it is their working time. Otherwise the next scan tries again.

        With `hub_namespace` it is a warning, which is stored only once Slack has taken it.
        """
        poster = self.poster
        finding = Finding.model_validate(record.finding)
        key = self._key(finding.key)
        person = self._owner(finding)
        poster.ledger.transact(lambda tx: _mark_owner(tx, finding.key, is_unknown=not person))
        if not person:
            log.warning("owner not found in Slack; set email_domain or user_emails", user=finding.user)
            return
        if not self._is_at_work(person):
            return
        if poster.settings.shadow:
            if self._has_room_in_the_shadow():
                poster.post(key, poster.platform_channel(), self._notice(finding))
            return

        now = poster.ledger.clock()
        stop_at = now + timedelta(hours=self.notebooks.culler_notice_hours)
        message = self._notice(finding, stop_at=stop_at if hub_namespace else None)
        poster.post(
            key, poster.workspace.direct_channel(person.id), message, replaces=old and replace(old, replaces=None)
        )
        if hub_namespace and (sent := poster.posted(key)):
            warning = WarningRecord(
                finding=record.finding, message=sent, hub_namespace=hub_namespace, warned_at=now, stop_at=stop_at
            )
            poster.ledger.transact(lambda tx: tx.warnings.put(finding.key, warning))
        if old:
            poster.rewrite(old, outdated(finding, Reason(Outdated.WARNED)))

    def _end_warning(self, workload: str) -> None:
        """If a warning no longer stands, says so in its message, and tells the owner if their notebook was stopped."""
        poster = self.poster
        warning = poster.ledger.transact(lambda tx: _ended_warning(tx, workload))
        if not warning:
            return
        finding = Finding.model_validate(warning.finding)
        if not warning.was_answered:  # or the message would lose its Undo
            why = Outdated.SPARED if warning.ending is WarningEnding.SPARED else Outdated.GONE
            poster.rewrite(warning.message, outdated(finding, Reason(why)))
        if warning.ending is WarningEnding.STOPPED and not poster.posted(STOPPED + workload):
            person = self._owner(finding)
            if person and not self._is_at_work(person):
                return
            if person and not poster.settings.shadow:
                poster.post(STOPPED + workload, warning.message.channel, stopped(finding, self._stop_url(finding)))

        def forget(tx: Transaction) -> None:
            tx.warnings.delete(workload)
            tx.messages.delete(STOPPED + workload)

        poster.ledger.transact(forget)

    def _end_answer(self, workload: str) -> None:
        """If the Snooze or Keep in a message has run out, says so there, and forgets it so that the owner is asked."""
        poster = self.poster
        state = poster.ledger.transact(lambda tx: self._read(tx, workload))
        answer = state.answer
        if not answer or state.hold:
            return
        finding = Finding.model_validate(answer.finding)
        has_run_out = answer.until <= poster.ledger.clock()
        if not has_run_out and state.notice:
            return  # it was undone, and the same message asks again
        why = Reason(Outdated.RAN_OUT, until=answer.until) if has_run_out else Reason(Outdated.GONE)
        poster.rewrite(answer.message, outdated(finding, why))

        def forget(tx: Transaction) -> None:
            tx.answers.delete(workload)
            for key, message in tx.messages.some([workload, SHADOW + workload]).items():
                if message.marker == answer.message.marker:
                    tx.messages.delete(key)

        poster.ledger.transact(forget)

    def _key(self, workload: str) -> str:
        return SHADOW + workload if self.poster.settings.shadow else workload

    def _owner(self, finding: Finding) -> Person | None:
        email = self.poster.settings.email_of(finding.user or "")
        return self.poster.workspace.person(email) if email else None

    def _is_at_work(self, person: Person) -> bool:
        hours = self.poster.settings.working_hours
        return not hours or hours.include(self.poster.ledger.clock().astimezone(person.zone))

    def _has_room_in_the_shadow(self) -> bool:
        """Whether the platform channel may get another owner's message. Shadow mode caps them as it caps cards."""
        settings = self.poster.settings
        since = settings.cap_counts_from(self.poster.ledger.clock())
        messages = self.poster.ledger.transact(lambda tx: tx.messages.all())
        recent = [
            key for key, message in messages.items() if key.startswith(SHADOW) and message.was_posted_since(since)
        ]
        return len(recent) < settings.cards_per_channel

    def _notice(
        self, finding: Finding, hold: Hold | None = None, as_of: datetime | None = None, stop_at: datetime | None = None
    ) -> Message:
        settings = self.poster.settings
        help_url = settings.manual_page(FOR_RESEARCHERS)
        return notice(finding, hold, self._stop_url(finding), settings.shadow, as_of, stop_at, help_url)

    def _stop_url(self, finding: Finding) -> str | None:
        """Returns the page of JupyterHub or Kubeflow on which a notebook can be stopped, if its address is set."""
        urls = self.poster.settings.notebook_urls
        namespace = finding.namespace or ""
        url = urls.get(namespace) or urls.get(self.notebooks.hub_namespace(namespace)) or urls.get("*")
        if not (finding.is_notebook and url):
            return None
        root = str(url).rstrip("/").removesuffix("/hub/home").removesuffix("/hub")
        page = "hub/home" if finding.object_kind == "Pod" else f"_/jupyter/?ns={quote(namespace)}"
        return f"{root}/{page}"


def _ended_warning(tx: Transaction, workload: str) -> WarningRecord | None:
    """Returns a workload's warning if it no longer stands. Its ending is stored first, in case Slack is down."""
    warning = tx.warnings.get(workload)
    if not warning:
        return None
    ending = ending_of(tx, warning, tx.notices.get(workload))
    if not ending:
        return None
    ended = replace(warning, ending=ending)
    tx.warnings.put(workload, ended)
    return ended


def _note_answer(tx: Transaction, workload: str, answer: AnswerRecord | None) -> None:
    """Stores whether a message shows a Snooze or Keep. One voids the warning, so that after it a new one is needed.

    The warning's record stays, since the answer may have come just after the stop, and its owner must hear of that.
    """
    if not answer:
        tx.answers.delete(workload)
        return
    warning = tx.warnings.get(workload)
    tx.answers.put(workload, answer)
    if warning and not warning.ending:
        tx.warnings.put(workload, replace(warning, was_answered=True))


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
