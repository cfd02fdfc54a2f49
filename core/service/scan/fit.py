"""Say what would fit. The Kubernetes API alone is enough for that, though not to tell what is idle."""

from collections.abc import Collection
from datetime import datetime

from core.fleet.fit import Fit, fit
from core.fleet.settings import FitSettings
from core.model.base import replace
from core.model.cluster.inventory import Inventory
from core.model.errors import GpuWasteError
from core.model.waste.findings import FindingKind
from core.service.scan.scanner import Scanner, no_progress
from core.sources.source import Progress, inventory_without_metrics


def what_fits(
    scanner: Scanner,
    wish: FitSettings,
    gpus: int | None,
    at: datetime,
    held: Collection[str],
    progress: Progress = no_progress,
) -> Fit:
    """Workloads that are `held` by a Snooze or Keep are neither released nor moved."""
    source, idle = scanner.source, set[str]()
    try:
        look = scanner.look(at, progress)
        inventory = look.inventory
        if any(workload.pending_pods for workload in inventory.workloads.values()):
            idle = {
                finding.key
                for finding in scanner.scan_result(look, progress).findings
                if finding.kind is FindingKind.IDLE
            }
    except GpuWasteError as error:
        inventory = inventory_without_metrics(source.read_objects(at.timestamp()), source.settings, at.timestamp())
        return without_metrics(inventory, wish, gpus, held, str(error))
    releasable = {key for key in idle.difference(held) if not inventory.workloads[key].keep_unknown}
    return fit(_pinning(held, inventory), wish, gpus, releasable)


def without_metrics(inventory: Inventory, wish: FitSettings, gpus: int | None, held: Collection[str], why: str) -> Fit:
    answer = fit(_pinning(held, inventory), wish, gpus, idle=())
    needs_them = answer.pending or (wish.model and not answer.sizes[0].pools)
    notes = [f"Without GPU metrics, what is idle is unknown, and only labels name models. {why}"] * bool(needs_them)
    return replace(answer, notes=(*answer.notes, *notes))


def _pinning(held: Collection[str], inventory: Inventory) -> Inventory:
    workloads = inventory.workloads
    pinned = {key: replace(workloads[key], pinned=True) for key in workloads.keys() & held}
    return replace(inventory, workloads=workloads | pinned)
