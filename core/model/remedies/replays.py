"""Puts a replay into words, so that the card, the pull request and `explain` all say the same."""

from collections.abc import Iterable, Iterator

from core.model.cluster.demand import REMEMBERED_HOURS, REMEMBERED_SHARE
from core.model.waste.findings import Finding
from core.model.waste.replay import Outcome, Replay, Route
from core.model.words import count, dollars, listing, number, percent, wait


def what_it_would_have_done(finding: Finding) -> str | None:
    """Returns the sentence on what the chosen policy would have saved and cost, if the finding has one."""
    replay = finding.evidence.replay
    if not replay:
        return None
    outcome = replay.chosen
    subject = "an autoscaler" if replay.route is Route.NEEDS_KEDA else "this"
    return (
        f"Replayed on its last week, {subject} would have saved {dollars(finding.weekly_rate_usd)}, "
        f"{percent(outcome.saved_share)} of its GPU-hours, and {shortage(outcome)}."
    )


def shortage(outcome: Outcome) -> str:
    """Returns words that can follow "it would have"."""
    if not outcome.short_minutes:
        return "never been short of capacity"
    share = percent(outcome.short_share, 2)
    return f"been short of capacity for {count(outcome.short_minutes, 'minute')}, with {share} of demand waiting"


def how_it_was_chosen(replay: Replay) -> Iterator[str]:
    """Yields the policy in words, and then the method, a sentence or two at a time."""
    policy = replay.chosen.policy
    yield f"The policy is {policy}."
    if policy.remembers_peaks:
        yield (
            f"It also keeps replicas for {percent(REMEMBERED_SHARE)} of the peak of the last {REMEMBERED_HOURS} hours, "
            "since traffic that stops suddenly comes back as suddenly."
        )
    first = replay.signals[0]
    measures = listing([signal.name for signal in replay.signals])
    yield (
        f"Demand is the {measures}{f', from {replay.server}' if replay.server else ''}, at its peak in every five "
        f"minutes. One replica's capacity is taken as {number(first.capacity)}, the most that one was seen to carry."
    )
    if replay.route is Route.FIXED:
        yield f"The highest peak of {count(replay.history_days, 'day')} would have left half of these replicas unused."
        return
    basis = "as its pods took" if replay.startup_was_measured else "which is assumed"
    yield (
        f"{replay.policies_tried} policies were run over {count(replay.history_days, 'day')} of that demand, through a "
        f"model of Kubernetes' autoscaler in which a new replica serves after {wait(replay.startup_seconds)}, {basis}. "
        "This one best weighed its saving against its shortage. Next week's traffic will differ."
    )


def alternatives(findings: Iterable[Finding]) -> Iterator[tuple[str, str]]:
    """Yields each value of the `autoscaling` setting, with the policy that it would choose and what that would do."""
    for finding in findings:
        replay = finding.evidence.replay
        for boldness, outcome in replay.alternatives.items() if replay else ():
            mark = " (chosen)" if replay and boldness is replay.boldness and outcome == replay.chosen else ""
            saving = f"It would have freed {percent(outcome.saved_share)}, and {shortage(outcome)}."
            yield f"{boldness}{mark}", f"{outcome.policy}. {saving}"
