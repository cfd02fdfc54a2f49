"""Work out every proposal's edits in a local checkout, each on top of the ones before it."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.artifacts.find import Repository
from core.artifacts.index import Index
from core.artifacts.plan import PlannedProposal
from core.decision.remedies import is_worth_a_card
from core.decision.settings import DecisionSettings
from core.model.base import replace
from core.model.remedies.proposals import FileChange
from core.model.waste.findings import ScanResult
from core.repos.files import Files
from core.service.proposals.planner import ProposalPlanner


@dataclass(frozen=True)
class CheckoutPlan:
    steps: Sequence[PlannedProposal]
    changes: Sequence[FileChange]
    """Each file once, from before the first step to after the last."""
    under_threshold: int
    skipped: dict[str, str]


def plan(scan_result: ScanResult, files: Files, planner: ProposalPlanner, settings: DecisionSettings) -> CheckoutPlan:
    remedies = sorted(planner.remedies(scan_result, ()), key=lambda remedy: -remedy.weekly_cost_usd)
    worthy = [remedy for remedy in remedies if is_worth_a_card(remedy, settings)]
    checkout = Repository(None, Index(files.contents, files.skipped))
    steps, skipped = [], checkout.index.skipped
    changes: dict[str, FileChange] = {}
    stale: set[str] = set()  # changed since the checkout was indexed
    for remedy in worthy:
        step = planner.plan_edits(remedy, [checkout], scan_result)
        # Indexing is slow, and only matters to a step that meets an earlier one, or may repeat an object that it added.
        if stale and any(file.path in stale or file.before is None for file in step.files):
            edited = {path: change.after.encode() for path, change in changes.items()}
            checkout, stale = Repository(None, checkout.index.with_files(edited)), set()
            step = planner.plan_edits(remedy, [checkout], scan_result)
        for file in step.files:
            changes[file.path] = replace(changes.get(file.path, file), after=file.after)
            stale.add(file.path)
        steps.append(step)
    return CheckoutPlan(steps, list(changes.values()), len(remedies) - len(worthy), skipped | checkout.index.skipped)
