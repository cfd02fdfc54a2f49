"""What has to be said beside findings, wherever they are shown: their price, and what to beware of."""

from collections.abc import Sequence

from core.model.reasons import Reason
from core.model.remedies.proposals import Proposal
from core.model.waste.findings import Finding
from core.model.waste.prices import cash_or_capacity, priced_at


def pricing(findings: Sequence[Finding], weekly_cash_usd: float | None = None) -> list[str]:
    """Returns the sentences that say whose prices the dollars are at, and how much of them is cash."""
    # A waiting job has a price too, but it is behind none of the dollars.
    costly = [finding for finding in findings if finding.weekly_cost_usd or finding.weekly_rate_usd]
    if not costly:
        return []
    sentences = [priced_at([finding.price for finding in costly])]
    weekly_rate = sum(finding.weekly_rate_usd for finding in costly)
    if weekly_rate and weekly_cash_usd is not None:
        sentences.append(cash_or_capacity(weekly_rate, weekly_cash_usd))
    return sentences


def cautions(proposal: Proposal, most_notes: int) -> list[str]:
    """Returns every risk of a proposal in words, and then up to `most_notes` of its findings' notes."""
    foremost_notes = []
    all_notes: list[Reason] = []
    for finding in proposal.findings:
        if finding.evidence.foremost_note:
            foremost_notes.append(finding.evidence.foremost_note)
        all_notes.extend(finding.evidence.notes)
    distinct_notes = list(dict.fromkeys(foremost_notes + all_notes))
    return [str(reason) for reason in (*proposal.risks, *distinct_notes[:most_notes])]
