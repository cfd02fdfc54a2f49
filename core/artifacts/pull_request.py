"""Writes what a pull request says. Names from the cluster stay text in its Markdown."""

import re

from core.model.base import fingerprint
from core.model.markdown import code_span, markdown_table, markdown_text
from core.model.reasons import Reason
from core.model.remedies.footnotes import cautions, pricing
from core.model.remedies.offers import DECLINED_FOR, Offer, PullRequest
from core.model.remedies.proposals import FileChange, Proposal
from core.model.remedies.replays import how_it_was_chosen, what_it_would_have_done
from core.model.waste.findings import Finding
from core.model.words import dollars, duration, gpu_hours, number, printable

# GitHub refuses a body of over 65,536 characters.
MOST_ROWS = 50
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


def pull_request_for(offer: Offer, files: list[FileChange], cluster: str) -> PullRequest:
    return PullRequest(
        branch=branch_for(offer.proposal),
        title=printable(offer.proposal.advice.title)[:200],
        body=f"{_body(offer)}\n\n{marker_for(offer)}\n{marker_of_cluster(cluster)}",
        files=tuple(files),
    )


def withdrawal_notice(reason: Reason) -> str:
    return f"**gpuwaste has withdrawn this**, and may propose it again: {code_span(str(reason)[:MOST_CHARACTERS])}"


def do_not_merge_notice(reason: Reason) -> str:
    return (
        f"**Please do not merge this as it stands:** {code_span(str(reason)[:MOST_CHARACTERS])}\n\n"
        "Someone has committed to its branch, so gpuwaste leaves it open."
    )


def _body(offer: Offer) -> str:
    proposal = offer.proposal
    findings = proposal.findings
    rows = [_row(finding) for finding in findings[:MOST_ROWS]]
    parts = [_what_it_is_worth(proposal), markdown_table(["Workload", ">Wasted", ">GPUs", "Evidence", "Team"], rows)]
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
        "To undo it, revert this commit. "
        f"To say no, close this: it will not be proposed again for {DECLINED_FOR.days} days."
    )
    parts.append(
        f"Approved in Slack by {code_span(offer.approver_name or '')} on {offer.approved_at:%Y-%m-%d %H:%M} UTC. "
        "gpuwaste checked the evidence again before opening this."
    )
    return "\n\n".join(parts)


def _what_it_is_worth(proposal: Proposal) -> str:
    findings = proposal.findings
    if not proposal.weekly_rate_usd:
        return "This frees no GPU, and claims no saving."
    hours = sum(finding.weekly_gpu_hours for finding in findings)
    return (
        f"These GPUs wasted **{dollars(proposal.weekly_cost_usd)}** in the last "
        f"{duration(findings[0].costed_hours)} ({gpu_hours(hours)}), and cost "
        f"**{dollars(proposal.weekly_rate_usd)} a week** ({gpu_hours(proposal.weekly_rate_hours)}) if nothing changes. "
        + _quiet_text(" ".join(pricing(findings, proposal.weekly_cash_usd)))
    )


def _quiet_text(sentence: str) -> str:
    """Escapes a sentence, and puts any word with an @ between backticks, since it would notify someone."""
    parts = re.split(r"(\S*@\S+)", sentence)
    return "".join(code_span(part) if position % 2 else markdown_text(part) for position, part in enumerate(parts))


def _row(finding: Finding) -> list[str]:
    return [
        code_span(finding.label),
        dollars(finding.weekly_cost_usd),
        number(finding.gpus),
        markdown_text(str(finding.evidence.summary)),
        code_span(finding.team or ""),
    ]
