"""A card: one team's offers for one node pool, stalls and then the costliest first, and what has been decided."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.blocks import evidence, kit
from bot.blocks.kit import Block, Message
from bot.blocks.offer import in_brief, in_full
from core.model.findings import Finding
from core.model.offers import Hold, HoldKind, Offer, State
from core.model.prices import cash_or_capacity, priced_at
from core.model.words import count, dollars, listing

# These keep a card under Slack's 50 blocks, and short enough to read.
MOST_OFFERS = 4
MOST_SETTLED = 3
MOST_DECISIONS = 12
LIVE = (State.OFFERED, State.APPROVED, State.OPENED)
# The shortest-lived first, so that each gets its turn.
SETTLED = (State.GONE, State.MERGED, State.DECLINED)


@dataclass(frozen=True)
class CardView:
    team: str | None
    node_pool: str | None
    offers: Sequence[Offer]
    holds: Sequence[Hold] = ()
    jobs_waiting: int = 0
    misrouted: str | None = None

    @property
    def pool(self) -> str:
        return self.node_pool or "the cluster"


def card(view: CardView) -> Message:
    live = sorted(
        (offer for offer in view.offers if offer.state in LIVE),
        key=_rank,
    )
    findings = [finding for offer in live for finding in offer.proposal.findings]
    gone = [offer for state in SETTLED for offer in view.offers if offer.state is state]
    title = _title(view, findings)
    return kit.message(
        title,
        [
            kit.header(title),
            kit.small_print(_whose(view)),
            *((evidence.cost(findings), evidence.chart(findings)) if any(f.weekly_rate_usd for f in findings) else ()),
            *(block for offer in live[:MOST_OFFERS] for block in in_full(offer)),
            _overflow(live[MOST_OFFERS:]),
            kit.divider() if live and (gone or view.holds) else None,
            *(block for offer in gone[:MOST_SETTLED] for block in in_brief(offer)),
            *_decisions(view.holds),
            kit.small_print(*_footnotes(view, live, findings)),
        ],
    )


def superseded(view: CardView) -> Message:
    text = f"An earlier card about {view.pool}. A newer one has replaced it."
    return kit.message(text, [kit.small_print(text)])


def _rank(offer: Offer) -> tuple[bool, bool, float, str]:
    proposal = offer.proposal
    return offer.state is not State.OFFERED, not proposal.is_urgent, -proposal.weekly_cost_usd, proposal.id


def _title(view: CardView, findings: Sequence[Finding]) -> str:
    if cost := sum(finding.weekly_cost_usd for finding in findings):
        return f"{dollars(cost)} of GPU time wasted in {view.pool}"
    return f"Work is waiting for GPUs in {view.pool}" if findings else f"Nothing to decide in {view.pool}"


def _whose(view: CardView) -> str:
    teams = sorted({team for offer in view.offers for team in offer.proposal.teams})
    if view.team:
        whose = f"Team {view.team}"
    else:
        whose = f"For the platform team, as it reaches {listing(teams, 6)}" if teams else "For the platform team"
    return f"{whose} · {count(view.jobs_waiting, 'job')} waiting for this pool" if view.jobs_waiting else whose


def _overflow(rest: Sequence[Offer]) -> Block | None:
    if not rest:
        return None
    cost = dollars(sum(offer.proposal.weekly_cost_usd for offer in rest))
    return kit.small_print(f"{len(rest)} more, worth {cost}, will move up as these are decided.")


def _decisions(holds: Sequence[Hold]) -> Iterator[Block]:
    by_decision: dict[str, list[Hold]] = defaultdict(list)
    for hold in sorted(holds, key=lambda hold: (-hold.at.timestamp(), hold.subject.key)):
        by_decision[hold.decision].append(hold)
    for decision, (hold, *others) in list(by_decision.items())[:MOST_DECISIONS]:
        verb = "snoozed" if hold.kind is HoldKind.SNOOZE else "kept"
        name = kit.escape(kit.clip(hold.subject.label, 120)).replace("`", "'")
        what = f"`{name}`{f' and {len(others)} more' if others else ''}"
        text = f"<@{hold.by}> {verb} {what} on {kit.day(hold.at)}, until {kit.day(hold.until)}."
        yield kit.section(kit.mrkdwn(text), kit.button("Undo", "undo", decision))


def _footnotes(view: CardView, live: Sequence[Offer], findings: Sequence[Finding]) -> Iterator[str]:
    if rate := sum(finding.weekly_rate_usd for finding in findings):
        yield priced_at([finding.price for finding in findings])
        yield cash_or_capacity(rate, sum(offer.proposal.weekly_cash_usd for offer in live))
    if view.misrouted:
        yield f"This is here because gpuwaste is not in #{view.misrouted}. Invite it there with /invite."
