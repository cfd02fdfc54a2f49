"""What a pull request says. Names from the cluster stay text in its Markdown."""

import re

from core.model.base import fingerprint
from core.model.remedies.footnotes import cautions, pricing
from core.model.remedies.offers import DECLINED_FOR, Offer, PullRequest
from core.model.remedies.proposals import FileChange, Proposal
from core.model.waste.findings import Finding
from core.model.words import code_span, dollars, duration, gpu_hours, markdown_text, number, printable

# GitHub refuses a body of over 65,536 characters.
MOST_ROWS = 50
MOST_NOTES = 15
MOST_CHARACTERS = 600
FORGOTTEN = (
    "**Please do not merge this as it stands.** gpuwaste has lost its record of it, and does not find the same waste "
    "now, so these GPUs may be working again. If a card offers it, Approve brings it up to date."
)


def branch_for(proposal: Proposal) -> str:
    """The same for a proposal's whole life, so that a retry finds what an earlier try left."""
    slug = re.sub(r"[^a-z0-9]+", "-", f"{proposal.action} {proposal.target.label}".lower())[:80].strip("-")
    return f"gpuwaste/{slug}-{proposal.id[:6]}"


def marker_for(offer: Offer) -> str:
    """Tells this approval's pull request from an earlier one that is still open on the same branch."""
    return f"<!-- gpuwaste {offer.proposal.revision} {fingerprint(offer.approved_at)} -->"


def marker_of_cluster(cluster: str) -> str:
    return f"<!-- gpuwaste cluster {fingerprint(cluster)} -->"


def describe(offer: Offer, files: list[FileChange], cluster: str) -> PullRequest:
    return PullRequest(
        branch=branch_for(offer.proposal),
        title=printable(offer.proposal.advice.title)[:200],
        body=f"{_body(offer)}\n\n{marker_for(offer)}\n{marker_of_cluster(cluster)}",
        files=tuple(files),
    )


def withdrawn(reason: str) -> str:
    return f"**gpuwaste has withdrawn this**, and may propose it again: {code_span(reason[:MOST_CHARACTERS])}"


def do_not_merge(reason: str) -> str:
    return (
        f"**Please do not merge this as it stands:** {code_span(reason[:MOST_CHARACTERS])}\n\n"
        "Someone has committed to its branch, so gpuwaste leaves it open."
    )


def _body(offer: Offer) -> str:
    proposal, findings = offer.proposal, offer.proposal.findings
    table = [
        "| Workload | Wasted | GPUs | Evidence | Team |",
        "|---|--:|--:|---|---|",
        *map(_row, findings[:MOST_ROWS]),
    ]
    parts = [
        _worth(proposal),
        "\n".join(table),
        f"And {len(findings) - MOST_ROWS} more." if len(findings) > MOST_ROWS else None,
        proposal.decision_note and f"> {code_span(proposal.decision_note)}",  # where a model's words can link nowhere
        "### Before you merge",
        "\n".join(f"- {_text(caution[:MOST_CHARACTERS])}" for caution in cautions(proposal, MOST_NOTES)),
        "To undo it, revert this commit. "
        f"To say no, close this: it will not be proposed again for {DECLINED_FOR.days} days.",
        f"Approved in Slack by {code_span(offer.approver_name or '')} on {offer.approved_at:%Y-%m-%d %H:%M} UTC. "
        "gpuwaste checked the evidence again before opening this.",
    ]
    return "\n\n".join(filter(None, parts))


def _worth(proposal: Proposal) -> str:
    findings = proposal.findings
    if not proposal.weekly_rate_usd:
        return "This frees no GPU, and claims no saving."
    hours = sum(finding.weekly_gpu_hours for finding in findings)
    return (
        f"These GPUs wasted **{dollars(proposal.weekly_cost_usd)}** in the last "
        f"{duration(findings[0].costed_hours)} ({gpu_hours(hours)}), and cost "
        f"**{dollars(proposal.weekly_rate_usd)} a week** ({gpu_hours(proposal.weekly_rate_hours)}) if nothing changes. "
        + _text(" ".join(pricing(findings, proposal.weekly_cash_usd)))
    )


def _text(sentence: str) -> str:
    """A word with an @, such as a path, would notify someone."""
    parts = re.split(r"(\S*@\S+)", sentence)
    return "".join(code_span(part) if n % 2 else markdown_text(part) for n, part in enumerate(parts))


def _row(finding: Finding) -> str:
    cells = (
        code_span(finding.label),
        dollars(finding.weekly_cost_usd),
        number(finding.gpus),
        markdown_text(str(finding.evidence.summary)),
        code_span(finding.team or ""),
    )
    return f"| {' | '.join(cells)} |"
