"""Follow each pull request to its end, and keep it true while it is open."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime

import structlog

from core.actions import ACTIONS
from core.artifacts.pull_request import branch_for, describe, do_not_merge, withdrawn
from core.ledger.leases import exclusive
from core.ledger.store import Ledger
from core.model.errors import GpuWasteError
from core.model.findings import Survey
from core.model.offers import DECLINED_FOR, Event, Offer, Saving, State
from core.model.proposals import Proposal
from core.repos.pulls import Pull, Pulls
from core.service.draft import Drafter
from core.service.measure import measure
from core.service.offers import change_offer, why_gone, why_unseen
from core.service.repositories import Heads, Repositories

log = structlog.get_logger()


@dataclass(frozen=True)
class Follower:
    drafter: Drafter
    repositories: Repositories
    ledger: Ledger

    def poll(self) -> None:
        """One request for each open pull request."""
        self._each([State.OPENED], self._catch_up)

    def after_scan(self, survey: Survey, heads: Heads | None, now: datetime) -> None:
        """`heads` is None if the repositories could not be read."""

        def review(offer: Offer) -> None:
            if (pulls := self._catch_up(offer)) and heads:
                self._keep_true(offer, pulls, survey, heads)

        def expire(offer: Offer) -> None:
            if offer.closed_at and now >= offer.closed_at + DECLINED_FOR:
                self._change(offer, Event.EXPIRE, ending="may be proposed again")
            else:
                self._catch_up(offer)  # it may have been reopened

        self._each([State.DECLINED], expire)
        self._each([State.OPENED], review)
        self._each([State.MERGED], lambda offer: measure(self.ledger, offer, survey, now))

    def _each(self, states: Collection[State], step: Callable[[Offer], object]) -> None:
        for id_, seen in self.ledger.transact(lambda tx: tx.offers.all()).items():
            if seen.state in states:
                self._step(id_, states, step)

    def _step(self, id_: str, states: Collection[State], step: Callable[[Offer], object]) -> None:
        with exclusive(self.ledger.connection, f"pull:{id_}"):
            offer = self.ledger.transact(lambda tx: tx.offers.get(id_))
            try:
                if offer and offer.state in states:
                    step(offer)
            except GpuWasteError as error:  # the others go on, and this one is tried again next time
                log.warning("could not follow a pull request", url=offer and offer.pull_url, cause=str(error))

    def _catch_up(self, offer: Offer) -> Pulls | None:
        """Stores what has become of it, and gives its repository if it is still open."""
        if not (pulls := self.repositories.pulls(offer.proposal.repo)):
            self._change(offer, Event.WITHDRAW, ending="no longer followed, as its repository is not in the settings")
            return None
        pull = pulls.get(offer.number)
        self._record(offer, pull)
        return pulls if pull.is_open else None

    def _record(self, offer: Offer, pull: Pull, reason: str = "") -> None:
        if pull.merged_at:
            self._change(offer, Event.MERGE, closed_at=pull.merged_at, warning=None)
        elif pull.declined_at:
            self._change(offer, Event.CLOSE, closed_at=pull.declined_at, warning=None)
        elif pull.is_open:
            self._change(offer, Event.OPEN, closed_at=None)
        else:
            self._change(offer, Event.WITHDRAW, ending=f"withdrawn. {reason}".strip(". "), warning=None)

    def _keep_true(self, offer: Offer, pulls: Pulls, survey: Survey, heads: Heads) -> None:
        shown, action = offer.proposal, ACTIONS[offer.proposal.action]
        if why_unseen(shown, survey):
            return  # missing data closes nothing
        self._amend(offer, saving=Saving(held_before=action.gpus_held(shown, survey.inventory)))
        objection = self._objection(shown, survey) if action.frees_gpus else None
        built_on = pulls.built_on(branch_for(shown))
        if built_on is None:  # it is a person's now, so they are only told
            if objection and not offer.warning:
                pulls.comment_once(offer.number, do_not_merge(objection))
            self._amend(offer, warning=objection)
            return
        base = heads.bases[pulls.repo.name]
        if not objection and built_on != base.commit:
            again = self.drafter.render(shown, heads.indexed, survey)  # with the sizes that were approved
            if not (objection := _why_not_the_same(shown, again.proposal)):
                pulls.rebase(describe(offer, again.files, self.drafter.cluster), base)
                self._amend(offer, proposal=again.proposal)
        if objection:
            self._record(offer, pulls.withdraw(offer.number, withdrawn(objection)), objection)

    def _objection(self, shown: Proposal, survey: Survey) -> str | None:
        if not (fresh := self.drafter.again(shown, survey, self.ledger.standing_holds())):
            return why_gone(shown, survey)
        if ACTIONS[shown.action].has_outgrown(shown.advice.sizes, fresh.advice.sizes):
            return "The GPUs have since been used more than this change allows for."
        return None

    def _change(self, offer: Offer, event: Event, **changes: object) -> None:
        change_offer(self.ledger, offer.proposal.id, lambda stored: stored.after(event, **changes))

    def _amend(self, offer: Offer, **changes: object) -> None:
        change_offer(self.ledger, offer.proposal.id, lambda stored: stored.model_copy(update=changes))


def _why_not_the_same(shown: Proposal, again: Proposal) -> str | None:
    if again.no_edit_because:
        return f"The edit no longer applies: {again.no_edit_because}."
    is_same = again.repo == (shown.repo or again.repo) and again.paths == shown.paths
    return None if is_same else "The edit now belongs in other files than those that were approved."
