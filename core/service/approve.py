"""Open an approved proposal's pull request: once, and only if what was shown still holds."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from core.artifacts.pull_request import branch_for, describe, marker_for
from core.ledger.jobs import ShowCard
from core.ledger.leases import exclusive
from core.ledger.store import Ledger, Transaction
from core.model.findings import Survey
from core.model.proposals import Event, Offer, Proposal, State
from core.service.draft import Drafter
from core.service.scan import Scanner


@dataclass(frozen=True)
class Approver:
    scanner: Scanner
    drafter: Drafter
    ledger: Ledger

    def open_pull(self, id_: str, now: datetime) -> None:
        with exclusive(self.ledger.connection, f"pull:{id_}"):
            offer = self.ledger.transact(lambda tx: tx.offers.get(id_))
            if offer is None or offer.state is not State.APPROVED:
                return
            # GitHub is asked first, since an earlier try may have died just after opening it.
            opened = self.drafter.repo.open_pull_url(branch_for(offer.proposal), marker_for(offer))
            if url := opened or self._check_and_open(offer, now):
                self._update(id_, lambda stored: stored.after(Event.OPEN, pull_url=url))

    def give_up(self, id_: str, reason: str) -> None:
        self._update(id_, lambda stored: stored.after(Event.FAIL, setback=reason))

    def _check_and_open(self, offer: Offer, now: datetime) -> str | None:
        shown = offer.proposal
        survey = self.scanner.scan(now, cached=False)
        checkout, index = self.drafter.base()
        held = {key for key, hold in self.ledger.transact(lambda tx: tx.holds.all()).items() if hold.until > now}
        fresh = self.drafter.draft(survey, held, index).get(shown.id)
        covered = {finding.key for finding in shown.findings}
        if fresh is None and (unseen := next((u for u in survey.unjudged if u.key in covered), None)):
            self.give_up(shown.id, f"{unseen.label} cannot be checked just now: {unseen.reason}.")
        elif fresh is None:
            reason = _why_gone(shown, survey)
            self._update(shown.id, lambda stored: stored.after(Event.FAIL, setback=reason).after(Event.NOT_FOUND))
        elif fresh.proposal.revision != shown.revision or not fresh.files:
            changes = {"proposal": fresh.proposal, "setback": _why_different(shown, fresh.proposal)}
            self._update(shown.id, lambda stored: stored.after(Event.FAIL, **changes))
        else:
            return self.drafter.repo.open_pull(describe(offer, fresh.files), checkout)
        return None

    def _update(self, id_: str, change: Callable[[Offer], Offer]) -> None:
        def work(tx: Transaction) -> None:
            if offer := tx.offers.get(id_):
                tx.offers.put(id_, change(offer))
                tx.enqueue(ShowCard(card=offer.card))

        self.ledger.transact(work)


def _why_gone(shown: Proposal, survey: Survey) -> str:
    subject = shown.findings[0]
    if any(kept.key == subject.key for kept in survey.kept):
        return f"{subject.label} now has a keep annotation."
    if subject.key not in survey.inventory.workloads:
        return f"{subject.label} holds no GPU any more."
    if finding := next((f for f in survey.findings if f.key == subject.key and f.kind is subject.kind), None):
        return f"It is no longer safe: {finding.refused_actions.get(shown.action, 'it has been snoozed or kept')}."
    return f"{subject.label} is working again."


def _why_different(shown: Proposal, fresh: Proposal) -> str:
    same_workloads = {finding.key for finding in shown.findings} == {finding.key for finding in fresh.findings}
    what = "The lines to change" if same_workloads else "The workloads that this covers"
    return f"{what} are no longer those that were approved. This is how it stands now."
