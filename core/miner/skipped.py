"""Lists what a scan leaves out, and why: workloads that are kept, and whatever could not be judged.

Without these lists, a workload that could not be seen would look just like one that was found to be busy.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from core.miner.measured import MeasuredWorkload, is_plainly_busy
from core.miner.settings import QUIET_HOURS
from core.model.base import HOUR
from core.model.cluster.history import Snapshot
from core.model.cluster.inventory import Inventory, Workload
from core.model.reasons import Reason, Wording
from core.model.waste.findings import SkippedSubject


class Skipped(Wording):
    KEPT = "annotated on {where}"
    NO_FRESH_SAMPLES = "no GPU samples from {node} in the last 5 minutes"
    NO_HISTORY = "its GPUs have no history"
    GPUS_NOT_TOLD_APART = "the metrics do not say which of its node's GPUs it uses, and some of them work"
    QUIET_BUT_UNSEEN = "only {hours:duration} of its quiet time was observed"
    TOO_NEW = "observed for only {hours:duration}"
    FREE_SINCE_UNKNOWN = "it has free GPUs, but the metrics do not show since when"


def kept_workloads(inventory: Inventory) -> Iterator[SkippedSubject]:
    """Yields the workloads that hold GPUs and carry the keep annotation."""
    for workload in inventory.workloads.values():
        if workload.pods and workload.kept_by:
            yield _skipped(workload, Reason(Skipped.KEPT, where=workload.kept_by))


def unjudged_subjects(snapshot: Snapshot, measured: Mapping[str, MeasuredWorkload]) -> Iterator[SkippedSubject]:
    """Yields the workloads and nodes about which the metrics leave too much doubt for any verdict."""
    for key, workload in snapshot.inventory.workloads.items():
        if workload.kept_by:
            continue
        blind_nodes = [pod.node for pod in workload.pods if not pod.devices]
        if blind_nodes:
            yield _skipped(workload, Reason(Skipped.NO_FRESH_SAMPLES, node=blind_nodes[0]))
        elif key in measured:
            if doubt := _doubt_about(measured[key]):
                yield _skipped(workload, doubt)
        elif key in snapshot.series:
            yield _skipped(workload, Reason(Skipped.NO_HISTORY))

    for name, history in snapshot.free_gpus.items():
        if np.isnan(history.free_gpus).all():
            reason = Reason(Skipped.FREE_SINCE_UNKNOWN)
            yield SkippedSubject(namespace=None, name=name, object_kind="Node", reason=reason)


def _doubt_about(measured: MeasuredWorkload) -> Reason | None:
    """Says why a workload that was not found quiet cannot be called busy either."""
    usage = measured.usage
    if measured.is_quiet or is_plainly_busy(measured.workload, measured.now):
        return None
    if not measured.is_underutilized and not all(pod.exact for pod in measured.workload.pods):
        return Reason(Skipped.GPUS_NOT_TOLD_APART)
    if measured.now - usage.quiet_since > (QUIET_HOURS + 1) * HOUR:
        return Reason(Skipped.QUIET_BUT_UNSEEN, hours=usage.quiet_hours)
    if not usage.longest_run_hours:
        return Reason(Skipped.TOO_NEW, hours=usage.quiet_hours)
    return None


def _skipped(workload: Workload, reason: Reason) -> SkippedSubject:
    return SkippedSubject(namespace=workload.namespace, name=workload.name, object_kind=workload.kind, reason=reason)
