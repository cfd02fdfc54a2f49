"""Says, from what the ledger has, who may be warned that their notebook will stop, and when a warning has lapsed."""

from datetime import datetime, timedelta

from core.ledger.notebook_records import CullerRecord, WarningEnding, WarningRecord
from core.ledger.records import NoticeRecord
from core.ledger.store import Transaction
from core.model.cluster.notebooks import NotebookSettings
from core.model.waste.findings import CULL_IDLE_NOTEBOOK

# A hub does not say that it spared a server for its kernel's work. This long after the stated time, that is assumed.
LAPSES_AFTER = timedelta(days=1)


def hub_that_would_stop(tx: Transaction, notice: NoticeRecord, settings: NotebookSettings) -> str | None:
    """Returns the namespace of the hub whose culler would stop an idle workload, if one is running and may."""
    if not (settings.culler_url and _may_be_culled(notice)):
        return None
    hub_namespace = settings.hub_namespace(notice.finding.namespace or "")
    return hub_namespace if _running_culler(tx, hub_namespace) else None


def ending_of(tx: Transaction, warning: WarningRecord, notice: NoticeRecord | None) -> WarningEnding | None:
    """Returns why a warning no longer stands, going by the last scan, or None if it does."""
    if warning.ending:
        return warning.ending
    if not notice:
        return WarningEnding.STOPPED if warning.was_listed else WarningEnding.GONE
    culler = _running_culler(tx, warning.hub_namespace)
    if not culler:
        return WarningEnding.SPARED
    if warning.was_listed:
        return None  # the hub's next request tells a stop and a new start from work, which a scan cannot
    is_still_idle = _may_be_culled(notice) and not has_worked_since(notice.finding.evidence.since, warning)
    return None if is_still_idle and not has_lapsed(warning, culler, tx.now) else WarningEnding.SPARED


def has_lapsed(warning: WarningRecord, culler: CullerRecord, now: datetime) -> bool:
    """Whether a warning can stop nothing any more, however idle its notebook is.

    A silence of the culler since the warning ends it, because if gpuwaste was down, so was Still need it.
    """
    has_run_throughout = culler.running_since is not None and culler.running_since <= warning.warned_at
    return warning.was_answered or not has_run_throughout or now > warning.stop_at + LAPSES_AFTER


def has_worked_since(quiet_since: datetime | None, warning: WarningRecord) -> bool:
    return quiet_since is None or quiet_since > warning.warned_at


def _may_be_culled(notice: NoticeRecord) -> bool:
    """Whether the last scan found a hub's notebook idle, with no witness or guardrail against stopping it."""
    return notice.is_due and notice.finding.action == CULL_IDLE_NOTEBOOK and notice.finding.object_kind == "Pod"


def _running_culler(tx: Transaction, hub_namespace: str) -> CullerRecord | None:
    culler = tx.cullers.get(hub_namespace)
    return culler if culler and culler.is_running(tx.now) else None
