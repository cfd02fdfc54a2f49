"""What `serve --dry-run` prints: each message when it is first due, and again when what it proposes changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from bot.blocks.cards.card import CardView, card
from bot.blocks.kit import Message, channel
from bot.blocks.notice import notice
from bot.delivery.settings import DeliverySettings
from core.artifacts.plan import PlannedProposal
from core.fleet.showback import team_bill_sentence
from core.model.remedies.kept import keeping
from core.model.remedies.offers import Offer
from core.model.waste.findings import is_new_spell, waiting_by_pool
from core.model.words import moment, printable
from core.service.proposals.preview import Preview
from gpuwaste.output.bot.messages import lines_of
from gpuwaste.output.waste.plan import diff_of

CardPlans = Sequence[PlannedProposal]
"""The proposals of one card."""


@dataclass
class Transcript:
    """Prints the news of each scan. It remembers what it has printed, as the ledger would for a real run."""

    settings: DeliverySettings
    _cards: dict[str, CardPlans] = field(default_factory=dict)
    _held: set[str] = field(default_factory=set)
    _last_idle: dict[str, datetime] = field(default_factory=dict)

    def add(self, preview: Preview) -> None:
        heading = f"=== {moment(preview.report.at)}: {preview.report.headline}"
        news = [*self._hold_news(preview), *self._card_news(preview), *self._notice_news(preview)]
        print(heading, *news, "", sep="\n", flush=True)

    def _hold_news(self, preview: Preview) -> list[str]:
        """Returns a line for each wasteful workload that has been snoozed or kept since the last scan."""
        held = [finding for finding in preview.report.findings if finding.key in preview.holds]
        lines = {printable(f"No proposal for {one.label}: {keeping(preview.holds[one.key])}") for one in held}
        news = sorted(lines - self._held)
        self._held = lines
        return news

    def _card_news(self, preview: Preview) -> Iterator[str]:
        """Yields the cards that went, and those that are new or changed. One stays while its workloads are unjudged."""
        unjudged = {subject.key for subject in preview.report.unjudged}
        current: dict[str, CardPlans] = dict(preview.cards)
        for card_id, plans in self._cards.items():
            if card_id in preview.cards:
                continue
            if unjudged & _workload_keys(plans):
                current[card_id] = plans
            else:
                titles = ", ".join(plan.proposal.advice.title for plan in plans)
                yield "\n" + printable(f"No longer proposed in {self._channel(plans)}: {titles}")

        teams_shown_their_bill = {plans[0].proposal.team for plans in self._cards.values()}
        for card_id, plans in sorted(preview.cards.items(), key=lambda item: _rank(item[1])):
            if _revisions(plans) != _revisions(self._cards.get(card_id, ())):
                team = plans[0].proposal.team
                yield from self._card(card_id, plans, preview, with_bill=team not in teams_shown_their_bill)
                teams_shown_their_bill.add(team)
        self._cards = current

    def _card(self, card_id: str, plans: CardPlans, preview: Preview, *, with_bill: bool) -> Iterator[str]:
        """Yields a card as text, and under it the diffs that Approve would open."""
        first = plans[0].proposal
        view = CardView(
            team=first.team,
            node_pool=first.node_pool,
            offers=[Offer(proposal=plan.proposal, card=card_id) for plan in plans],
            jobs_waiting=waiting_by_pool(preview.report.findings)[first.node_pool],
            bill=team_bill_sentence(preview.bill, first.team) if with_bill and first.team else None,
        )
        verb = "edit its card in" if card_id in self._cards else "post to"
        yield from _quoted(f"Would {verb} {self._channel(plans)}", card(view))
        for plan in plans:
            for file in plan.files:
                yield from map(printable, diff_of(file))

    def _notice_news(self, preview: Preview) -> Iterator[str]:
        """Yields the direct message to each owner whose workload has newly gone idle."""
        now = preview.report.at
        for key, finding in preview.notices.items():
            if is_new_spell(finding, self._last_idle.get(key), now):
                email = self.settings.email_of(finding.user or "")
                lead = f"Would tell {email}" if email else f"Could not tell {finding.user}; see email_domain"
                yield from _quoted(lead, notice(finding))
            self._last_idle[key] = now

    def _channel(self, plans: CardPlans) -> str:
        return channel(plans[0].proposal.channel or self.settings.channel or "")


def _rank(plans: CardPlans) -> tuple[bool, float]:
    """Sorts first the cards that would start a waiting job, and then the costliest."""
    starts_a_job = any(plan.proposal.starts for plan in plans)
    return not starts_a_job, -sum(plan.proposal.weekly_cost_usd for plan in plans)


def _workload_keys(plans: CardPlans) -> set[str]:
    return {finding.key for plan in plans for finding in plan.proposal.findings}


def _revisions(plans: CardPlans) -> set[tuple[str, str]]:
    return {(plan.proposal.id, plan.proposal.revision) for plan in plans}


def _quoted(lead: str, message: Message) -> list[str]:
    """Returns a lead line, and the message under it with a bar down its side."""
    return ["", printable(f"{lead}:"), *(f"│ {line}".rstrip() for line in lines_of(message))]
