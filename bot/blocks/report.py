"""The answers to /gpuwaste."""

from bot.blocks import evidence, kit
from bot.blocks.kit import Message
from core.model.findings import Kind, Report
from core.model.prices import cash_or_capacity, priced_at
from core.model.words import count, listing

MOST_FINDINGS = 10


def report(latest: Report | None) -> Message:
    if latest is None:
        return note("No scan has finished yet. Try again in a minute; if this lasts, the bot's log says why.")
    totals, waste = (latest.totals, [finding for finding in latest.findings if finding.kind is not Kind.PENDING])
    footnotes = [f"Of {count(totals.fleet_gpus, 'GPU')}, as of {latest.at:%Y-%m-%d %H:%M} UTC."]
    left_out = {"kept by annotation": latest.kept, "that could not be judged": latest.unjudged}
    if counts := [f"{len(subjects)} {why}" for why, subjects in left_out.items() if subjects]:
        footnotes.append(f"Left out: {listing(counts)}.")
    if totals.weekly_rate_usd:
        footnotes += [
            priced_at([f.price for f in waste]),
            cash_or_capacity(totals.weekly_rate_usd, totals.weekly_cash_usd),
        ]
    largest = evidence.finding_lines(waste, MOST_FINDINGS, with_team=True)
    return kit.message(
        latest.headline,
        [
            kit.header(latest.headline),
            evidence.cost(waste) if waste else None,
            largest and kit.rich(kit.line(kit.words("The largest", "bold")), largest),
            kit.small_print(*footnotes),
            kit.small_print(*latest.notes),
        ],
    )


def note(text: str) -> Message:
    return kit.message(text, [kit.section(kit.plain(text))])


def usage() -> Message:
    return note("Try /gpuwaste report, for the totals and the largest findings of the latest scan.")
