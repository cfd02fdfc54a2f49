"""What has to be said beside findings, wherever they are shown: their price, and what to beware of."""

from collections.abc import Sequence

from core.model.remedies.proposals import Proposal
from core.model.waste.findings import Finding
from core.model.waste.prices import cash_or_capacity, priced_at


def pricing(findings: Sequence[Finding], weekly_cash_usd: float | None = None) -> list[str]:
    """A waiting job has a price too, but it is behind none of the dollars."""
    if not (waste := [finding for finding in findings if finding.weekly_cost_usd or finding.weekly_rate_usd]):
        return []
    rate = sum(finding.weekly_rate_usd for finding in waste)
    cash = [cash_or_capacity(rate, weekly_cash_usd)] if rate and weekly_cash_usd is not None else []
    return [priced_at([finding.price for finding in waste]), *cash]


def cautions(proposal: Proposal, most_notes: int) -> list[str]:
    """Every risk, and then the evidence's notes. That the pause may be a weekly rhythm is never cut."""
    notes = dict.fromkeys(note for finding in proposal.findings for note in finding.evidence.notes)
    return [*proposal.risks, *sorted(notes, key=lambda note: "weekly rhythm" not in note)[:most_notes]]
