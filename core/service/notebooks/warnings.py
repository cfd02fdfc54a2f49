"""Says, from what the ledger has, who may be warned that their notebook will stop, and when a warning has lapsed."""

from datetime import datetime

from core.ledger.notebook_records import WarningEnding, WarningRecord
from core.ledger.records import NoticeRecord
from core.ledger.store import Transaction
from core.model.cluster.notebooks import NotebookSettings
from core.model.waste.findings import CULL_IDLE_NOTEBOOK


def hub_that_would_stop(tx: Transaction, notice: NoticeRecord, settings: NotebookSettings) -> str | None:
    """Returns the namespace of the hub whose culler would stop an idle workload, if one is running and may."""
    if not (settings.culler_url and _may_be_culled(notice)):
        return None
    hub_namespace = settings.hub_namespace(notice.finding.namespace or "")
    return hub_namespace if _culler_is_running(tx, hub_namespace) else None


def ending_of(tx: Transaction, warning: WarningRecord, notice: NoticeRecord | None) -> WarningEnding | None:
    """Returns why a warning no longer stands, going by the last scan, or None if it does."""
    if warning.ending:
        return warning.ending
    if not notice:
        return WarningEnding.STOPPED if warning.was_listed else WarningEnding.GONE
    if not _culler_is_running(tx, warning.hub_namespace):
        # So that a culler which comes back after days stops nobody on a warning that they took for empty.
        return WarningEnding.SPARED if tx.now > warning.stop_at else None
    if warning.was_listed:
        return None  # the hub's next request tells a stop and a new start from work, which a scan cannot
    if not _may_be_culled(notice) or has_worked_since(notice.finding.evidence.since, warning):
        return WarningEnding.SPARED
    return None


def has_worked_since(quiet_since: datetime | None, warning: WarningRecord) -> bool:
    return quiet_since is None or quiet_since > warning.warned_at


def _may_be_culled(notice: NoticeRecord) -> bool:
    """Whether the last scan found a hub's notebook idle, with no witness or guardrail against stopping it."""
    return notice.is_due and notice.finding.action == CULL_IDLE_NOTEBOOK and notice.finding.object_kind == "Pod"


def _culler_is_running(tx: Transaction, hub_namespace: str) -> bool:
    culler = tx.cullers.get(hub_namespace)
    return culler is not None and culler.is_running(tx.now)
