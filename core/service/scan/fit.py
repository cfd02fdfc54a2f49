"""Says what would fit. The Kubernetes API alone is enough for that, though not to tell what is idle."""

from collections.abc import Collection
from datetime import datetime

from core.fleet.fit import Fit, FitNote, fit
from core.model.base import replace
from core.model.cluster.inventory import Inventory
from core.model.errors import GpuWasteError
from core.model.reasons import Reason
from core.model.waste.findings import FindingKind
from core.service.scan.fit_settings import FitSettings
from core.service.scan.scanner import Scanner, no_progress
from core.sources.source import Progress, inventory_without_metrics


def what_fits(
    scanner: Scanner,
    pods: FitSettings,
    gpus: int | None,
    at: datetime,
    held: Collection[str],
    progress: Progress = no_progress,
    pool: str | None = None,
    *,
    finds_what_is_idle: bool = True,
) -> Fit:
    """Answers `fit`. The workloads that are `held` by a Snooze or Keep are neither released nor moved.

    Finding what is idle takes a whole scan, and only matters to a caller that shows how to make room for waiting jobs.
    """
    try:
        reader = scanner.open(at, progress)
        inventory = reader.inventory
        has_waiting_jobs = any(workload.pending_pods for workload in inventory.workloads.values())
        needs_a_scan = finds_what_is_idle and has_waiting_jobs
        findings = scanner.scan_with(reader, progress, scanner.cache()).findings if needs_a_scan else ()
    except GpuWasteError as error:
        objects = scanner.source.read_objects(at.timestamp())
        inventory = inventory_without_metrics(objects, scanner.source.settings, at.timestamp())
        return fit_without_metrics(inventory, pods, gpus, held, str(error), pool)

    idle = {finding.key for finding in findings if finding.kind is FindingKind.IDLE}
    releasable = {key for key in idle.difference(held) if not inventory.workloads[key].keep_unknown}
    return fit(_with_pinned(inventory, held), pods, pods.resource, gpus, releasable, pool)


def fit_without_metrics(
    inventory: Inventory,
    pods: FitSettings,
    gpus: int | None,
    held: Collection[str],
    cause: str,
    pool: str | None = None,
) -> Fit:
    """Answers `fit` from the objects alone. `cause` says why, and is shown only if metrics would have mattered."""
    answer = fit(_with_pinned(inventory, held), pods, pods.resource, gpus, (), pool)
    if answer.pending or not answer.is_understood:
        return replace(answer, notes=(*answer.notes, Reason(FitNote.NO_METRICS, cause=cause)))
    return answer


def _with_pinned(inventory: Inventory, keys: Collection[str]) -> Inventory:
    """Returns an inventory in which some workloads may not be moved."""
    pinned = {key: replace(inventory.workloads[key], pinned=True) for key in inventory.workloads.keys() & keys}
    return replace(inventory, workloads=inventory.workloads | pinned)
