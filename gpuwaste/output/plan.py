"""A plan as a patch that `git apply` takes, with every word about it in a comment."""

import difflib
import io
import sys
import textwrap
from collections.abc import Iterator

from core.model.remedies.footnotes import cautions, pricing
from core.model.remedies.proposals import FileChange, Proposal
from core.model.waste.findings import ScanResult
from core.model.words import count, dollars, duration, listing, printable
from core.service.proposals.plan import CheckoutPlan
from gpuwaste.output.terminal import terminal, text

WIDTH = 76
MOST_FINDINGS = 5
MOST_NOTES = 3
MOST_SKIPPED = 20
STYLES = {"##": "bold", "# ": "dim", "--": "bold", "++": "bold", "@@": "cyan", "+": "green", "-": "red"}


def print_plan(plan: CheckoutPlan) -> None:
    console = terminal()
    for step in sorted(plan.steps, key=lambda step: not step.files):  # stable, since edits build on one another
        for line in [*_about(step.proposal), *(line for file in step.files for line in diff_of(file)), ""]:
            if console.is_terminal:
                style = STYLES.get(line[:2]) or STYLES.get(line[:1], "")
                console.print(text(line.rstrip("\r").expandtabs() or " ", style), soft_wrap=True)
            else:
                print(line)


def print_outcome(plan: CheckoutPlan, scan_result: ScanResult, written: bool) -> None:
    skipped = [f"Skipped {path}: {reason}." for path, reason in sorted(plan.skipped.items())]
    more = [f"Skipped {count(len(skipped) - MOST_SKIPPED, 'more file')}."] * (len(skipped) > MOST_SKIPPED)
    unjudged = [f"Could not be judged: {listing([one.label for one in scan_result.unjudged])}."] * bool(
        scan_result.unjudged
    )
    edits = sum(bool(step.files) for step in plan.steps)
    summary = (
        f"{count(edits, 'change')} to {count(len(plan.changes), 'file')}"
        f"{', written' if written and edits else ''}; {len(plan.steps) - edits} with advice only; "
        f"{plan.under_threshold} under the threshold.{' Pass --write to make them.' if edits and not written else ''}"
    )
    prices = pricing([finding for step in plan.steps for finding in step.proposal.findings])
    sys.stdout.flush()
    for line in [*prices, *map(str, scan_result.notes), *unjudged, *skipped[:MOST_SKIPPED], *more, summary]:
        print(printable(line), file=sys.stderr)


def _about(proposal: Proposal) -> Iterator[str]:
    yield printable(f"## {proposal.advice.title} ({proposal.action})")
    findings, rest = proposal.findings[:MOST_FINDINGS], proposal.findings[MOST_FINDINGS:]
    sentences = [
        proposal.weekly_rate_usd
        and f"Last {duration(findings[0].costed_hours)}: {dollars(proposal.weekly_cost_usd)} wasted. "
        f"If nothing changes: {dollars(proposal.weekly_rate_usd)} a week.",
        *(f"{finding.label}: {finding.evidence.summary}." for finding in findings),
        rest and f"And {len(rest)} more.",
        proposal.decision_note,
        proposal.no_edit_because and f"No edit: {proposal.no_edit_because}.",
        proposal.pointer,
        *cautions(proposal, MOST_NOTES),
        not proposal.edits and proposal.advice.how,
    ]
    for sentence in filter(None, sentences):
        lines = textwrap.wrap(printable(str(sentence)), WIDTH, break_long_words=False, break_on_hyphens=False)
        yield from (f"# {'  ' * bool(n)}{line}" for n, line in enumerate(lines))
    yield from (f"#     {printable(line)}" for line in (proposal.snippet or "").splitlines())


def diff_of(file: FileChange) -> Iterator[str]:
    # Git ends lines at LF alone, and a name with a space at a tab.
    before, after = (list(io.StringIO(content or "", newline="\n")) for content in (file.before, file.after))
    path = printable(file.path) + "\t" * (" " in file.path)
    for line in difflib.unified_diff(before, after, "/dev/null" if file.before is None else f"a/{path}", f"b/{path}"):
        yield line.removesuffix("\n")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"
