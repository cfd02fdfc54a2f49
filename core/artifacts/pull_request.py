"""Writes what a pull request says. Names from the cluster stay text in its Markdown."""

import re
from collections.abc import Iterator, Sequence

from core.model.base import fingerprint
from core.model.markdown import code_span, markdown_table, markdown_text
from core.model.reasons import Reason
from core.model.remedies.decisions import HOLD_DAYS, HoldKind
from core.model.remedies.edit_words import new_file_summary, value_changes
from core.model.remedies.footnotes import cautions, pricing
from core.model.remedies.kept import KeptWorkload
from core.model.remedies.offers import DECLINED_FOR, Offer, PullRequest
from core.model.remedies.proposals import FileChange, Proposal
from core.model.remedies.replays import how_it_was_chosen, what_it_would_have_done
from core.model.waste.findings import Finding
from core.model.words import (
    count,
    dollar_rows,
    dollars,
    duration,
    gpu_hours,
    listing,
    lower_first,
    moment,
    number,
    printable,
)

# GitHub refuses a body of over 65,536 characters.
MOST_ROWS = 50
MOST_KEPT = 30
MOST_NOTES = 15
MOST_CHARACTERS = 600
FORGOTTEN_NOTICE = (
    "**Please do not merge this as it stands.** gpuwaste has lost its record of it, and does not find the same waste "
    "now, so these GPUs may be working again. If a card offers it, Approve brings it up to date."
)


def branch_for(proposal: Proposal) -> str:
    """Returns a proposal's branch.

    It is the same for its whole life, so that a retry finds what an earlier try left.
    """
    slug = re.sub(r"[^a-z0-9]+", "-", f"{proposal.action} {proposal.target.label}".lower())[:80].strip("-")
    return f"gpuwaste/{slug}-{proposal.id[:6]}"


def marker_for(offer: Offer) -> str:
    """Returns the hidden comment that tells this approval's pull request from an earlier one on the same branch."""
    return f"<!-- gpuwaste {offer.proposal.revision} {fingerprint(offer.approved_at)} -->"


def marker_of_cluster(cluster: str) -> str:
    """Returns the hidden comment by which a cluster finds its own pull requests after losing its records."""
    return f"<!-- gpuwaste cluster {fingerprint(cluster)} -->"


def pull_request_for(offer: Offer, files: list[FileChange], cluster: str, help_url: str | None = None) -> PullRequest:
    help_link = f" [How to review this]({help_url})." if help_url else ""
    return PullRequest(
        branch=branch_for(offer.proposal),
        title=printable(offer.proposal.advice.title)[:200],
        body=f"{_body(offer)}{help_link}\n\n{marker_for(offer)}\n{marker_of_cluster(cluster)}",
        files=tuple(files),
    )


def restore_branch_for(offer: Offer) -> str:
    return f"gpuwaste/restore-{offer.number}"


def restore_marker_for(offer: Offer) -> str:
    """Returns the hidden comment that tells this Restore's pull request from one that was closed before."""
    return f"<!-- gpuwaste restore {fingerprint(offer.restore.at if offer.restore else None)} -->"


def restore_request_for(offer: Offer, files: Sequence[FileChange], deleted: Sequence[str]) -> PullRequest:
    """Returns the pull request that undoes a merged offer's."""
    assert offer.restore, "it is only opened for someone who asked"
    proposal = offer.proposal
    steps = [
        f"- {code_span(change.key)} goes back from {code_span(change.new)} to {code_span(change.old)} "
        f"in {code_span(change.path)}."
        for change in list(value_changes(proposal))[:MOST_NOTES]
    ]
    steps += [f"- {code_span(path)}, which it added, is deleted." for path in deleted]
    parts = [
        f"This undoes #{offer.number}, {code_span(proposal.advice.title)}, because "
        f"{code_span(offer.restore.by_name)} pressed Restore in Slack on {moment(offer.restore.at)}. "
        "It puts back only the lines that were changed, and keeps whatever else has changed since.",
        "\n".join(steps),
        "What comes back needs free GPUs, and may have to wait for them. "
        f"Restore counts as a Keep, so nothing is proposed for these workloads for {HOLD_DAYS[HoldKind.KEEP]} days.",
        restore_marker_for(offer),
    ]
    return PullRequest(
        branch=restore_branch_for(offer),
        title=f'Undo "{printable(proposal.advice.title)[:200]}"',
        body="\n\n".join(filter(None, parts)),
        files=tuple(files),
        deleted=tuple(deleted),
    )


def keeps_notice(before: Proposal, after: Proposal) -> str | None:
    """Returns the comment that tells reviewers of the Snoozes and Keeps made since they last looked, if any were."""
    known = {(one.subject, one.keeping) for one in before.kept}
    new = [one for one in after.kept if (one.subject, one.keeping) not in known]
    if new:
        return f"**Since this was opened, more has been kept that it would reach:**\n\n{_kept_list(new)}"
    still_there = {finding.key for finding in after.counted} | {one.subject.key for one in after.kept}
    spared = [code_span(finding.label) for finding in before.findings if finding.key not in still_there]
    return f"**This no longer changes {listing(spared, MOST_NOTES)}**, after a Snooze or Keep." if spared else None


def withdrawal_notice(reason: Reason) -> str:
    return f"**gpuwaste has withdrawn this**, and may propose it again: {code_span(str(reason)[:MOST_CHARACTERS])}"


def do_not_merge_notice(reason: Reason) -> str:
    return (
        f"**Please do not merge this as it stands:** {code_span(str(reason)[:MOST_CHARACTERS])}\n\n"
        "Someone has committed to its branch, so gpuwaste leaves it open."
    )


def _body(offer: Offer) -> str:
    proposal = offer.proposal
    findings = proposal.counted
    parts = [_opening(proposal), "\n".join(f"- {line}" for line in _edits_in_words(proposal))]
    if proposal.kept:
        parts.append(f"**It also reaches {count(len(proposal.kept), 'workload')} that people have snoozed or kept:**")
        parts.append(_kept_list(proposal.kept))
    own = {finding.key for finding in proposal.findings}
    costs = dollar_rows([finding.weekly_cost_usd for finding in findings])
    listed = zip(findings[:MOST_ROWS], costs, strict=False)
    rows = [_row(finding, cost, is_kept=finding.key not in own) for finding, cost in listed]
    parts += [_what_it_is_worth(proposal), markdown_table(["Workload", ">Wasted", ">GPUs", "Evidence", "Team"], rows)]
    if len(findings) > MOST_ROWS:
        parts.append(f"And {len(findings) - MOST_ROWS} more.")
    if proposal.decision_note:
        parts.append(f"> {code_span(proposal.decision_note)}")  # there, a model's words can link nowhere
    parts += [_quiet_text(str(proof)[:MOST_CHARACTERS]) for proof in proposal.proofs[:MOST_NOTES]]
    if replay := findings[0].evidence.replay:
        parts += ["### The policy, and how it was chosen", _quiet_text(what_it_would_have_done(findings[0]) or "")]
        parts.append("\n".join(f"- {_quiet_text(sentence)}" for sentence in how_it_was_chosen(replay)))
    parts.append("### Before you merge")
    if notes := cautions(proposal, MOST_NOTES):
        parts.append("\n".join(f"- {_quiet_text(note[:MOST_CHARACTERS])}" for note in notes))
    parts.append(
        "To undo it after the merge, press Restore on its card in Slack, or revert it. "
        f"To say no, close this: it will not be proposed again for {DECLINED_FOR.days} days."
    )
    parts.append(
        f"Approved in Slack by {code_span(offer.approver_name or '')} on {offer.approved_at:%Y-%m-%d %H:%M} UTC. "
        "gpuwaste checked the evidence again before opening this."
    )
    return "\n\n".join(filter(None, parts))


def _opening(proposal: Proposal) -> str:
    """Says what changes, from what to what, and why: in its action's words, or else going by the edit itself."""
    if proposal.advice.what:
        return _quiet_text(proposal.advice.what[:MOST_CHARACTERS])
    values = [
        f"{code_span(change.key)} from {_quiet_text(change.old)} to {_quiet_text(change.new)}"
        for change in value_changes(proposal)
    ]
    title = _quiet_text(lower_first(proposal.advice.title)[:MOST_CHARACTERS])
    what = f"changes {listing(values)}" if values else f"is to {title}"
    gpus = count(sum(finding.gpus for finding in proposal.counted), "GPU")
    return f"This {what}, because the workloads below hold {gpus} that they do not use."


def _edits_in_words(proposal: Proposal) -> Iterator[str]:
    """Yields a line on what becomes of each file."""
    for path in proposal.paths[:MOST_NOTES]:
        edits = [edit for edit in proposal.edits if edit.path == path]
        steps = [
            f"{code_span(change.key)} goes from {code_span(change.old)} to {code_span(change.new)}"
            for change in value_changes(proposal)
            if change.path == path
        ]
        gained = sum(len(edit.added) - len(edit.removed) for edit in edits)
        if edits[0].is_new_file:
            steps = [f"a new file with {_quiet_text(new_file_summary(edits[0]))}"]
        elif gained:
            steps.append(f"{count(abs(gained), 'line')} {'added' if gained > 0 else 'removed'}")
        yield f"{code_span(path)}: {listing(steps, 5) or 'edited in place'}."


def _kept_list(kept: Sequence[KeptWorkload]) -> str:
    """Lists who kept each workload, and why. That is in their own words, which between backticks can link nowhere."""
    lines = [f"- {code_span(one.subject.label)}: {code_span(str(one.keeping))}" for one in kept[:MOST_KEPT]]
    if len(kept) > MOST_KEPT:
        lines.append(f"- And {len(kept) - MOST_KEPT} more.")
    return "\n".join(lines)


def _what_it_is_worth(proposal: Proposal) -> str:
    findings = proposal.counted
    if not proposal.weekly_rate_usd:
        return "This frees no GPU, and claims no saving."
    hours = sum(finding.weekly_gpu_hours for finding in findings)
    freed = proposal.advice.freed_gpus
    estimate = ""
    if freed is not None:
        estimate = f"This would free {count(freed, 'GPU')}, worth **{dollars(proposal.weekly_saving_usd)} a week**. "
    # Sharing is estimated at the size that the edit sets, and a scan counts waste at the least size worth having.
    saves_more_than_counted = round(proposal.weekly_saving_usd) > round(proposal.weekly_rate_usd)
    subject = "By the scan's more cautious count, these" if saves_more_than_counted else "These"
    return (
        f"{estimate}{subject} GPUs wasted **{dollars(proposal.weekly_cost_usd)}** in the last "
        f"{duration(findings[0].costed_hours)} ({gpu_hours(hours)}), and cost "
        f"**{dollars(proposal.weekly_rate_usd)} a week** ({gpu_hours(proposal.weekly_rate_hours)}) if nothing changes. "
        + _quiet_text(" ".join(pricing(findings, proposal.weekly_cash_usd)))
    )


def _quiet_text(sentence: str) -> str:
    """Escapes a sentence, and puts any word with an @ between backticks, since it would notify someone."""
    parts = re.split(r"(\S*@\S+)", sentence)
    return "".join(code_span(part) if position % 2 else markdown_text(part) for position, part in enumerate(parts))


def _row(finding: Finding, cost: str, is_kept: bool) -> list[str]:
    return [
        code_span(finding.label) + (" (kept)" if is_kept else ""),
        cost if finding.weekly_cost_usd else "",
        number(finding.gpus),
        markdown_text(str(finding.evidence.summary)),
        code_span(finding.team) if finding.team else "",
    ]
