"""Lists what a scan leaves out, and why: workloads that are kept, and whatever could not be judged.

Without these lists, a workload that could not be seen would look just like one that was found to be busy.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from core.miner.measured import MeasuredWorkload, is_plainly_busy
from core.miner.rules.unallocated import doubt_about_free_gpus
from core.miner.settings import QUIET_HOURS
from core.model.base import HOUR, HOURS_A_WEEK
from core.model.cluster.inventory import Inventory, OutOfReach, Workload
from core.model.cluster.snapshot import Snapshot
from core.model.reasons import Reason, Wording
from core.model.waste.findings import Finding, FindingKind, SkippedSubject
from core.pricing.rates import UNKNOWN_MODEL, PricingSettings, price_of


class Skipped(Wording):
    KEPT = "annotated on {where}"

    NO_HISTORY = "its GPUs have no history"
    GPUS_NOT_TOLD_APART = "the metrics do not say which of its node's GPUs it uses, and some of them work"
    QUIET_BUT_UNSEEN = "only {hours:duration} of its quiet time was observed"
    TOO_NEW = "observed for only {hours:duration}"
    FREE_SINCE_UNKNOWN = "it has free GPUs, but the metrics do not show since when"
    AT_A_COST = "{why} ({gpus:count GPU}, {weekly_usd:dollars} a week)"


def kept_workloads(inventory: Inventory) -> Iterator[SkippedSubject]:
    """Yields the workloads that hold GPUs and carry the keep annotation."""
    for workload in inventory.workloads.values():
        if workload.pods and workload.kept_by:
            yield _skipped(workload, Reason(Skipped.KEPT, where=workload.kept_by))


def unjudged_subjects(
    snapshot: Snapshot, measured: Mapping[str, MeasuredWorkload], findings: Iterable[Finding], pricing: PricingSettings
) -> Iterator[SkippedSubject]:
    """Yields the workloads and nodes about which the evidence leaves too much doubt for any verdict."""
    stalled = {finding.key for finding in findings if finding.kind is FindingKind.STALLED}
    for key, workload in snapshot.inventory.workloads.items():
        if workload.kept_by or key in stalled:
            continue
        blind = [pod.blind_because for pod in workload.pods if pod.blind_because]
        if blind:
            yield _skipped(workload, blind[0])
        elif key in measured:
            if doubt := measured[key].doubt or _doubt_about(measured[key]):
                yield _skipped(workload, doubt)
        elif key in snapshot.series:
            yield _skipped(workload, Reason(Skipped.NO_HISTORY))

    reasons = {one.node.name: _with_its_cost(one, pricing) for one in snapshot.inventory.out_of_reach}
    for name, history in snapshot.free_gpus.items():
        if np.isnan(history.free_gpus).all():
            reasons.setdefault(name, Reason(Skipped.FREE_SINCE_UNKNOWN))
        elif doubt := doubt_about_free_gpus(snapshot.inventory.nodes[name], history):
            reasons.setdefault(name, doubt)
    for name, reason in reasons.items():
        yield SkippedSubject(namespace=None, name=name, object_kind="Node", reason=reason)


def _with_its_cost(unreached: OutOfReach, pricing: PricingSettings) -> Reason:
    """Returns why some accelerators cannot be judged, and what they cost if their number and their price are known."""
    price = price_of(unreached.node, pricing)
    if not unreached.gpus or price == UNKNOWN_MODEL:
        return unreached.why
    weekly_usd = unreached.gpus * price.usd_per_gpu_hour * HOURS_A_WEEK
    return Reason(Skipped.AT_A_COST, why=unreached.why, gpus=unreached.gpus, weekly_usd=weekly_usd)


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
