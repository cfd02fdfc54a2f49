"""A card: one team's offers for one node pool, stalls and then the costliest first, and what has been decided."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.blocks import evidence, kit
from bot.blocks.kit import Block, Message
from core.model.findings import Finding
from core.model.prices import cash_or_capacity, priced_at
from core.model.proposals import HOLD_DAYS, Hold, HoldKind, Offer, Proposal, State
from core.model.words import count, dollars, listing

# These keep a card under Slack's 50 blocks, and short enough to read.
MOST_OFFERS = 4
MOST_FINDINGS = 5
MOST_SETTLED = 3
MOST_DECISIONS = 12
LIVE = (State.OFFERED, State.APPROVED, State.OPENED)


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
    gone = [offer for offer in view.offers if offer.state is State.GONE]
    title = _title(view, findings)
    return kit.message(
        title,
        [
            kit.header(title),
            kit.small_print(_whose(view)),
            *((evidence.cost(findings), evidence.chart(findings)) if any(f.weekly_rate_usd for f in findings) else ()),
            *(block for offer in live[:MOST_OFFERS] for block in _offer(offer)),
            _overflow(live[MOST_OFFERS:]),
            kit.divider() if live and (gone or view.holds) else None,
            *(block for offer in gone[:MOST_SETTLED] for block in _gone(offer)),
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


def _offer(offer: Offer) -> Iterator[Block | None]:
    proposal = offer.proposal
    yield kit.divider()
    yield kit.rich(
        kit.line(kit.words(proposal.advice.title, "bold")),
        evidence.finding_lines(proposal.findings, MOST_FINDINGS, with_team=len(proposal.teams) > 1),
    )
    yield kit.rich(*_change(proposal, offer.state))
    notes = dict.fromkeys(note for finding in proposal.findings[:MOST_FINDINGS] for note in finding.evidence.notes)
    no_edit = [f"There is no pull request: {proposal.no_edit_because}."] if proposal.no_edit_because else []
    yield kit.small_print(*no_edit, *proposal.advice.risks, *list(notes)[:3])
    yield _setback(offer)
    yield _buttons(proposal) if offer.state is State.OFFERED else _approval(offer)


def _change(proposal: Proposal, state: State) -> Iterator[Block]:
    if not proposal.edits:
        yield kit.prose(proposal.advice.how)
        return
    lead = "Approve opens a pull request on " if state is State.OFFERED else "The change to "
    yield kit.line(kit.words(lead), kit.words(proposal.edits[0].path, "code"))
    yield kit.listing([line for edit in proposal.edits for line in edit.diff])


def _setback(offer: Offer) -> Block | None:
    if not offer.setback:
        return None
    return kit.rich(kit.line(kit.words("No pull request was opened. ", "bold"), kit.words(offer.setback)))


def _buttons(proposal: Proposal) -> Block:
    value = f"{proposal.id}:{proposal.revision}"
    approve = [kit.button("Approve", "approve", value, primary=True)] if proposal.edits else []
    holds = [kit.button(f"{kind.capitalize()} {days} days", kind, value) for kind, days in HOLD_DAYS.items()]
    return kit.buttons(*approve, *holds)


def _approval(offer: Offer) -> Block:
    approved = f"Approved by <@{offer.approved_by}>."
    if not offer.pull_url:
        return kit.section(kit.mrkdwn(f"{approved} Checking the evidence again…"))
    link = f"<{kit.escape(offer.pull_url)}|Pull request #{kit.escape(offer.pull_url.rpartition('/')[2])}>"
    return kit.section(
        kit.mrkdwn(f"{approved} *{link}*{' is ready for review.' if offer.state is State.OPENED else ''}")
    )


def _overflow(rest: Sequence[Offer]) -> Block | None:
    if not rest:
        return None
    cost = dollars(sum(offer.proposal.weekly_cost_usd for offer in rest))
    return kit.small_print(f"{len(rest)} more, worth {cost}, will move up as these are decided.")


def _gone(offer: Offer) -> Iterator[Block | None]:
    outcome = "" if offer.setback else f" · {offer.ending or 'no longer needed'}"
    title = [kit.words(offer.proposal.advice.title, "strike"), *([kit.words(outcome)] if outcome else [])]
    yield kit.rich(kit.line(*title))
    yield _approval(offer) if offer.pull_url else _setback(offer)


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
