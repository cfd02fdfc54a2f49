"""Works out which notebooks a hub may stop now. Whatever is in doubt is left off, and any failure lists nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import structlog

from core.decision.settings import DecisionSettings
from core.ledger.jobs import Lane, Post
from core.ledger.notebook_records import CullerRecord, WarningEnding, WarningRecord
from core.ledger.store import Ledger, Transaction
from core.miner.history_needed import history_needed
from core.miner.vetoes import WORKING_CORES
from core.model.base import Frozen, replace
from core.model.cluster.focus import Focus
from core.model.cluster.inventory import Workload
from core.model.cluster.snapshot import Snapshot
from core.model.waste.findings import CULL_IDLE_NOTEBOOK, Finding, FindingKind
from core.service.notebooks.warnings import has_lapsed, has_worked_since
from core.service.scan.scanner import Scanner, no_progress
from core.sources.metrics.recent_cpu import read_recent_cpu
from core.sources.source import ClusterReader

log = structlog.get_logger()

# The hub counts these from when it asked, so the time that the answer took is among them.
GOOD_FOR_SECONDS = 120
# Coverage is counted in five-minute steps, so less than this is rounding. In any more, the GPU may have worked.
MOST_UNSEEN_HOURS = 0.25


class ListedNotebook(Frozen):
    """A notebook that its hub may stop. The fields are public JSON, which scripts in hubs' values read."""

    user: str
    namespace: str
    pod: str
    warned_at: float
    """In Unix seconds. A server that has started since, or whose kernel has worked since, is spared."""
    cpu_is_idle: bool
    """False if its CPU cannot be seen. The hub then stops it only if it can see that no kernel has worked."""


Verdict = ListedNotebook | WarningEnding


@dataclass(frozen=True)
class StopList:
    scanner: Scanner
    ledger: Ledger
    decisions: DecisionSettings
    is_shadow: bool

    def for_hub(self, hub_namespace: str) -> list[ListedNotebook]:
        """Returns the notebooks whose warned time has come, and that fresh metrics still show idle."""
        if self.is_shadow:
            return []
        culler = self.ledger.transact(lambda tx: _check_in(tx, hub_namespace))
        due = self.ledger.transact(lambda tx: _due_warnings(tx, hub_namespace, culler))
        if not due:
            return []
        verdicts = self._judge(due, culler, self.ledger.clock())
        listed = self.ledger.transact(lambda tx: _settle(tx, due, verdicts))
        log.info("listed notebooks to stop", hub=hub_namespace, pods=[notebook.pod for notebook in listed])
        return listed

    def _judge(self, due: Mapping[str, WarningRecord], culler: CullerRecord, now: datetime) -> dict[str, Verdict]:
        """Judges the warned notebooks alone, as a scan would, but with nothing from the cache."""
        focus = Focus(namespaces=frozenset(warning.finding.namespace or "" for warning in due.values()))
        reader = self.scanner.open_part(focus, now) or self.scanner.open(now)
        verdicts: dict[str, Verdict] = {}
        running = {}
        for key, warning in due.items():
            notebook = reader.inventory.workloads.get(key)
            if not (notebook and notebook.pods and notebook.started < warning.warned_at.timestamp()):
                verdicts[key] = WarningEnding.STOPPED if warning.was_listed else WarningEnding.GONE
            elif has_lapsed(warning, culler, now):
                verdicts[key] = WarningEnding.SPARED
            else:
                running[key] = notebook
        if not running:
            return verdicts

        request = history_needed(replace(reader.inventory, workloads=running), self.scanner.miner)
        request = replace(request, nodes=frozenset(), hubs=frozenset(), pools=frozenset())
        snapshot = reader.snapshot(request, None, no_progress)
        idle = {one.key: one for one in self.scanner.judge(snapshot).findings if one.kind is FindingKind.IDLE}
        for key, notebook in running.items():
            if key in idle and self._gpu_allows(idle[key], due[key]) and _was_watched(key, due[key], snapshot):
                verdicts[key] = _unless_its_cpu_works(notebook, due[key], reader)
            else:
                verdicts[key] = WarningEnding.SPARED
        return verdicts

    def _gpu_allows(self, finding: Finding, warning: WarningRecord) -> bool:
        """Whether a notebook is still in the quiet spell that its owner was warned of, and may be culled."""
        return (
            CULL_IDLE_NOTEBOOK in finding.allowed_actions
            and self.decisions.is_in_pilot(finding.team)
            and finding.user == warning.finding.user
            and not has_worked_since(finding.evidence.since, warning)
        )


def _was_watched(key: str, warning: WarningRecord, snapshot: Snapshot) -> bool:
    """Whether all of a notebook's GPUs have had samples ever since its warning."""
    buckets = snapshot.buckets
    first = buckets.index(warning.warned_at.timestamp())
    hours = buckets.hours[first:].sum()
    present = [series for series in snapshot.series[key] if not series.has_ended]
    return all(hours - series.coverage[first:].sum() <= MOST_UNSEEN_HOURS for series in present)


def _unless_its_cpu_works(notebook: Workload, warning: WarningRecord, reader: ClusterReader) -> Verdict:
    warned_at = warning.warned_at.timestamp()
    cpu = read_recent_cpu(reader.prometheus, notebook.label, warned_at, reader.inventory.at)
    if cpu.peak_cores >= WORKING_CORES:
        return WarningEnding.SPARED
    return ListedNotebook(
        user=notebook.hub_user or "",
        namespace=notebook.namespace,
        pod=notebook.name,
        warned_at=warned_at,
        cpu_is_idle=cpu.is_seen_now,
    )


def _check_in(tx: Transaction, hub_namespace: str) -> CullerRecord:
    """Notes that a hub's culler runs. If it is new or has been away, owners are warned, with the full time."""
    before = tx.cullers.get(hub_namespace)
    running_since = before.running_since if before and before.is_running(tx.now) else None
    if not running_since:
        tx.enqueue(Post(what="owners"))
    culler = CullerRecord(asked_at=tx.now, running_since=running_since or tx.now)
    tx.cullers.put(hub_namespace, culler)
    return culler


def _due_warnings(tx: Transaction, hub_namespace: str, culler: CullerRecord) -> dict[str, WarningRecord]:
    """Returns a hub's warnings whose time has come.

    One that was listed is among them even if it has lapsed, to learn whether its notebook was stopped.
    """
    due = {}
    for key, warning in tx.warnings.all().items():
        has_come = warning.hub_namespace == hub_namespace and not warning.ending and warning.stop_at <= tx.now
        if has_come and (warning.was_listed or not has_lapsed(warning, culler, tx.now)):
            due[key] = warning
    return due


def _settle(tx: Transaction, due: Mapping[str, WarningRecord], verdicts: Mapping[str, Verdict]) -> list[ListedNotebook]:
    """Stores the verdicts, and returns the notebooks that no decision made meanwhile has saved."""
    held = tx.standing_holds()
    may_have_a_click = tx.backlog(Lane.QUICK) > 0  # it could be a Still need it, so the next turn decides
    listed = []
    for key, warning in tx.warnings.some(list(due)).items():
        verdict = verdicts[key]
        if warning != due[key]:
            continue
        if isinstance(verdict, WarningEnding):
            tx.warnings.put(key, replace(warning, ending=verdict))
            if notice := tx.notices.get(key):  # the last scan's word is stale, and must not bring a new warning
                tx.notices.put(key, replace(notice, is_due=False))
        elif key not in held and not may_have_a_click:
            tx.warnings.put(key, replace(warning, was_listed=True))
            listed.append(verdict)
    if any(isinstance(verdict, WarningEnding) for verdict in verdicts.values()):
        tx.enqueue(Post(what="owners"))
    return listed
