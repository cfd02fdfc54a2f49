"""Finds what a name in a command stands for, among the findings, the Snoozes and Keeps, and the trail.

A name is first looked up among all that the latest scan saw. So one that has nothing to show never gets the answer for
a similar name that has.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from core.ledger.store import LATEST, Transaction
from core.model.base import replace
from core.model.directory import Directory
from core.model.errors import QuestionError
from core.model.names import NOBODYS, PLATFORM, all_names, as_model, known_as, own_names, shown_name, suggestion
from core.model.remedies.decisions import AuditEvent, Hold
from core.model.remedies.offers import Offer, merge_id
from core.model.waste.findings import Report, Subject
from core.model.waste.named_part import NamedPart
from core.model.words import listing

Names = Mapping[Subject, set[str]]
"""The names under which each workload or node can be asked about."""


def stored_directory(tx: Transaction) -> Directory:
    """Returns the workloads and nodes of the latest scan, which are none before the first."""
    return tx.directories.get(LATEST) or Directory()


def report_named(tx: Transaction, typed: str, report: Report) -> NamedPart:
    """Returns the part of a report that a name stands for, which may have no findings.

    The platform's are those that no team owns, and those that are on its cards.
    """
    directory = stored_directory(tx)
    names = _names_by_subject(tx, report, directory, typed)
    bill = tx.window_bills.get(LATEST)
    lines = [line for day in bill.days for line in day.lines] if bill else []
    billed = {name for line in lines for name in (line.team, line.namespace, line.pool) if name}
    known = billed.union({PLATFORM, NOBODYS}, as_model(typed, {line.model for line in lines}), *names.values())
    name = known_as(typed, known, names)
    if not name:
        raise QuestionError(f"The latest scan saw nothing named {typed}. {suggestion(typed, known)}")
    keys = {subject.key for subject, its_names in names.items() if name in its_names}
    return NamedPart.of(report, name, keys, directory)


def holds_named(tx: Transaction, typed: str, holds: Sequence[Hold]) -> list[Hold]:
    """Returns the holds under a name, and raises if there is none. A workload's own name comes before any group's."""
    directory = stored_directory(tx)
    listed = {workload.key: workload.own_names for workload in directory.workloads}
    own = {hold: own_names(hold.subject, hold.owner) | listed.get(hold.subject.key, set()) for hold in holds}
    names = _with_holds(_names_by_subject(tx, tx.reports.get(LATEST), directory, typed), holds)
    name = _name_meant(typed, names)
    named = [hold for hold in holds if name in own[hold]] or [hold for hold in holds if name in names[hold.subject]]
    if named:
        return named
    hint = "" if name else suggestion(typed, {hold.name for hold in holds}.union(*own.values()))
    raise QuestionError(f"There is no such Snooze or Keep as {typed}. {hint}".rstrip())


def merged_offer(tx: Transaction, merge: str) -> Offer | None:
    """Returns the offer that a merge's id stands for, while its record lasts."""
    return next((one for one in tx.offers.all().values() if one.was_merged and merge_id(one.pull_url) == merge), None)


def merge_named(tx: Transaction, typed: str) -> Offer:
    """Returns the one merged change that a name or a pull request's number stands for, and raises if there is none."""
    names = _latest_names(tx, typed)
    merges = []
    for offer in tx.offers.all().values():
        if offer.was_merged:
            its_names = {f"#{offer.number}", str(offer.number), *own_names(offer.proposal.target, None)}
            for finding in offer.proposal.counted:
                its_names |= all_names(finding, typed) | names[finding.subject]
            merges.append((offer, its_names))
    name = _name_meant(typed, names, *(its_names for _, its_names in merges))
    named = [offer for offer, its_names in merges if name in its_names]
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
    holds = list(tx.standing_holds().values())
    if typed:
        names = _with_holds(_latest_names(tx, typed), holds)
        of_event = {event: {*event.workloads, *(event.teams or [PLATFORM])} for event in events}
        for event in events:
            of_event[event].update(label.rpartition("/")[2] for label in event.workloads)
        name = _name_meant(typed, names, *of_event.values())
        if not name:
            hint = suggestion(typed, set().union(*names.values(), *of_event.values()))
            raise QuestionError(f"Nothing named {typed} has been decided on. {hint}".rstrip())
        holds = [hold for hold in holds if name in names[hold.subject]]
        labels = {subject.label for subject, its_names in names.items() if name in its_names}
        events = [event for event in events if name in of_event[event] or labels.intersection(event.workloads)]

    shown = {subject.label: shown_name(subject, user) for subject, user in _owned(tx)}
    return holds, [replace(one, workloads=tuple(shown.get(label, label) for label in one.workloads)) for one in events]


def _name_meant(typed: str, names: Names, *more_names: set[str]) -> str | None:
    return known_as(typed, {PLATFORM, NOBODYS}.union(*names.values(), *more_names), names)


def _with_holds(names: Names, holds: Iterable[Hold]) -> Names:
    """Adds the names of some holds, whose workloads may have gone since."""
    of_holds = {hold.subject: {hold.team or PLATFORM, *own_names(hold.subject, hold.owner)} for hold in holds}
    return {**names, **{subject: its_names | names.get(subject, set()) for subject, its_names in of_holds.items()}}


def _latest_names(tx: Transaction, typed: str) -> Names:
    return _names_by_subject(tx, tx.reports.get(LATEST), stored_directory(tx), typed)


def _names_by_subject(tx: Transaction, report: Report | None, directory: Directory, typed: str) -> Names:
    """Returns every name of each workload and node that the latest scan saw, or that is on a card.

    What someone `typed` is among the names of those whose GPUs' model it fits.
    """
    names: dict[Subject, set[str]] = defaultdict(set)
    findings = report.findings if report else ()
    with_findings = {finding.key for finding in findings}
    for finding in findings:
        names[finding.subject] |= all_names(finding, typed)
    for skipped in (*report.kept, *report.unjudged) if report else ():
        names[skipped.subject] |= own_names(skipped, None)
    for workload in directory.workloads:
        # A finding is counted in only one pool and model, as on its card, even if its workload spans several.
        hardware = set() if workload.key in with_findings else directory.hardware_names(workload.nodes, typed)
        names[workload.subject] |= workload.own_names | workload.group_names | hardware
    for node in directory.pool_of_node:
        subject = Subject(namespace=None, name=node, object_kind="Node")
        names[subject] |= {node} | directory.hardware_names([node], typed)
    for offer in tx.offers.all().values():
        for finding in offer.proposal.counted:
            names[finding.subject] |= own_names(finding, finding.user) | as_model(typed, [finding.gpu_model])
        for finding in offer.proposal.findings if offer.proposal.team is None else ():
            names[finding.subject].add(PLATFORM)
    return names


def _owned(tx: Transaction) -> list[tuple[Subject, str]]:
    owners = tx.owners.get(LATEST)
    return [(Subject.model_validate(owned), owned.user) for owned in owners.workloads] if owners else []
