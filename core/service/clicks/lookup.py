"""Finds what a name in a command stands for, among the findings, the Snoozes and Keeps, and the trail."""

from collections.abc import Sequence

from core.ledger.store import LATEST, Transaction
from core.model.base import replace
from core.model.errors import QuestionError
from core.model.names import PLATFORM, all_names, known_as, own_names, shown_name, suggestion
from core.model.remedies.decisions import AuditEvent, Hold
from core.model.remedies.offers import Offer, merge_id
from core.model.waste.findings import Finding, Subject
from core.model.words import listing


def findings_named(tx: Transaction, typed: str) -> tuple[str, list[Finding]]:
    """Returns the name that someone meant, and the latest scan's findings under it, which may be none.

    The platform's are those that no team owns, and those that are on its cards.
    """
    report = tx.reports.get(LATEST)
    findings = report.findings if report else ()
    names = _names_by_key(tx)
    known = {PLATFORM}.union(*names.values())
    bill = tx.window_bills.get(LATEST)
    for day in bill.days if bill else ():
        known.update(name for line in day.lines for name in (line.team, line.namespace, line.pool) if name)
    name = known_as(typed, known)
    if not name:
        raise QuestionError(f"The latest scan has no finding for anything named {typed}. {suggestion(typed, known)}")
    return name, [finding for finding in findings if name in names[finding.key]]


def holds_named(tx: Transaction, typed: str, holds: Sequence[Hold]) -> list[Hold]:
    """Returns the holds under a name, and raises if there is none. A workload's own name comes before any group's."""
    names = _names_by_key(tx)
    own = {hold: own_names(hold.subject, hold.owner) for hold in holds}
    wider = {hold: {hold.team or PLATFORM, *names.get(hold.subject.key, ())} for hold in holds}
    for names_of in (own, wider):
        if name := known_as(typed, set().union(*names_of.values())):
            return [hold for hold in holds if name in names_of[hold]]
    hint = suggestion(typed, {hold.name for hold in holds}.union(*own.values()))
    raise QuestionError(f"There is no such Snooze or Keep as {typed}. {hint}".rstrip())


def merged_offer(tx: Transaction, merge: str) -> Offer | None:
    """Returns the offer that a merge's id stands for, while its record lasts."""
    return next((one for one in tx.offers.all().values() if one.was_merged and merge_id(one.pull_url) == merge), None)


def merge_named(tx: Transaction, typed: str) -> Offer:
    """Returns the one merged change that a name or a pull request's number stands for, and raises if there is none."""
    merges = []
    for offer in tx.offers.all().values():
        if offer.was_merged:
            names = {f"#{offer.number}", str(offer.number), *own_names(offer.proposal.target, None)}
            merges.append((offer, names.union(*map(all_names, offer.proposal.counted))))
    name = known_as(typed, set().union(*(names for _, names in merges)))
    named = [offer for offer, names in merges if name in names]
    named = [offer for offer in named if offer.can_be_restored] or named[:1]
    if len(named) == 1:
        return named[0]

    choices = named or [offer for offer, _ in merges if offer.can_be_restored]
    if not choices:
        raise QuestionError("gpuwaste has no record of a merged change that could be restored.")
    lead = "Nothing was restored. Give the name or the number of one of"
    raise QuestionError(f"{lead} {listing([f'#{one.number} ({one.proposal.advice.title})' for one in choices], 10)}.")


def decisions_named(tx: Transaction, typed: str, events: Sequence[AuditEvent]) -> tuple[list[Hold], list[AuditEvent]]:
    """Returns the standing holds and those of some events that a name stands for. An empty name stands for all.

    The events name their workloads as the cards do.
    """
    names = _names_by_key(tx)
    holds = list(tx.standing_holds().values())
    if typed:
        of_hold = {hold: {hold.team or PLATFORM, *own_names(hold.subject, hold.owner)} for hold in holds}
        for hold in holds:
            of_hold[hold].update(names.get(hold.subject.key, ()))
        of_event = {event: {*event.workloads, *(event.teams or [PLATFORM])} for event in events}
        for event in events:
            of_event[event].update(label.rpartition("/")[2] for label in event.workloads)
        known = set().union(*names.values(), *of_hold.values(), *of_event.values())
        name = known_as(typed, known)
        if not name:
            raise QuestionError(f"Nothing named {typed} has been decided on. {suggestion(typed, known)}".rstrip())
        holds = [hold for hold in holds if name in of_hold[hold]]
        labels = {label for its_names in names.values() if name in its_names for label in its_names}
        events = [event for event in events if name in of_event[event] or labels.intersection(event.workloads)]

    shown = {subject.label: shown_name(subject, user) for subject, user in _owned(tx)}
    return holds, [replace(one, workloads=tuple(shown.get(label, label) for label in one.workloads)) for one in events]


def _names_by_key(tx: Transaction) -> dict[str, set[str]]:
    """Returns every name of each workload and node that the latest scan told anyone of."""
    names = {subject.key: own_names(subject, user) for subject, user in _owned(tx)}
    report = tx.reports.get(LATEST)
    if not report:
        return names
    for subject in (*report.kept, *report.unjudged):
        names.setdefault(subject.key, set()).update(own_names(subject, None))
    for finding in report.findings:
        names.setdefault(finding.key, set()).update(all_names(finding))
    for offer in tx.offers.all().values():
        for finding in offer.proposal.findings if offer.proposal.team is None else ():
            names.setdefault(finding.key, set()).add(PLATFORM)
    return names


def _owned(tx: Transaction) -> list[tuple[Subject, str]]:
    owners = tx.owners.get(LATEST)
    return [(Subject.model_validate(owned), owned.user) for owned in owners.workloads] if owners else []
