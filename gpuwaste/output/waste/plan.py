"""Prints a plan as a patch that `git apply` takes, with every word about it in a comment."""

import difflib
import io
import sys
import textwrap
from collections.abc import Iterator, Mapping

from core.model.remedies.decisions import Hold
from core.model.remedies.footnotes import cautions, pricing
from core.model.remedies.kept import keeping
from core.model.remedies.proposals import FileChange, Proposal
from core.model.remedies.replays import what_it_would_have_done
from core.model.waste.findings import ScanResult
from core.model.words import count, dollars, duration, listing, printable
from core.service.proposals.plan import CheckoutPlan
from gpuwaste.output.terminal import terminal, text

WIDTH = 76
MOST_FINDINGS = 5
MOST_NOTES = 3
MOST_SKIPPED = 20
# The colour of a line at a terminal, by how it starts.
STYLES = {"##": "bold", "# ": "dim", "--": "bold", "++": "bold", "@@": "cyan", "+": "green", "-": "red"}


def print_plan(plan: CheckoutPlan) -> None:
    """Prints the proposals that have edits, and then those that are advice only."""
    console = terminal()
    for step in sorted(plan.steps, key=lambda step: not step.files):  # stable, since edits build on one another
        lines = list(_comment(step.proposal))
        for file in step.files:
            lines.extend(diff_of(file))
        for line in [*lines, ""]:
            if console.is_terminal:
                style = STYLES.get(line[:2]) or STYLES.get(line[:1], "")
                console.print(text(line.rstrip("\r").expandtabs() or " ", style), soft_wrap=True)
            else:
                print(line)


def print_outcome(plan: CheckoutPlan, scan_result: ScanResult, holds: Mapping[str, Hold], written: bool) -> None:
    """Prints the prices, what was left out and the totals. They go to standard error, to stay out of the patch."""
    lines = pricing([finding for step in plan.steps for finding in step.proposal.findings])
    lines.extend(map(str, scan_result.notes))
    held = {finding.key: finding.label for finding in scan_result.findings if finding.key in holds}
    lines.extend(f"No proposal for {label}: {keeping(holds[key])}" for key, label in held.items())
    if scan_result.unjudged:
        lines.append(f"Could not be judged: {listing([subject.label for subject in scan_result.unjudged])}.")
    for path, reason in sorted(plan.skipped.items())[:MOST_SKIPPED]:
        lines.append(f"Skipped {path}: {reason}.")
    if len(plan.skipped) > MOST_SKIPPED:
        lines.append(f"Skipped {count(len(plan.skipped) - MOST_SKIPPED, 'more file')}.")
    lines.append(_totals(plan, written))
    sys.stdout.flush()
    for line in lines:
        print(printable(line), file=sys.stderr)


def _totals(plan: CheckoutPlan, written: bool) -> str:
    with_edits = sum(1 for step in plan.steps if step.files)
    changes = f"{count(with_edits, 'change')} to {count(len(plan.changes), 'file')}"
    others = f"{len(plan.steps) - with_edits} with advice only; {plan.under_threshold} under the threshold."
    if not with_edits:
        return f"{changes}; {others}"
    return f"{changes}, written; {others}" if written else f"{changes}; {others} Pass --write to make them."


def _comment(proposal: Proposal) -> Iterator[str]:
    """Yields the comment lines above a proposal's diff."""
    yield printable(f"## {proposal.advice.title} ({proposal.action})")
    for sentence in _sentences(proposal):
        lines = textwrap.wrap(printable(sentence), WIDTH, break_long_words=False, break_on_hyphens=False)
        for index, line in enumerate(lines):
            yield f"# {line}" if index == 0 else f"#   {line}"
    for line in (proposal.snippet or "").splitlines():
        yield f"#     {printable(line)}"


def _sentences(proposal: Proposal) -> Iterator[str]:
    """Yields a proposal's cost, its evidence and its cautions, and what to do by hand if it has no edit."""
    findings = proposal.findings
    if proposal.weekly_rate_usd:
        yield (
            f"Last {duration(findings[0].costed_hours)}: {dollars(proposal.weekly_cost_usd)} wasted. "
            f"If nothing changes: {dollars(proposal.weekly_rate_usd)} a week."
        )
    for finding in findings[:MOST_FINDINGS]:
        yield f"{finding.label}: {finding.evidence.summary}."
    if len(findings) > MOST_FINDINGS:
        yield f"And {len(findings) - MOST_FINDINGS} more."
    if replay := findings[0].evidence.replay:
        yield f"The policy is {replay.chosen.policy}. {what_it_would_have_done(findings[0])}"
    for kept in proposal.kept:
        yield f"It also reaches {kept.subject.label}, {kept.keeping}"
    if proposal.decision_note:
        yield proposal.decision_note
    yield from map(str, proposal.proofs)
    if proposal.no_edit_because:
        yield f"No edit: {proposal.no_edit_because}."
    if proposal.pointer:
        yield str(proposal.pointer)
    yield from cautions(proposal, MOST_NOTES)
    if not proposal.edits:
        yield proposal.advice.how


def diff_of(file: FileChange) -> Iterator[str]:
    """Yields the lines of a file's unified diff, as Git writes them."""
    path = printable(file.path)
    if " " in path:
        path += "\t"  # which is how Git marks the end of such a name
    old_path = "/dev/null" if file.before is None else f"a/{path}"
    for line in difflib.unified_diff(_git_lines(file.before), _git_lines(file.after), old_path, f"b/{path}"):
        yield line.removesuffix("\n")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"


def _git_lines(content: str | None) -> list[str]:
    """Splits text at LF alone, as Git does, and keeps the line ends."""
    return list(io.StringIO(content or "", newline="\n"))
