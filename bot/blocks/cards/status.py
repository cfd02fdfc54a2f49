"""Says what has become of an offer: who decided on it, how far its pull request has come, and what went wrong."""

from collections.abc import Iterator

from bot.blocks import kit
from bot.blocks.kit import Block
from core.actions import ACTIONS
from core.model.reasons import Reason
from core.model.remedies.offers import DECLINED_FOR, Offer, OfferState, Restore, RestoreState, merge_id
from core.model.words import duration, moment

WITH_NO_APPROVAL = {
    OfferState.OFFERED: "Awaits a decision.",
    OfferState.HELD: "Snoozed or kept.",
    OfferState.GONE: "No longer on offer.",
}


def of(offer: Offer) -> str:
    """Returns an offer's state in mrkdwn, which holds nobody's words."""
    if offer.state is OfferState.APPROVED:
        news = _while_opening(offer, "Checking the evidence again…")
    elif offer.pull_url:
        news = f"*{kit.pull_link(offer.pull_url)}*{_progress(offer)}"
    elif offer.state is OfferState.GONE and not any(troubles(offer)):
        return "It is no longer needed."
    else:
        return WITH_NO_APPROVAL.get(offer.state, "Decided on GitHub.")
    approval = f"Approved by <@{offer.approved_by}>. " if offer.approved_by else ""
    restore = f"\n{_restore(offer, offer.restore)}" if offer.restore else ""
    return f"{approval}{news}{restore}"


def troubles(offer: Offer) -> Iterator[tuple[str, Reason | str]]:
    """Yields why an offer ended or did not go as asked, each as our own lead and a reason that may hold names."""
    if offer.warning:
        yield "Do not merge it. ", offer.warning
    if offer.setback:
        when = f" (Approve was pressed on {moment(offer.approved_at)}.)" if offer.approved_at else ""
        yield "No pull request was opened. ", f"{offer.setback}{when}"
    elif offer.ending and offer.state in (OfferState.GONE, OfferState.HELD):
        yield "Outcome: ", offer.ending
    if offer.restore and offer.restore.setback:
        yield "Not restored. ", offer.restore.setback


def setbacks(offer: Offer) -> Iterator[Block]:
    """Yields the troubles as lines of rich text."""
    for lead, reason in troubles(offer):
        yield kit.line(kit.words(lead, "bold"), kit.words(reason))


def button(offer: Offer) -> Block | None:
    return restore_button(offer.pull_url) if offer.can_be_restored else None


def restore_button(pull_url: str | None) -> Block:
    return kit.button("Restore", "restore", merge_id(pull_url))


def _while_opening(offer: Offer, usually: str) -> str:
    return f"Waiting for {kit.escape(str(offer.waiting_for))}. gpuwaste keeps trying." if offer.waiting_for else usually


def _progress(offer: Offer) -> str:
    """Returns the rest of the sentence that starts with the pull request's link."""
    if offer.was_merged and offer.closed_at:
        wait = duration(ACTIONS[offer.proposal.action].measured_hours)
        is_measured = offer.state is OfferState.MERGED and offer.proposal.weekly_rate_usd and not offer.restore
        coming = f" In {wait}, the thread will say what it freed." if is_measured else ""
        return f" was merged on {kit.day(offer.closed_at)}.{coming}"
    if offer.state is OfferState.DECLINED and offer.closed_at:
        return f" was closed, so this will not be proposed again before {kit.day(offer.closed_at + DECLINED_FOR)}."
    if offer.state is OfferState.GONE:
        return " was not merged."
    return "" if offer.warning else " is ready for review."


def _restore(offer: Offer, restore: Restore) -> str:
    link = f"*{kit.pull_link(restore.pull_url or '')}*"
    news = {
        RestoreState.ASKED: _while_opening(offer, "Opening the pull request that undoes it…"),
        RestoreState.OPENED: f"{link} undoes it, once someone merges that.",
        RestoreState.MERGED: f"{link} has undone it.",
    }
    return f"<@{restore.by}> pressed Restore. {news.get(restore.state, '')}".rstrip()
