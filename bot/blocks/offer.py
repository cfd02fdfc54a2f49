"""One offer on a card: what it would change, and its buttons or what has become of it."""

from collections.abc import Iterator

from bot.blocks import evidence, holds, kit
from bot.blocks.kit import Block
from core.model.remedies.footnotes import cautions
from core.model.remedies.offers import DECLINED_FOR, Offer, OfferState
from core.model.remedies.proposals import Proposal
from core.model.words import count

MOST_FINDINGS = 3
MOST_NOTES = 3
MOST_FILES = 6
# Enough for a new queue with its flavor.
MOST_LINES = 50


def in_full(offer: Offer) -> Iterator[Block | None]:
    proposal = offer.proposal
    yield kit.divider()
    yield kit.rich(
        kit.line(kit.words(proposal.advice.title, "bold")),
        kit.line(kit.words(offer.returned, "italic")) if offer.returned else None,
        kit.bullets(evidence.finding_lines(proposal.findings, MOST_FINDINGS, with_team=len(proposal.teams) > 1)),
        kit.line(kit.words(proposal.what_it_starts, "bold")) if proposal.what_it_starts else None,
        kit.line(kit.words(proposal.decision_note, "italic", 900)) if proposal.decision_note else None,
    )
    yield kit.rich(*(_edits(proposal, offer.state) if proposal.edits else _advice(proposal)))
    no_edit = [f"No edit: {proposal.no_edit_because}."] if proposal.no_edit_because else []
    yield kit.small_list([*no_edit, *filter(None, [proposal.pointer]), *cautions(proposal, MOST_NOTES)])
    yield _setback(offer)
    yield _buttons(proposal) if offer.state is OfferState.OFFERED else _pull(offer)


def in_brief(offer: Offer) -> Iterator[Block | None]:
    was_merged = offer.state is OfferState.MERGED or (offer.ending or "").startswith("merged")
    title = kit.words(offer.proposal.advice.title, "bold" if was_merged else "strike")
    says_why = offer.state is OfferState.GONE and not offer.setback
    yield kit.rich(kit.line(title, *([kit.words(f" · {offer.ending or 'no longer needed'}")] if says_why else [])))
    yield _pull(offer) if offer.pull_url else _setback(offer)


def _advice(proposal: Proposal) -> Iterator[Block]:
    yield kit.prose(proposal.advice.how)
    if proposal.snippet:
        yield kit.listing(_first(proposal.snippet.split("\n")))


def _edits(proposal: Proposal, state: OfferState) -> Iterator[Block]:
    for n, path in enumerate(proposal.paths[:MOST_FILES]):
        lead = "And " if n else "Approve opens a pull request on " if state is OfferState.OFFERED else "The change to "
        repo = [kit.words(f" in {proposal.repo}")] if proposal.repo and not n else []
        yield kit.line(kit.words(lead), kit.words(path, "code"), *repo)
        yield kit.listing(_first([line for edit in proposal.edits if edit.path == path for line in edit.diff]))
    if rest := proposal.paths[MOST_FILES:]:
        yield kit.line(kit.words(f"And {count(len(rest), 'more file')}."))


def _first(lines: list[str]) -> list[str]:
    rest = len(lines) - MOST_LINES
    return [*lines[:MOST_LINES], f"… and {count(rest, 'more line')}"] if rest > 0 else lines


def _setback(offer: Offer) -> Block | None:
    lead, text = (
        ("Do not merge it. ", offer.warning) if offer.warning else ("No pull request was opened. ", offer.setback)
    )
    return kit.rich(kit.line(kit.words(lead, "bold"), kit.words(text))) if text else None


def _buttons(proposal: Proposal) -> Block:
    value = f"{proposal.id}:{proposal.revision}"
    approve = [kit.button("Approve", "approve", value, primary=True)] if proposal.edits else []
    is_cut = len(proposal.findings) > MOST_FINDINGS
    rest = [kit.button(f"Show all {len(proposal.findings):,}", "findings_all", f"{proposal.id}:0")] * is_cut
    return kit.buttons(*approve, *holds.buttons(value), holds.other_choices(proposal, value), *rest)


def _pull(offer: Offer) -> Block:
    news = f"*{kit.pull_link(offer.pull_url)}*{_status(offer)}" if offer.pull_url else "Checking the evidence again…"
    return kit.section(kit.mrkdwn(f"Approved by <@{offer.approved_by}>. {news}" if offer.approved_by else news))


def _status(offer: Offer) -> str:
    if offer.state is OfferState.MERGED and offer.closed_at:
        coming = " In a day, the thread will say what it freed."
        return f" was merged on {kit.day(offer.closed_at)}.{coming if offer.proposal.weekly_rate_usd else ''}"
    if offer.state is OfferState.DECLINED and offer.closed_at:
        return f" was closed, so this will not be proposed again before {kit.day(offer.closed_at + DECLINED_FOR)}."
    return " is ready for review." if offer.state is OfferState.OPENED and not offer.warning else ""
