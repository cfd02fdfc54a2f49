"""Draws one offer on a card: what it would change, and its buttons or what has become of it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from bot.blocks import kit
from bot.blocks.cards import evidence, holds, status
from bot.blocks.kit import Block
from core.actions import ACTIONS
from core.model.base import replace
from core.model.remedies.decisions import Hold
from core.model.remedies.edit_words import new_file_summary
from core.model.remedies.footnotes import cautions
from core.model.remedies.kept import KeptWorkload
from core.model.remedies.offers import Offer, OfferState
from core.model.remedies.outline import Outline
from core.model.remedies.proposals import Edit, Proposal
from core.model.remedies.replays import what_it_would_have_done
from core.model.words import count, dollar_rows, dollars

MOST_FINDINGS = 3
MOST_NOTES = 3
MOST_FILES = 6
MOST_LINES = 30


def in_full(
    offer: Offer, held_by: Sequence[Hold], cost: str | None, said_below: Sequence[str] = ()
) -> Iterator[Block | None]:
    """Yields the blocks of an offer. In every state they are the same but for the row of buttons, so that a click
    moves nothing else on its card.

    `held_by` has the holds that stand in the place of a held offer's buttons, `cost` is from `costs_of`, and
    `said_below` has the small print that the card has once for several offers.
    """
    proposal = offer.proposal
    replayed = what_it_would_have_done(proposal.findings[0])
    title = [kit.words(proposal.advice.title, _title_style(offer))]
    if cost:
        title.append(kit.words(f" · {cost} wasted"))
    yield kit.divider()
    yield kit.rich(
        kit.line(*title),
        kit.line(kit.words(offer.returned, "italic")) if offer.returned else None,
        kit.bullets(evidence.finding_lines(proposal.findings, MOST_FINDINGS, with_team=len(proposal.teams) > 1)),
        *_kept(proposal),
        kit.line(kit.words(replayed)) if replayed else None,
        kit.line(kit.words(proposal.what_it_starts, "bold")) if proposal.what_it_starts else None,
        kit.line(kit.words(proposal.decision_note, "italic", 900)) if proposal.decision_note else None,
        *(_edits(offer) if proposal.edits else _advice(proposal)),
        *status.setbacks(offer),
    )
    if offer.state is OfferState.OFFERED:
        yield _buttons(proposal)
    elif held_by:
        yield from holds.decided(held_by, 1)
    else:
        yield kit.section(kit.mrkdwn(status.of(offer)), status.button(offer))
    yield kit.small_list([sentence for sentence in _small_print(offer) if sentence not in said_below])


def in_brief(offer: Offer, cost: str | None) -> Block:
    """Returns an offer's title, cost and state as one block. It never has Approve, since the change is not shown."""
    proposal = offer.proposal
    wasted = f" · {cost} wasted" if cost else ""
    mark = "~" if _title_style(offer) == "strike" else "*"
    lines = [f"{mark}{kit.inert(proposal.advice.title)}{mark}{wasted}", status.of(offer)]
    lines += [f"{lead}{kit.inert(str(reason))}" for lead, reason in status.troubles(offer)]
    button = status.button(offer)
    if offer.state is OfferState.OFFERED:
        button = kit.button("Review", "offers_one", f"{proposal.id}:0")
    return kit.section(kit.mrkdwn("\n".join(lines)), button)


def costs_of(offers: Sequence[Offer]) -> dict[str, str]:
    """Returns, by id, what each live offer that costs anything has wasted. These add up to their card's title."""
    proposals = [offer.proposal for offer in offers if offer.is_live]
    costs = {proposal.id: proposal.weekly_cost_usd for proposal in proposals if proposal.weekly_cost_usd}
    return dict(zip(costs, dollar_rows(list(costs.values())), strict=True))


def shared_small_print(offers: Sequence[Offer]) -> list[str]:
    """Returns the cautions that each of several offers has."""
    if len(offers) < 2:
        return []
    first, *others = (cautions(offer.proposal, MOST_NOTES) for offer in offers)
    return [sentence for sentence in first if all(sentence in other for other in others)]


def kept_lines(kept: Sequence[KeptWorkload], most: int) -> list[Block]:
    """Returns a line on who kept each workload and why. Those past `most` share one line."""
    lines = [kit.line(kit.words(one.name, "code"), kit.words(f" · {one.keeping}")) for one in kept[:most]]
    if len(kept) > most:
        lines.append(kit.line(kit.words(f"{len(kept) - most:,} more")))
    return lines


def _title_style(offer: Offer) -> kit.Style:
    is_dropped = offer.state in (OfferState.GONE, OfferState.DECLINED) and not offer.was_merged
    return "strike" if is_dropped else "bold"


def _kept(proposal: Proposal) -> Iterator[Block | None]:
    """Yields the warning that the change makes no exception for some snoozed and kept workloads."""
    if proposal.kept:
        warning = f"It also reaches {count(len(proposal.kept), 'workload')} that people have snoozed or kept:"
        yield kit.line(kit.words(warning, "bold"))
        yield kit.bullets(kept_lines(proposal.kept, MOST_FINDINGS))


def _small_print(offer: Offer) -> Iterator[str]:
    proposal = offer.proposal
    if proposal.gentler and offer.state is OfferState.OFFERED:
        label = ACTIONS[proposal.action].gentler_label
        saving = dollars(proposal.gentler.weekly_saving_usd)
        yield f"{label} approves a smaller change in the same place, which saves {saving} a week."
    elif proposal.advice.freed_gpus is not None:
        freed = count(proposal.advice.freed_gpus, "GPU")
        yield f"At this size it would free {freed}, worth {dollars(proposal.weekly_saving_usd)} a week."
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


def _edits(offer: Offer) -> Iterator[Block]:
    """Yields the name and the diff of each file that an offer changes. A new file is only summarised."""
    proposal = offer.proposal
    for index, path in enumerate(proposal.paths[:MOST_FILES]):
        edits = [edit for edit in proposal.edits if edit.path == path]
        if index == 0 and offer.state is OfferState.OFFERED:
            adds, changes = "Approve opens a pull request that adds ", "Approve opens a pull request on "
        elif offer.is_live or offer.was_merged:
            adds, changes = "Adds ", "Changes "
        else:
            adds, changes = "Would have added ", "Would have changed "
        lead = adds if edits[0].is_new_file else changes
        pieces = [kit.words(lead), kit.words(path, "code")]
        if index == 0 and proposal.repo:
            pieces.append(kit.words(f" in {proposal.repo}"))
        if edits[0].is_new_file:
            yield kit.line(*pieces, kit.words(f": {new_file_summary(edits[0])}"))
        else:
            yield kit.line(*pieces)
            yield _short_listing(_diff(edits))
    if rest := proposal.paths[MOST_FILES:]:
        yield kit.line(kit.words(f"And {count(len(rest), 'more file')}."))


def _diff(edits: Sequence[Edit]) -> list[str]:
    """Returns one file's changed lines, each run under those of its parent keys that the run before did not show."""
    lines = []
    shown: tuple[str, ...] = ()
    for edit in edits:
        for depth, parent in enumerate(edit.parents, start=1):
            if edit.parents[:depth] != shown[:depth]:
                lines.append(f" {parent}")
        if len(edit.added) > MOST_LINES:
            edit = replace(edit, added=_outermost(edit.added))
        lines += edit.diff
        shown = edit.parents
    return lines


def _outermost(lines: Sequence[str]) -> tuple[str, ...]:
    """Sums up a long insertion, which would push Approve off a phone: its outermost lines, and how many are in each."""
    outline = Outline(lines)
    starts = [index for index, line in enumerate(lines) if line.strip() and not outline.parents(index)]
    summary = []
    for start, end in pairwise([*starts, len(lines)]):
        inside = end - start - 1
        summary.append(f"{lines[start]} … {count(inside, 'line')}" if inside else lines[start])
    return tuple(summary)


def _short_listing(lines: list[str]) -> Block:
    if len(lines) > MOST_LINES:
        lines = [*lines[:MOST_LINES], f"… and {count(len(lines) - MOST_LINES, 'more line')}"]
    return kit.listing(lines)


def _buttons(proposal: Proposal) -> Block:
    """Returns an undecided offer's buttons. They carry its revision, so that a click approves only what was shown."""
    value = f"{proposal.id}:{proposal.revision}"
    buttons = []
    if proposal.edits:
        buttons.append(kit.button("Approve", "approve", value, primary=True))
    if proposal.gentler:
        label = ACTIONS[proposal.action].gentler_label
        buttons.append(kit.button(label, "approve_gentler", f"{proposal.id}:{proposal.gentler.revision}"))
    buttons += [*holds.buttons(value), holds.other_choices(proposal, value)]
    if max(len(proposal.findings), len(proposal.kept)) > MOST_FINDINGS:
        total = len(proposal.findings) + len(proposal.kept)
        buttons.append(kit.button(f"Show all {total:,}", "findings_all", f"{proposal.id}:0"))
    return kit.buttons(*buttons)
