"""What approving and following up share: changing one offer, and saying why a scan did not make it again."""

from collections.abc import Callable

from core.actions import ACTIONS
from core.ledger.jobs import Job, ShowCard
from core.ledger.store import Ledger, Transaction
from core.model.remedies.offers import Offer
from core.model.remedies.proposals import Proposal
from core.model.waste.findings import ScanResult
from core.service.clicks.audit import record_change


def change_offer(ledger: Ledger, id_: str, change: Callable[[Offer], Offer], *jobs: Job) -> None:
    def work(tx: Transaction) -> None:
        if (offer := tx.offers.get(id_)) and (changed := change(offer)) != offer:
            tx.offers.put(id_, changed)
            record_change(tx, offer, changed)
            for job in (ShowCard(card=offer.card), *jobs):
                tx.enqueue(job)

    ledger.transact(work)


def why_unseen(shown: Proposal, scan_result: ScanResult) -> str | None:
    """What keeps a scan from being complete, as far as this proposal goes."""
    covered, workloads = {finding.key for finding in shown.findings}, scan_result.inventory.workloads
    reached = ACTIONS[shown.action].reach(shown.target, scan_result)
    blind = {workload.key for workload in reached if not all(pod.devices for pod in workload.pods)}
    if unseen := next((one for one in scan_result.unjudged if one.key in covered | blind), None):
        return f"{unseen.label} cannot be checked just now: {unseen.reason}."
    if not scan_result.inventory.keep_visible or any(workloads[key].keep_unknown for key in covered & workloads.keys()):
        return "A gpu-waste/keep annotation would be invisible just now."
    return None


def why_gone(shown: Proposal, scan_result: ScanResult) -> str:
    subject = shown.findings[0]
    if any(kept.key == subject.key for kept in scan_result.kept):
        return f"{subject.label} now has a keep annotation."
    if finding := next((f for f in scan_result.findings if f.key == subject.key and f.kind is subject.kind), None):
        if shown.action in finding.allowed_actions:
            return f"{subject.label} has been snoozed or kept."
        return f"It is no longer safe: {finding.refused_actions.get(shown.action, f'{subject.label} is in use')}."
    if subject.namespace is None:
        return f"{subject.label} {'is in use again' if subject.name in scan_result.inventory.nodes else 'has gone'}."
    if subject.key not in scan_result.inventory.workloads:
        return f"{subject.label} holds no GPU any more."
    return f"{subject.label} is working again."
