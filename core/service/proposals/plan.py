"""Works out every proposal's edits in a local checkout, each on top of the ones before it."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.artifacts.index import Index
from core.artifacts.plan import PlannedProposal
from core.artifacts.repository import Repository
from core.decision.remedies import open_remedies
from core.model.base import replace
from core.model.remedies.proposals import FileChange
from core.model.waste.findings import ScanResult
from core.repos.files import Files
from core.service.proposals.planner import ProposalPlanner


@dataclass(frozen=True)
class CheckoutPlan:
    """What `gpuwaste plan` would do to a checkout."""

    steps: Sequence[PlannedProposal]
    changes: Sequence[FileChange]
    """Each changed file once, from before the first step to after the last."""
    under_threshold: int
    """How many remedies were left out as not worth a card."""
    skipped: dict[str, str]
    """What is wrong with each file that could not be read."""


def plan_checkout(scan_result: ScanResult, files: Files, planner: ProposalPlanner) -> CheckoutPlan:
    """Plans the remedies that would get a card, the costliest first. It goes by no Snooze or Keep."""
    remedies = sorted(planner.remedies(scan_result, held=()), key=lambda remedy: -remedy.weekly_cost_usd)
    checkout = Repository(None, Index(files.contents, files.skipped))
    first_skipped = checkout.index.skipped
    steps = []
    changes: dict[str, FileChange] = {}
    changed_since_indexing: set[str] = set()
    for remedy in remedies:
        step = planner.plan_edits(remedy, [checkout], scan_result.inventory)
        # Indexing is slow. It only matters to a step that meets an earlier one, or may repeat an object that it added.
        may_clash = any(file.path in changed_since_indexing or file.before is None for file in step.files)
        if changed_since_indexing and may_clash:
            edited = {path: change.after.encode() for path, change in changes.items()}
            checkout = Repository(None, checkout.index.with_files(edited))
            changed_since_indexing.clear()
            step = planner.plan_edits(remedy, [checkout], scan_result.inventory)
        for file in step.files:
            changes[file.path] = replace(changes.get(file.path, file), after=file.after)
            changed_since_indexing.add(file.path)
        steps.append(step)

    under_threshold = len(open_remedies(scan_result, (), planner.decisions)) - len(remedies)
    return CheckoutPlan(steps, list(changes.values()), under_threshold, first_skipped | checkout.index.skipped)
