"""Finds workloads whose GPUs have all stopped working. A service or a notebook is then idle, and a job stalled."""

from core.miner.measured import MeasuredWorkload
from core.miner.settings import LOOKBACK
from core.miner.vetoes import veto_on, witness_notes
from core.miner.waste import Waste
from core.model.base import DAY, HOUR
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.waste.findings import FindingKind

# Coverage is counted in five-minute steps, so less than this is rounding and not a gap.
NOTABLE_GAP_HOURS = 0.5


class Quiet(Wording):
    """The evidence on a quiet workload, and what a reader should know before trusting it."""

    SUMMARY = "No GPU work for {hours:duration}"
    ONLY_PROBES = "No GPU work for {hours:duration} but {server}'s health probes, and no request"
    PARTLY_UNSEEN = "Another {hours:duration} of this quiet spell had no samples, and is not counted."
    MAY_BE_WEEKLY = "With under 15 days of history, a weekly rhythm cannot be ruled out."


def find_quiet(measured: MeasuredWorkload) -> Waste | None:
    """Returns the waste of a workload that has been quiet for longer than its rhythm explains."""
    if not measured.is_quiet or measured.is_in_rhythm:
        return None
    workload = measured.workload
    usage = measured.usage
    short_history = _short_history_note(measured)
    # The witnesses come first, since a card has room for only a few notes.
    notes = (*witness_notes(measured, veto_on(measured)), _unseen_time_note(measured), short_history)
    summary = Reason(Quiet.SUMMARY, hours=usage.quiet_hours)
    if measured.only_probed:
        summary = Reason(Quiet.ONLY_PROBES, hours=usage.quiet_hours, server=measured.witnesses.probed_server)
    return Waste(
        kind=FindingKind.STALLED if workload.category is WorkloadClass.BATCH else FindingKind.IDLE,
        summary=summary,
        notes=tuple(note for note in notes if note),
        foremost_note=short_history,
        gpus_by_node=workload.gpus_by_node,
        gpu_hours=measured.timeline.wasted_since(usage.quiet_since, workload.gpus),
        since=usage.quiet_since,
        hours=usage.quiet_hours,
    )


def _unseen_time_note(measured: MeasuredWorkload) -> Reason | None:
    """Returns a note if part of the quiet spell had no samples."""
    usage = measured.usage
    unseen_hours = (measured.now - usage.quiet_since) / HOUR - usage.quiet_hours
    tolerance = NOTABLE_GAP_HOURS
    if usage.longest_run_hours == 0:
        # The spell of a workload that never worked starts with its first bucket, up to an hour early.
        tolerance += 1
    return Reason(Quiet.PARTLY_UNSEEN, hours=unseen_hours) if unseen_hours > tolerance else None


def _short_history_note(measured: MeasuredWorkload) -> Reason | None:
    """Returns a note if the history is too short to have shown two weekly bursts."""
    is_short = measured.usage.history_hours * HOUR < LOOKBACK - DAY
    if is_short and measured.workload.category is not WorkloadClass.BATCH:
        return Reason(Quiet.MAY_BE_WEEKLY)
    return None
