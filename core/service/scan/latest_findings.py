"""Stores the latest finding on each workload by its id, so that a Snooze or Keep need not open the whole report."""

from collections.abc import Sequence

from core.ledger.store import LATEST, Transaction
from core.model.waste.findings import Finding, Report


def store_latest_findings(tx: Transaction, report: Report) -> None:
    latest = _gather(tx, report)
    for workload_id in set(tx.findings.names()) - latest.keys():
        tx.findings.delete(workload_id)
    for workload_id, finding in latest.items():
        tx.findings.put(workload_id, finding)


def findings_of(tx: Transaction, workload_ids: Sequence[str]) -> list[Finding]:
    """Returns the latest finding on each workload that has had one. So one that has woken since can still be kept."""
    stored = tx.findings.some(workload_ids)
    if stored.keys() >= set(workload_ids):
        return list(stored.values())
    # An offer can gain a workload between scans, as when Approve checks it again.
    # The report adds nothing, unless it is from a release that stored neither a directory nor findings by id.
    report = None if tx.directories.names() else tx.reports.get(LATEST)
    latest = _gather(tx, report) | stored
    return [finding for workload_id, finding in latest.items() if workload_id in workload_ids]


def _gather(tx: Transaction, report: Report | None) -> dict[str, Finding]:
    """Returns, by id, the latest finding on each workload that is in a report, a direct message or an offer."""
    latest_first = list(report.findings) if report else []
    latest_first += [Finding.model_validate(notice.finding) for notice in tx.notices.all().values()]
    for offer in tx.offers.all().values():
        latest_first += offer.proposal.counted

    latest: dict[str, Finding] = {}
    for finding in latest_first:
        latest.setdefault(finding.id, finding)
    return latest
