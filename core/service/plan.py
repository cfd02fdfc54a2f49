"""Work out every proposal's edits in a local checkout, each on top of the ones before it."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.artifacts.find import Repository
from core.artifacts.index import Index
from core.artifacts.render import Rendered
from core.decision.remedies import is_worth_a_card
from core.decision.settings import DecisionSettings
from core.model.findings import Survey
from core.model.proposals import FileChange
from core.repos.files import Files
from core.service.draft import Drafter


@dataclass(frozen=True)
class Plan:
    steps: Sequence[Rendered]
    changes: Sequence[FileChange]
    """Each file once, from before the first step to after the last."""
    under_threshold: int
    skipped: dict[str, str]


def plan(survey: Survey, files: Files, drafter: Drafter, settings: DecisionSettings) -> Plan:
    remedies = sorted(drafter.remedies(survey, ()), key=lambda remedy: -remedy.weekly_cost_usd)
    worthy = [remedy for remedy in remedies if is_worth_a_card(remedy, settings)]
    checkout = Repository(None, Index(files.contents, files.skipped))
    steps, skipped = [], checkout.index.skipped
    changes: dict[str, FileChange] = {}
    stale: set[str] = set()  # changed since the checkout was indexed
    for remedy in worthy:
        step = drafter.render(remedy, [checkout], survey)
        # Indexing is slow, and only matters to a step that meets an earlier one, or may repeat an object that it added.
        if stale and any(file.path in stale or file.before is None for file in step.files):
            edited = {path: change.after.encode() for path, change in changes.items()}
            checkout, stale = Repository(None, checkout.index.with_files(edited)), set()
            step = drafter.render(remedy, [checkout], survey)
        for file in step.files:
            changes[file.path] = changes.get(file.path, file).model_copy(update={"after": file.after})
            stale.add(file.path)
        steps.append(step)
    return Plan(steps, list(changes.values()), len(remedies) - len(worthy), skipped | checkout.index.skipped)
