"""Draws one offer on a card: what it would change, and its buttons or what has become of it."""

from collections.abc import Iterator

from bot.blocks import kit
from bot.blocks.cards import evidence, holds
from bot.blocks.kit import Block
from core.actions import ACTIONS
from core.model.remedies.footnotes import cautions
from core.model.remedies.offers import DECLINED_FOR, Offer, OfferState
from core.model.remedies.proposals import Proposal
from core.model.remedies.replays import what_it_would_have_done
from core.model.words import count, duration

MOST_FINDINGS = 3
MOST_NOTES = 3
MOST_FILES = 6
# Enough for a new queue with its flavor.
MOST_LINES = 50


def in_full(offer: Offer) -> Iterator[Block | None]:
    """Yields the blocks of an offer that is not yet settled."""
    proposal = offer.proposal
    replayed = what_it_would_have_done(proposal.findings[0])
    yield kit.divider()
    yield kit.rich(
        kit.line(kit.words(proposal.advice.title, "bold")),
        kit.line(kit.words(offer.returned, "italic")) if offer.returned else None,
        kit.bullets(evidence.finding_lines(proposal.findings, MOST_FINDINGS, with_team=len(proposal.teams) > 1)),
        kit.line(kit.words(replayed)) if replayed else None,
        kit.line(kit.words(proposal.what_it_starts, "bold")) if proposal.what_it_starts else None,
        kit.line(kit.words(proposal.decision_note, "italic", 900)) if proposal.decision_note else None,
    )
    yield kit.rich(*(_edits(proposal, offer.state) if proposal.edits else _advice(proposal)))
    yield kit.small_list(list(_small_print(proposal)))
    yield _setback(offer)
    yield _buttons(proposal) if offer.state is OfferState.OFFERED else _pull_request(offer)


def in_brief(offer: Offer) -> Iterator[Block | None]:
    """Yields the title of a settled offer, struck through unless it was merged, and what became of it."""
    pieces = [kit.words(offer.proposal.advice.title, "bold" if offer.was_merged else "strike")]
    if offer.state is OfferState.GONE and not offer.setback:
        pieces.append(kit.words(f" · {offer.ending or 'no longer needed'}"))
    yield kit.rich(kit.line(*pieces))
    yield _pull_request(offer) if offer.pull_url else _setback(offer)


def _small_print(proposal: Proposal) -> Iterator[str]:
    yield from map(str, proposal.proofs[:MOST_NOTES])
    if proposal.no_edit_because:
        yield f"No edit: {proposal.no_edit_because}."
    if proposal.pointer:
        yield str(proposal.pointer)
    yield from cautions(proposal, MOST_NOTES)


def _advice(proposal: Proposal) -> Iterator[Block]:
    """Yields what to do by hand, for a proposal that has no edit."""
    yield kit.prose(proposal.advice.how)
    if proposal.snippet:
        yield _short_listing(proposal.snippet.split("\n"))


def _edits(proposal: Proposal, state: OfferState) -> Iterator[Block]:
    """Yields the name and the diff of each file that the proposal changes."""
    for index, path in enumerate(proposal.paths[:MOST_FILES]):
        if index == 0:
            lead = "Approve opens a pull request on " if state is OfferState.OFFERED else "The change to "
            repo = [kit.words(f" in {proposal.repo}")] if proposal.repo else []
            yield kit.line(kit.words(lead), kit.words(path, "code"), *repo)
        else:
            yield kit.line(kit.words("And "), kit.words(path, "code"))
        yield _short_listing([line for edit in proposal.edits if edit.path == path for line in edit.diff])
    if rest := proposal.paths[MOST_FILES:]:
        yield kit.line(kit.words(f"And {count(len(rest), 'more file')}."))


def _short_listing(lines: list[str]) -> Block:
    if len(lines) > MOST_LINES:
        lines = [*lines[:MOST_LINES], f"… and {count(len(lines) - MOST_LINES, 'more line')}"]
    return kit.listing(lines)


def _setback(offer: Offer) -> Block | None:
    """Returns why the pull request should not be merged, or why none was opened, if either is so."""
    if offer.warning:
        return kit.rich(kit.line(kit.words("Do not merge it. ", "bold"), kit.words(offer.warning)))
    if offer.setback:
        return kit.rich(kit.line(kit.words("No pull request was opened. ", "bold"), kit.words(offer.setback)))
    return None


def _buttons(proposal: Proposal) -> Block:
    """Returns an undecided offer's buttons. They carry its revision, so that a click approves only what was shown."""
    value = f"{proposal.id}:{proposal.revision}"
    buttons = []
    if proposal.edits:
        buttons.append(kit.button("Approve", "approve", value, primary=True))
    buttons += [*holds.buttons(value), holds.other_choices(proposal, value)]
    if len(proposal.findings) > MOST_FINDINGS:
        buttons.append(kit.button(f"Show all {len(proposal.findings):,}", "findings_all", f"{proposal.id}:0"))
    return kit.buttons(*buttons)


def _pull_request(offer: Offer) -> Block:
    """Returns who approved the offer, and how far its pull request has come."""
    news = f"*{kit.pull_link(offer.pull_url)}*{_status(offer)}" if offer.pull_url else "Checking the evidence again…"
    return kit.section(kit.mrkdwn(f"Approved by <@{offer.approved_by}>. {news}" if offer.approved_by else news))


def _status(offer: Offer) -> str:
    """Returns the rest of the sentence that starts with the pull request's link."""
    if offer.state is OfferState.MERGED and offer.closed_at:
        wait = duration(ACTIONS[offer.proposal.action].measured_hours)
        coming = f" In {wait}, the thread will say what it freed." if offer.proposal.weekly_rate_usd else ""
        return f" was merged on {kit.day(offer.closed_at)}.{coming}"
    if offer.state is OfferState.DECLINED and offer.closed_at:
        return f" was closed, so this will not be proposed again before {kit.day(offer.closed_at + DECLINED_FOR)}."
    return " is ready for review." if offer.state is OfferState.OPENED and not offer.warning else ""
