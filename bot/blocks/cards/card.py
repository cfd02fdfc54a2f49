"""Draws a card: one team's offers for one node pool, the most pressing first, and what has been decided."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.blocks import kit
from bot.blocks.cards import evidence, holds
from bot.blocks.cards.offer import in_brief, in_full
from bot.blocks.kit import Block, Message, note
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
# In the order shown: the shortest-lived first, so that each gets its turn.
SETTLED = (OfferState.GONE, OfferState.MERGED, OfferState.DECLINED)
NOT_THERE = (
    "This is here because gpuwaste is not in {}. Invite it there with /invite; "
    "if that channel is archived or does not exist, name another in team_channels."
)
# Why a card is in the platform channel and not its team's, by Slack's error code.
WHY_HERE: dict[str | None, str] = {
    "shadow": "Shadow mode: this would go to {}.",
    "restricted_action": "This is here because gpuwaste may not post in {}. Allow it in the channel's settings.",
}


@dataclass(frozen=True)
class CardView:
    """Everything that a card shows."""

    team: str | None
    """None for the platform team."""
    node_pool: str | None
    offers: Sequence[Offer]
    holds: Sequence[Hold] = ()
    jobs_waiting: int = 0
    misrouted: str | None = None
    """The channel that the card was meant for, if it is posted in another."""
    refusal: str | None = None
    """Slack's code for why that channel refused it, or "shadow"."""
    unknown_owners: Sequence[str] = ()
    """Owners of its workloads who could not be found in Slack."""
    bill: str | None = None
    """A sentence on the team's whole GPU bill."""

    @property
    def pool(self) -> str:
        return self.node_pool or "the cluster"


def card(view: CardView) -> Message:
    live = live_offers(view.offers)
    settled = [offer for state in SETTLED for offer in view.offers if offer.state is state]
    findings = [finding for offer in live for finding in offer.proposal.findings]
    title = _title(view, findings)

    blocks = [kit.header(title), kit.small_print(_whose(view, findings))]
    blocks += [evidence.cost(findings), *evidence.charts(findings)]
    for offer in live[:MOST_OFFERS]:
        blocks.extend(in_full(offer))
    blocks.append(_overflow(live[MOST_OFFERS:]))

    if live and (settled or view.holds):
        blocks.append(kit.divider())
    for offer in settled[:MOST_SETTLED]:
        blocks.extend(in_brief(offer))
    blocks.extend(holds.decided(view.holds, MOST_DECISIONS))

    blocks.append(kit.small_print(*pricing(findings, sum(offer.proposal.weekly_cash_usd for offer in live))))
    if view.bill:
        blocks.append(kit.small_print(view.bill, "Details and prices: /gpuwaste showback."))
    blocks.append(kit.small_print(*_delivery_notes(view)))
    return kit.message(title, blocks)


def superseded(view: CardView) -> Message:
    """Returns the one line that an old card is cut down to, once a newer one has been posted."""
    text = f"A newer card about {view.pool} has replaced this one."
    return kit.message(text, [kit.small_print(text)])


def reminder(view: CardView) -> Message | None:
    """Returns the reminder for a card's thread, or None if nothing on it awaits a decision."""
    waiting = [offer.proposal for offer in view.offers if offer.state is OfferState.OFFERED]
    if not waiting:
        return None
    rate = sum(proposal.weekly_rate_usd for proposal in waiting)
    cost = f", and costs {dollars(rate)} a week" if rate else ""
    return note(f"The only reminder: this awaits a decision{cost}. If the GPUs are needed, press Keep.")


def live_offers(offers: Sequence[Offer]) -> list[Offer]:
    """Returns the offers that are not yet settled, the most pressing first."""
    return sorted((offer for offer in offers if offer.state in LIVE), key=_rank)


def _rank(offer: Offer) -> tuple[object, ...]:
    """Sorts first what is undecided, then what starts a waiting job, then what is urgent, then the costliest."""
    proposal = offer.proposal
    is_decided = offer.state is not OfferState.OFFERED
    return is_decided, not proposal.starts, not proposal.is_urgent, -proposal.weekly_cost_usd, proposal.id


def _title(view: CardView, findings: Sequence[Finding]) -> str:
    if cost := sum(finding.weekly_cost_usd for finding in findings):
        return f"{dollars(cost)} wasted in {view.pool}"
    if not findings:
        return f"Nothing to decide in {view.pool}"
    # One queue serves a namespace, whose jobs may wait for several pools.
    return f"Jobs are waiting in {listing(sorted({finding.node_pool or 'the cluster' for finding in findings}))}"


def _whose(view: CardView, findings: Sequence[Finding]) -> str:
    """Returns the line under the title: whose card it is, and how many jobs wait for its pool."""
    teams = sorted({team for offer in view.offers for team in offer.proposal.teams})
    if view.team:
        whose = f"Team {view.team}"
    else:
        whose = f"Platform team · affects {listing(teams, 6)}" if teams else "Platform team"
    if not view.jobs_waiting or all(finding.kind is FindingKind.PENDING for finding in findings):
        return whose
    return f"{whose} · {count(view.jobs_waiting, 'job')} waiting for this pool"


def _overflow(rest: Sequence[Offer]) -> Block | None:
    """Returns the line that stands for the offers that the card has no room for."""
    if not rest:
        return None
    cost = dollars(sum(offer.proposal.weekly_cost_usd for offer in rest))
    text = f"{len(rest)} more, worth {cost}, will move up as these are decided."
    return kit.section(kit.plain(text), kit.button("Show them", "offers_all", f"{rest[0].card}:0"))


def _delivery_notes(view: CardView) -> Iterator[str]:
    """Yields whom gpuwaste could not tell, and why the card is not in its team's channel."""
    if view.unknown_owners:
        yield (
            f"Not reached in Slack, and so not told: {listing(view.unknown_owners, 10)}. "
            "Please pass this on; email_domain or user_emails may find them."
        )
    if view.misrouted:
        yield WHY_HERE.get(view.refusal, NOT_THERE).format(kit.channel(view.misrouted))
