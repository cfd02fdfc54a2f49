"""Opens the pull request that undoes a merged change, once, and follows it to its end.

It reads nothing from the cluster, since it gives GPUs back and must work while the metrics do not.
"""

from collections.abc import Callable

from core.artifacts.pull_request import restore_branch_for, restore_marker_for, restore_request_for
from core.ledger.jobs import ShowCard
from core.ledger.leases import exclusive
from core.ledger.store import Ledger, Transaction
from core.model.base import fingerprint, replace
from core.model.errors import GpuWasteError
from core.model.reasons import Reason, Wording
from core.model.remedies.decisions import AuditEvent, AuditKind
from core.model.remedies.offers import Offer, Restore, RestoreState, merge_id
from core.model.remedies.proposals import FileChange
from core.model.remedies.undo import undone
from core.repos.pulls import BaseCommit, Pull, Pulls
from core.repos.settings import RepoSettings
from core.service.clicks.audit import about_proposal
from core.service.clicks.lookup import merged_offer
from core.service.proposals.repositories import Repositories
from core.service.pulls.objections import Objection


class RestoreSetback(Wording):
    CHANGED_SINCE = (
        "What it changed in {path} has been changed or put back since, so gpuwaste will not guess. "
        "See to that file by hand."
    )
    CLOSED = "Its pull request #{number} was closed."


def open_restore(ledger: Ledger, repositories: Repositories, settings: RepoSettings, merge: str) -> None:
    """Opens the pull request that a Restore asked for. It can be repeated after a crash at any point."""
    with exclusive(ledger.connection, f"pull:{merge}"):
        offer = ledger.transact(lambda tx: merged_offer(tx, merge))
        if not offer or not offer.awaits_restore:
            return
        pulls = repositories.pulls(offer.proposal.repo)
        if not pulls:
            fail_restore(ledger, merge, Reason(Objection.REPOSITORY_REMOVED, repo=offer.proposal.repo))
            return

        # GitHub is asked first, since an earlier try may have died just after opening it.
        pull = pulls.latest_from(restore_branch_for(offer))
        if not (pull and (pull.is_open or restore_marker_for(offer) in pull.body)):
            base = repositories.base_of(pulls.repo)
            files, deleted = _undoing(offer, pulls, base)
            pull = pulls.put(restore_request_for(offer, files, deleted), base)
        pulls.ask_for_review(pull.number, settings.reviewers(pulls.repo.name, offer.proposal.teams))
        _store_state(ledger, merge, pull)


def follow_restore(ledger: Ledger, repositories: Repositories, offer: Offer) -> None:
    """Stores what has become of an offer's Restore, if its pull request was open."""
    pulls = repositories.pulls(offer.proposal.repo)
    if pulls and offer.restore and offer.restore.state is RestoreState.OPENED:
        _store_state(ledger, merge_id(offer.pull_url), pulls.get(offer.restore.number))


def fail_restore(ledger: Ledger, merge: str, reason: Reason) -> None:
    """Offers Restore again, with the reason why nothing was opened. The Keep that it made stays."""

    def fail(restore: Restore) -> Restore:
        is_asked = restore.state is RestoreState.ASKED
        return replace(restore, state=RestoreState.FAILED, setback=reason) if is_asked else restore

    _change_restore(ledger, merge, fail)


def _undoing(offer: Offer, pulls: Pulls, base: BaseCommit) -> tuple[list[FileChange], list[str]]:
    """Returns the files to change and those to delete, or raises if any of the merged lines has changed since."""
    files = []
    deleted = []
    for merged in pulls.changes_of(offer.number, offer.proposal.paths):
        today = pulls.text_at(merged.path, base.commit)
        if merged.before is None and today == merged.after:
            deleted.append(merged.path)
            continue
        restored = undone(merged.before, merged.after, today) if merged.before is not None and today else None
        if restored is None:
            raise GpuWasteError(str(Reason(RestoreSetback.CHANGED_SINCE, path=merged.path)))
        files.append(FileChange(path=merged.path, before=today, after=restored))
    return files, deleted


def _store_state(ledger: Ledger, merge: str, pull: Pull) -> None:
    def move_on(restore: Restore) -> Restore:
        if restore.state is not RestoreState.ASKED and restore.pull_url != pull.url:
            return restore
        if pull.is_open or pull.merged_at:
            return replace(
                restore, state=RestoreState.OPENED if pull.is_open else RestoreState.MERGED, pull_url=pull.url
            )
        return replace(restore, state=RestoreState.FAILED, setback=Reason(RestoreSetback.CLOSED, number=pull.number))

    _change_restore(ledger, merge, move_on)


def _change_restore(ledger: Ledger, merge: str, change: Callable[[Restore], Restore]) -> None:
    """Applies a change to a Restore as it is stored now, with its audit entry and the redrawing of its card."""

    def work(tx: Transaction) -> None:
        offer = merged_offer(tx, merge)
        if not offer or not offer.restore:
            return
        restore = change(offer.restore)
        if restore == offer.restore:
            return
        tx.offers.put(offer.proposal.id, replace(offer, restore=restore, waiting_for=None))
        tx.enqueue(ShowCard(card=offer.card))
        if restore.state is RestoreState.MERGED:
            event = AuditEvent(at=tx.now, what=AuditKind.RESTORED, pull_url=restore.pull_url)
            tx.audit.put(fingerprint(merge, restore.pull_url), about_proposal(event, offer.proposal))

    ledger.transact(work)
