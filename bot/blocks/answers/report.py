"""The answers to /gpuwaste report and /gpuwaste help."""

from collections.abc import Mapping, Sequence

from bot.blocks import kit
from bot.blocks.cards import evidence
from bot.blocks.kit import Block, Message, note
from core.model.remedies.decisions import Hold
from core.model.remedies.footnotes import pricing
from core.model.remedies.kept import keeping
from core.model.waste.findings import Finding, FindingKind, Report
from core.model.waste.named_part import NamedPart
from core.model.words import count, dollars, listing, moment

MOST_FINDINGS = 10
NO_SCAN = "No scan has finished yet. Try again in a minute; if this lasts, the bot's log says why."
USAGE = {
    "report [NAME]": "shows the latest scan's totals and largest findings",
    "explain NAME": "says why a workload was or was not flagged",
    "showback [NAME] [by pool] [last month]": "shows the GPU bill for the window, or for a month",
    "fit [4] [MODEL, POOL or NODE] [cpu=32] [memory=256Gi] [pods=2]": "says what would fit now, and why jobs wait",
    "wait [4] [MODEL, POOL or NODE]": "says how long such a job would wait, and takes the same words",
    "alerts [NAME]": "lists what looks like abuse or ill health",
    "decisions [NAME]": "lists what is snoozed or kept, and what was decided lately",
    "undo [NAME]": "ends that workload's Snooze or Keep, or else your latest",
    "restore [NAME or #12]": "opens the pull request that undoes a merged change, or else lists those",
    "scan": "scans now",
    "help": "shows this",
}


def report(latest: Report | None, holds: Mapping[str, Hold] | None = None) -> Message:
    """Returns the latest scan's totals and largest findings."""
    if latest is None:
        return note(NO_SCAN)
    totals = latest.totals
    waste = [finding for finding in latest.findings if finding.kind is not FindingKind.PENDING]
    footnotes = [f"Of {count(totals.fleet_gpus, 'GPU')}, as of {moment(latest.at)}."]
    left_out = {"kept by annotation": latest.kept, "that could not be judged": latest.unjudged}
    if counts := [f"{len(subjects)} {why}" for why, subjects in left_out.items() if subjects]:
        footnotes.append(f"Left out: {listing(counts)}.")
    return kit.message(
        latest.headline,
        [
            kit.header(latest.headline),
            evidence.cost(waste),
            kit.titled("The largest", evidence.finding_lines(waste, MOST_FINDINGS, with_team=True)),
            _held(waste, holds or {}),
            kit.small_print(*footnotes, *pricing(waste, totals.weekly_cash_usd)),
            kit.small_print(*map(str, latest.notes)),
        ],
    )


def usage(clusters: Sequence[str]) -> Message:
    """Returns the help. Where several clusters share the app, it says how to ask one of them."""
    commands = [
        kit.line(kit.words(f"/gpuwaste {words}", "code"), kit.words(f" {does}")) for words, does in USAGE.items()
    ]
    footnotes = ["A NAME is a workload, a pod, an owner, a team, a namespace, a pool, a node or platform."]
    if len(clusters) > 1:
        footnotes.append(
            f"To ask one cluster, put its name first, as in /gpuwaste {clusters[0]} undo; undo and restore need it."
        )
        footnotes.append(f"There are {listing(clusters, 20)}.")
    return kit.message("What /gpuwaste can do", [kit.rich(kit.bullets(commands)), kit.small_print(*footnotes)])


def named_report(latest: Report, part: NamedPart, holds: Mapping[str, Hold] | None = None) -> Message:
    """Returns the findings of one team, pool, node, person or workload, and what was left out of them."""
    findings = part.findings
    left_out = [
        kit.titled(title, [f"{subject.label} · {subject.reason}" for subject in subjects], MOST_FINDINGS)
        for title, subjects in {"Could not be judged": part.unjudged, "Kept by annotation": part.kept}.items()
    ]
    if not findings:
        nothing = f"The latest scan has no finding for {part.name}."
        return kit.message(nothing, [kit.section(kit.plain(nothing)), *left_out])

    cost = sum(finding.weekly_cost_usd for finding in findings)
    title = f"{part.name}: {dollars(cost)} wasted"
    if all(finding.kind is FindingKind.PENDING for finding in findings):
        title = f"{part.name}: {count(len(findings), 'job')} waiting"
    lines = evidence.finding_lines(findings, MOST_FINDINGS, with_team=len({finding.team for finding in findings}) > 1)
    elsewhere = f"That includes the GPUs of {listing(part.also_elsewhere)} on other nodes."
    return kit.message(
        title,
        [
            kit.header(title),
            kit.section(kit.plain(elsewhere)) if part.also_elsewhere else None,
            evidence.cost(findings),
            evidence.daily_chart(findings),
            kit.rich(kit.bullets(lines)),
            _held(findings, holds or {}),
            *left_out,
            kit.small_print(f"As of {moment(latest.at)}.", *pricing(findings)),
        ],
    )


def _held(findings: Sequence[Finding], holds: Mapping[str, Hold]) -> Block | None:
    """Returns the list of the findings that are counted, but get no proposal because of a Snooze or Keep."""
    held = {finding.key: holds[finding.key] for finding in findings if finding.key in holds}
    return kit.titled("Snoozed or kept", [f"{hold.name} · {keeping(hold)}" for hold in held.values()], MOST_FINDINGS)
