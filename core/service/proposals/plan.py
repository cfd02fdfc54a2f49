"""Works out every proposal's edits in a local checkout, each on top of the ones before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from core.artifacts.formats import is_readable
from core.artifacts.index import Index
from core.artifacts.plan import PlannedProposal, Touched
from core.artifacts.repository import Repository
from core.artifacts.unreadable import skipped_that_matter
from core.decision.remedies import open_remedies
from core.model.base import replace
from core.model.remedies.decisions import Hold
from core.model.remedies.proposals import FileChange
from core.model.waste.findings import ScanResult
from core.repos.local import LocalCheckout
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
    """What is wrong with each file that could not be read, and that could matter to one of the steps."""


def read_checkout(checkout: LocalCheckout) -> Repository:
    files = checkout.read(is_readable)
    return Repository(None, Index(files.contents, files.skipped, files.links), remotes=checkout.remotes())


def plan_checkout(
    scan_result: ScanResult, checkout: Repository, planner: ProposalPlanner, holds: Mapping[str, Hold]
) -> CheckoutPlan:
    """Plans the remedies that would get a card, the costliest first."""
    remedies = sorted(planner.remedies(scan_result, holds), key=lambda remedy: -remedy.weekly_cost_usd)
    steps = []
    changes: dict[str, FileChange] = {}
    edited: dict[str, str] = {}
    touched: set[Touched] = set()
    for remedy in remedies:
        step = planner.plan_edits(remedy, [checkout], scan_result.inventory, edited)
        # Edits to different objects only add to a file's text. The index is made again just for a step that changes
        # the same object as an earlier one, or that adds a file and so may repeat what an earlier one added.
        adds_a_file = any(file.before is None for file in step.files)
        if edited and (adds_a_file or step.touched & touched):
            checkout = replace(checkout, index=checkout.index.with_texts(edited))
            edited.clear()
            touched.clear()
            step = planner.plan_edits(remedy, [checkout], scan_result.inventory)
        for file in step.files:
            changes[file.path] = replace(changes.get(file.path, file), after=file.after)
            edited[file.path] = file.after
        touched |= step.touched
        steps.append(step)

    under_threshold = len(open_remedies(scan_result, holds, planner.decisions)) - len(remedies)
    names = {subject.name for remedy in remedies for subject in (remedy.target, *remedy.findings)}
    return CheckoutPlan(steps, list(changes.values()), under_threshold, skipped_that_matter(checkout, names, changes))
