"""A card: one team's offers for one node pool, the most pressing first, and what has been decided."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.blocks import evidence, holds, kit
from bot.blocks.kit import Block, Message
from bot.blocks.offer import in_brief, in_full
from bot.blocks.report import note
from core.model.remedies.decisions import Hold
from core.model.remedies.footnotes import pricing
from core.model.remedies.offers import Offer, OfferState
from core.model.waste.findings import Finding, FindingKind
from core.model.words import count, dollars, listing

# These keep a card under Slack's 50 blocks, and short enough to read.
MOST_OFFERS = 4
MOST_SETTLED = 3
MOST_DECISIONS = 12
LIVE = (OfferState.OFFERED, OfferState.APPROVED, OfferState.OPENED)
# The shortest-lived first, so that each gets its turn.
SETTLED = (OfferState.GONE, OfferState.MERGED, OfferState.DECLINED)
NOT_THERE = (
    "This is here because gpuwaste is not in {}. Invite it there with /invite; "
    "if that channel is archived or does not exist, name another in team_channels."
)
WHY_HERE: dict[str | None, str] = {
    "shadow": "Shadow mode: this would go to {}.",
    "restricted_action": "This is here because gpuwaste may not post in {}. Allow it in the channel's settings.",
}


@dataclass(frozen=True)
class CardView:
    team: str | None
    node_pool: str | None
    offers: Sequence[Offer]
    holds: Sequence[Hold] = ()
    jobs_waiting: int = 0
    misrouted: str | None = None
    refusal: str | None = None
    unknown_owners: Sequence[str] = ()
    bill: str | None = None

    @property
    def pool(self) -> str:
        return self.node_pool or "the cluster"


def card(view: CardView) -> Message:
    live = ranked(view.offers)
    findings = [finding for offer in live for finding in offer.proposal.findings]
    gone = [offer for state in SETTLED for offer in view.offers if offer.state is state]
    title = _title(view, findings)
    return kit.message(
        title,
        [
            kit.header(title),
            kit.small_print(_whose(view, findings)),
            evidence.cost(findings),
            evidence.chart(findings),
            *(block for offer in live[:MOST_OFFERS] for block in in_full(offer)),
            _overflow(live[MOST_OFFERS:]),
            kit.divider() if live and (gone or view.holds) else None,
            *(block for offer in gone[:MOST_SETTLED] for block in in_brief(offer)),
            *holds.decided(view.holds, MOST_DECISIONS),
            kit.small_print(*pricing(findings, sum(offer.proposal.weekly_cash_usd for offer in live))),
            kit.small_print(view.bill, "Details and prices: /gpuwaste showback.") if view.bill else None,
            kit.small_print(*_delivery_notes(view)),
        ],
    )


def superseded(view: CardView) -> Message:
    text = f"A newer card about {view.pool} has replaced this one."
    return kit.message(text, [kit.small_print(text)])


def reminder(view: CardView) -> Message | None:
    if not (waiting := [offer.proposal for offer in view.offers if offer.state is OfferState.OFFERED]):
        return None
    rate = sum(proposal.weekly_rate_usd for proposal in waiting)
    cost = f", and costs {dollars(rate)} a week" if rate else ""
    return note(f"The only reminder: this awaits a decision{cost}. If the GPUs are needed, press Keep.")


def ranked(offers: Sequence[Offer]) -> list[Offer]:
    """Those that are still live."""
    return sorted((offer for offer in offers if offer.state in LIVE), key=_rank)


def _rank(offer: Offer) -> tuple[object, ...]:
    proposal, is_decided = offer.proposal, offer.state is not OfferState.OFFERED
    return is_decided, not proposal.starts, not proposal.is_urgent, -proposal.weekly_cost_usd, proposal.id


def _title(view: CardView, findings: Sequence[Finding]) -> str:
    if cost := sum(finding.weekly_cost_usd for finding in findings):
        return f"{dollars(cost)} wasted in {view.pool}"
    if not findings:
        return f"Nothing to decide in {view.pool}"
    # One queue serves a namespace, whose jobs may wait for several pools.
    return f"Jobs are waiting in {listing(sorted({finding.node_pool or 'the cluster' for finding in findings}))}"


def _whose(view: CardView, findings: Sequence[Finding]) -> str:
    teams = sorted({team for offer in view.offers for team in offer.proposal.teams})
    if view.team:
        whose = f"Team {view.team}"
    else:
        whose = f"Platform team · affects {listing(teams, 6)}" if teams else "Platform team"
    if not view.jobs_waiting or all(finding.kind is FindingKind.PENDING for finding in findings):
        return whose
    return f"{whose} · {count(view.jobs_waiting, 'job')} waiting for this pool"


def _overflow(rest: Sequence[Offer]) -> Block | None:
    if not rest:
        return None
    cost = dollars(sum(offer.proposal.weekly_cost_usd for offer in rest))
    text = f"{len(rest)} more, worth {cost}, will move up as these are decided."
    return kit.section(kit.plain(text), kit.button("Show them", "offers_all", f"{rest[0].card}:0"))


def _delivery_notes(view: CardView) -> Iterator[str]:
    if view.unknown_owners:
        yield (
            f"Not reached in Slack, and so not told: {listing(view.unknown_owners, 10)}. "
            "Please pass this on; email_domain or user_emails may find them."
        )
    if view.misrouted:
        yield WHY_HERE.get(view.refusal, NOT_THERE).format(kit.channel(view.misrouted))
