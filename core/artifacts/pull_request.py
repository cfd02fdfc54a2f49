"""What a pull request says. Names from the cluster stay text in its Markdown."""

import re

from core.model.findings import Finding
from core.model.prices import cash_or_capacity, priced_at
from core.model.proposals import FileChange, Offer, Proposal, PullRequest, fingerprint
from core.model.words import code_span, count, dollars, duration, markdown_text, number, printable

# GitHub refuses a body of over 65,536 characters.
MOST_ROWS = 50


def branch_for(proposal: Proposal) -> str:
    """The same for a proposal's whole life, so that a retry finds what an earlier try left."""
    slug = re.sub(r"[^a-z0-9]+", "-", f"{proposal.action} {proposal.target.label}".lower())[:80].strip("-")
    return f"gpuwaste/{slug}-{proposal.id[:6]}"


def marker_for(offer: Offer) -> str:
    """Tells this approval's pull request from an earlier one that is still open on the same branch."""
    return f"<!-- gpuwaste {fingerprint(offer.proposal.revision, offer.approved_at)} -->"


def describe(offer: Offer, files: list[FileChange]) -> PullRequest:
    return PullRequest(
        branch=branch_for(offer.proposal),
        title=printable(offer.proposal.advice.title)[:200],
        body=f"{_body(offer)}\n\n{marker_for(offer)}",
        files=tuple(files),
    )


def _body(offer: Offer) -> str:
    proposal, findings = offer.proposal, offer.proposal.findings
    hours = sum(finding.weekly_gpu_hours for finding in findings)
    more = [f"And {len(findings) - MOST_ROWS} more."] if len(findings) > MOST_ROWS else []
    cautions = dict.fromkeys(
        [*proposal.advice.risks, *(note for f in findings[:MOST_ROWS] for note in f.evidence.notes)]
    )
    return "\n\n".join(
        [
            f"These GPUs wasted **{dollars(proposal.weekly_cost_usd)}** in the last "
            f"{duration(findings[0].costed_hours)} ({count(round(hours), 'GPU-hour')}), and cost "
            f"**{dollars(proposal.weekly_rate_usd)} a week** if nothing changes. "
            f"{markdown_text(priced_at([finding.price for finding in findings]))} "
            f"{cash_or_capacity(proposal.weekly_rate_usd, proposal.weekly_cash_usd)}",
            "\n".join(
                [
                    "| Workload | Team | GPUs | Evidence | Wasted |",
                    "|---|---|--:|---|--:|",
                    *map(_row, findings[:MOST_ROWS]),
                ]
            ),
            *more,
            "### Before you merge",
            "\n".join(f"- {markdown_text(caution)}" for caution in cautions),
            "To undo it, revert this commit.",
            f"Approved in Slack by {code_span(offer.approver_name or '')} on {offer.approved_at:%Y-%m-%d at %H:%M} "
            "UTC. gpuwaste checked the evidence again before opening this.",
        ]
    )


def _row(finding: Finding) -> str:
    cells = (
        code_span(finding.label),
        code_span(finding.team or ""),
        number(finding.gpus),
        markdown_text(finding.evidence.summary),
        dollars(finding.weekly_cost_usd),
    )
    return f"| {' | '.join(cells)} |"
