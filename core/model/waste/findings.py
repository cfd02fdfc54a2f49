"""What a scan concludes: findings with their evidence, and what was left out and why."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime
from enum import StrEnum

from pydantic import Field

from core.model.base import HOURS_A_WEEK, Frozen, fingerprint
from core.model.cluster.inventory import Inventory
from core.model.cluster.kinds import WorkloadClass, kind_named
from core.model.reasons import Reason
from core.model.waste.prices import Price
from core.model.waste.replay import Replay
from core.model.words import count, dollars, duration

LEAVE_ALONE = "leave_alone"
CULL_IDLE_NOTEBOOK = "cull_idle_notebook"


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
    """Why a finding was made, in a line and in figures."""

    summary: Reason
    notes: tuple[Reason, ...] = ()
    foremost_note: Reason | None = Field(default=None, exclude=True)
    """The one of `notes` that is still shown where there is no space for them all."""
    days: tuple[DailyUsage, ...] = ()
    since: datetime | None = None
    """When the present quiet spell, vacancy or wait began."""
    hours: float | None = None
    """How much of the time since then was observed."""
    is_open_ended: bool = False
    """Whether it began before the history does, so that `hours` is only the least that it has lasted."""
    mean_activity: float | None = None
    peak_activity: float | None = None
    empty_node: bool | None = None
    replay: Replay | None = None
    """The autoscaler that was chosen for a service, and what it would have done."""


class Subject(Frozen):
    """What a finding or a change is about: a workload, or something with no namespace, such as a node or a pool."""

    namespace: str | None
    name: str
    object_kind: str

    @property
    def key(self) -> str:
        return f"{self.namespace or ''}/{self.object_kind}/{self.name}"

    @property
    def id(self) -> str:
        """A hash of its key, which is short enough for a button's value."""
        return fingerprint(self.key)

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def subject(self) -> "Subject":
        """It alone, without the fields that a subclass adds."""
        return Subject(namespace=self.namespace, name=self.name, object_kind=self.object_kind)


class Finding(Subject):
    """One piece of waste, with its cost, its evidence and the action that was chosen for it."""

    kind: FindingKind
    node_pool: str | None
    team: str | None
    user: str | None = None
    gpus: float
    """The GPUs that the finding is about."""
    held_gpus: float = 0
    """All the GPUs that its workload holds, wasted or not."""
    gpu_model: str | None = None
    idle_gpus_by_node: dict[str, float] = {}
    """The GPUs that do nothing at all. Those that work a little are never among them."""
    wasted_gpu_hours: float = 0
    weekly_cost_usd: float = 0
    """What was wasted in the last `costed_hours`."""
    costed_hours: float = HOURS_A_WEEK
    """The period that `weekly_cost_usd` covers: seven days, unless the window is shorter."""
    weekly_rate_usd: float = 0
    """What a week costs if nothing changes."""
    price: Price
    evidence: Evidence
    action: str = LEAVE_ALONE
    allowed_actions: tuple[str, ...] = (LEAVE_ALONE,)
    refused_actions: dict[str, Reason] = {}
    """The guardrail's reason against each action that applies but is unsafe."""
    decided_by: str = "rules"
    decision_note: str | None = None
    """The model's reason, or why its answer was not taken."""
    referred_about: Subject | None = None
    """What would have been changed, had the model's answer not left it to a person."""

    @property
    def is_notebook(self) -> bool:
        """Whether it is about a notebook. JupyterHub's have no controller, and are named after their users."""
        is_on_a_hub = self.object_kind == "Pod" and bool(self.user) and self.name.startswith("jupyter-")
        if is_on_a_hub or self.action == CULL_IDLE_NOTEBOOK:
            return True
        return kind_named(self.object_kind, None).category is WorkloadClass.NOTEBOOK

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
    """The hours of the window that were observed. The mean and the peak are of the window too."""
    mean: float
    peak: float
    memory_peak_mib: float | None
    memory_peak_share: float | None
    quiet_since: float
    """When it last worked, or else when it was started or first seen."""
    quiet_hours: float
    """The hours since then that were observed."""
    longest_gap_hours: float
    """The longest pause between two earlier bursts."""
    longest_run_hours: float
    history_hours: float
    """How far back its history goes."""
    gpus_needed_per_pod: int
    """The most GPUs that any one pod worked on or kept memory in."""
    days: tuple[DailyUsage, ...]

    def is_open_ended(self, started: float) -> bool:
        """Whether a workload that started at some time may have been quiet since before its history begins."""
        return not self.longest_run_hours and started < self.quiet_since


class ScanResult(Frozen):
    """All that a scan learned. Guardrails need it whole, since a change can reach workloads that have no finding."""

    inventory: Inventory
    usage: dict[str, Usage]
    """The usage of each workload whose history was read, by key."""
    vetoes: dict[str, Reason] = {}
    """By key, why a quiet workload must keep its GPUs all the same."""
    replays: dict[str, Replay | Reason] = {}
    """By key, the policy for each service that has several replicas, or why it has none."""
    queued_lately: dict[str, float] = {}
    """By key, the share of the last hour in which a model server's requests were waiting."""
    longest_notebook_run_hours: dict[str, float]
    """By namespace, the longest stretch of GPU work in any notebook, whether present, kept or ended."""
    peak_requests: dict[str, float] = {}
    """By namespace with jobs to queue, the most GPUs that its pods held at once in the window."""
    unshareable_pods: dict[str, str]
    """By pool, the name of a pod that ended in the window and was batch work or took several GPUs."""
    findings: tuple[Finding, ...]
    kept: tuple[SkippedSubject, ...]
    unjudged: tuple[SkippedSubject, ...]
    notes: tuple[Reason, ...]


class Totals(Frozen):
    """The sums at the top of a report."""

    fleet_gpus: float
    idle_gpus: float
    jobs_waiting: int
    wasted_gpu_hours: float
    weekly_cost_usd: float
    weekly_rate_usd: float
    weekly_cash_usd: float
    """The part of the rate that leaves the bill, because whole nodes could go."""


class Report(Frozen):
    """A scan as people and programs get it. Its fields are the public JSON of `gpuwaste scan`."""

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
    """Counts the waiting jobs in each pool."""
    return Counter(finding.node_pool for finding in findings if finding.kind is FindingKind.PENDING)


def is_new_spell(finding: Finding, last_found_idle: datetime | None, now: datetime) -> bool:
    """Whether a workload has worked since it was last found idle, so that this is a new quiet spell."""
    return last_found_idle is None or (finding.evidence.since or now) > last_found_idle
