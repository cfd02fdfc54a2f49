"""What `serve --dry-run` prints: each message when it is first due, and when what it proposes changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from bot.blocks.card import CardView, card
from bot.blocks.kit import Message, channel
from bot.blocks.notice import notice
from core.artifacts.plan import PlannedProposal
from core.fleet.showback import bill
from core.model.remedies.offers import Offer
from core.model.waste.findings import is_new_spell, waiting_by_pool
from core.model.words import moment, printable
from core.service.proposals.preview import Preview
from gpuwaste.output.messages import lines_of
from gpuwaste.output.plan import diff_of
from gpuwaste.settings import Settings


@dataclass
class Transcript:
    settings: Settings
    _cards: dict[str, Sequence[PlannedProposal]] = field(default_factory=dict)
    _last_idle: dict[str, datetime] = field(default_factory=dict)

    def add(self, preview: Preview) -> None:
        heading = f"=== {moment(preview.report.at)}: {preview.report.headline}"
        print(heading, *self._card_news(preview), *self._notice_news(preview), "", sep="\n", flush=True)

    def _card_news(self, preview: Preview) -> Iterator[str]:
        waiting = waiting_by_pool(preview.report.findings)
        unjudged = {subject.key for subject in preview.report.unjudged}
        unseen = {id_: steps for id_, steps in self._cards.items() if unjudged & _workloads(steps)}
        for id_ in self._cards.keys() - preview.cards.keys() - unseen.keys():
            titles = ", ".join(step.proposal.advice.title for step in self._cards[id_])
            yield "\n" + printable(f"No longer proposed in {self._channel(self._cards[id_])}: {titles}")
        told = {None, *(steps[0].proposal.team for steps in self._cards.values())}
        for id_, steps in sorted(preview.cards.items(), key=lambda item: _rank(item[1])):
            if _revisions(steps) != _revisions(self._cards.get(id_, ())):
                first, offers = steps[0].proposal, [Offer(proposal=step.proposal, card=id_) for step in steps]
                own_bill = None if first.team in told else bill(preview.books, first.team or "")
                told.add(first.team)
                view = CardView(first.team, first.node_pool, offers, (), waiting[first.node_pool], bill=own_bill)
                verb = "edit its card in" if id_ in self._cards else "post to"
                yield from _quoted(f"Would {verb} {self._channel(steps)}", card(view))
                yield from (printable(line) for step in steps for file in step.files for line in diff_of(file))
        self._cards = {**unseen, **preview.cards}

    def _notice_news(self, preview: Preview) -> Iterator[str]:
        now = preview.report.at
        for key, finding in preview.notices.items():
            if is_new_spell(finding, self._last_idle.get(key), now):
                email = self.settings.email_of(finding.user or "")
                lead = f"Would tell {email}" if email else f"Could not tell {finding.user}; see email_domain"
                yield from _quoted(lead, notice(finding))
            self._last_idle[key] = now

    def _channel(self, steps: Sequence[PlannedProposal]) -> str:
        return channel(steps[0].proposal.channel or self.settings.channel or "")


def _rank(steps: Sequence[PlannedProposal]) -> tuple[bool, float]:
    return not any(step.proposal.starts for step in steps), -sum(step.proposal.weekly_cost_usd for step in steps)


def _workloads(steps: Sequence[PlannedProposal]) -> set[str]:
    return {finding.key for step in steps for finding in step.proposal.findings}


def _revisions(steps: Sequence[PlannedProposal]) -> set[tuple[str, str]]:
    return {(step.proposal.id, step.proposal.revision) for step in steps}


def _quoted(lead: str, message: Message) -> list[str]:
    return ["", printable(f"{lead}:"), *(f"│ {line}".rstrip() for line in lines_of(message))]
