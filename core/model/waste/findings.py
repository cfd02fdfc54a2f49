"""What a scan concludes: findings with their evidence, and what was left out and why."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime
from enum import StrEnum

from pydantic import Field

from core.model.base import HOURS_A_WEEK, Frozen, fingerprint
from core.model.cluster.inventory import Inventory
from core.model.reasons import Reason
from core.model.waste.prices import Price
from core.model.words import count, dollars, duration

LEAVE_ALONE = "leave_alone"


class FindingKind(StrEnum):
    IDLE = "idle"
    STALLED = "stalled"
    OVERSIZED = "oversized"
    UNDERUTILIZED = "underutilized"
    UNALLOCATED = "unallocated"
    PENDING = "pending"


class DailyUsage(Frozen):
    """GPUs held and GPUs busy, each averaged over one UTC day; unobserved time adds nothing."""

    day: date
    held: float
    busy: float


class Evidence(Frozen):
    summary: Reason
    notes: tuple[Reason, ...] = ()
    foremost_note: Reason | None = Field(default=None, exclude=True)
    """The one of `notes` that is still shown where there is no space for them all."""
    days: tuple[DailyUsage, ...] = ()
    since: datetime | None = None
    """When the present quiet spell, vacancy or wait began."""
    hours: float | None = None
    """How much of the time since then was observed."""
    mean_activity: float | None = None
    peak_activity: float | None = None
    empty_node: bool | None = None


class Subject(Frozen):
    """A workload, or a node, which has no namespace."""

    namespace: str | None
    name: str
    object_kind: str

    @property
    def key(self) -> str:
        return f"{self.namespace or ''}/{self.object_kind}/{self.name}"

    @property
    def id(self) -> str:
        """Short enough for a button."""
        return fingerprint(self.key)

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Finding(Subject):
    kind: FindingKind
    node_pool: str | None
    team: str | None
    user: str | None = None
    gpus: float
    held_gpus: float = 0
    """All that its workload holds, wasted or not."""
    gpu_model: str | None = None
    idle_gpus_by_node: dict[str, float] = {}
    """The GPUs that do nothing at all. Those that work a little are never among them."""
    wasted_gpu_hours: float = 0
    weekly_cost_usd: float = 0
    """What was wasted in the last `costed_hours`."""
    costed_hours: float = HOURS_A_WEEK
    """Seven days, unless the window is shorter."""
    weekly_rate_usd: float = 0
    """What a week costs if nothing changes."""
    price: Price
    evidence: Evidence
    action: str = LEAVE_ALONE
    allowed_actions: tuple[str, ...] = (LEAVE_ALONE,)
    refused_actions: dict[str, Reason] = {}
    decided_by: str = "rules"
    decision_note: str | None = None
    """The model's reason, or why its answer was not taken."""
    referred_about: Subject | None = None
    """What would have been changed, had the model's answer not left it to a person."""

    @property
    def is_notebook(self) -> bool:
        """A hub's has no controller, and is named after its user."""
        is_hubs = self.object_kind == "Pod" and bool(self.user) and self.name.startswith("jupyter-")
        return is_hubs or self.object_kind in ("Notebook", "Workspace")

    @property
    def weekly_gpu_hours(self) -> float:
        """The hours behind `weekly_cost_usd`, which are fewer than all in a window of over a week."""
        return min(self.wasted_gpu_hours, self.weekly_cost_usd / self.price.usd_per_gpu_hour)


class SkippedSubject(Subject):
    """A workload or node that has no finding because it is kept or could not be judged."""

    reason: Reason


class Usage(Frozen):
    """The measurements of one workload's history that rules and guardrails go by."""

    observed_hours: float
    """Inside the window, as are the mean and the peaks."""
    mean: float
    peak: float
    memory_peak_mib: float | None
    memory_peak_share: float | None
    quiet_since: float
    quiet_hours: float
    longest_gap_hours: float
    """The longest pause between two earlier bursts."""
    longest_run_hours: float
    history_hours: float
    """How far back its history goes."""
    gpus_needed_per_pod: int
    """The most GPUs that any one pod worked on or kept memory in."""
    days: tuple[DailyUsage, ...]


class ScanResult(Frozen):
    """All that the miner learned. Guardrails need the workloads without findings too."""

    inventory: Inventory
    usage: dict[str, Usage]
    longest_notebook_run_hours: dict[str, float]
    """By namespace, over present, kept and ended notebooks."""
    peak_units: dict[str, float] = {}
    """By namespace with jobs to queue: the most GPUs that its pods held at once in the window."""
    visitors: dict[str, str]
    """By pool: an ended pod of the window that was batch work or took several GPUs."""
    findings: tuple[Finding, ...]
    kept: tuple[SkippedSubject, ...]
    unjudged: tuple[SkippedSubject, ...]
    notes: tuple[Reason, ...]


class Totals(Frozen):
    fleet_gpus: float
    idle_gpus: float
    jobs_waiting: int
    wasted_gpu_hours: float
    weekly_cost_usd: float
    weekly_rate_usd: float
    weekly_cash_usd: float
    """The part of the rate that leaves the bill, because whole nodes could go."""


class Report(Frozen):
    at: datetime
    window_hours: float
    totals: Totals
    findings: tuple[Finding, ...]
    kept: tuple[SkippedSubject, ...] = ()
    unjudged: tuple[SkippedSubject, ...] = ()
    notes: tuple[Reason, ...] = ()

    @property
    def costed_hours(self) -> float:
        return min(self.window_hours, HOURS_A_WEEK)

    @property
    def headline(self) -> str:
        totals = self.totals
        period = "a week" if self.costed_hours == HOURS_A_WEEK else f"in {duration(self.costed_hours)}"
        return (
            f"{count(totals.idle_gpus, 'GPU')} idle, {count(totals.jobs_waiting, 'job')} waiting, "
            f"{dollars(totals.weekly_cost_usd)} {period}"
        )


def waiting_by_pool(findings: Iterable[Finding]) -> Counter[str | None]:
    return Counter(finding.node_pool for finding in findings if finding.kind is FindingKind.PENDING)


def is_new_spell(finding: Finding, last_found_idle: datetime | None, now: datetime) -> bool:
    return last_found_idle is None or (finding.evidence.since or now) > last_found_idle
