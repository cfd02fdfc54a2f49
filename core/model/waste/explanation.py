"""The types behind `gpuwaste explain`, which says why one workload was or was not flagged."""

from datetime import datetime

from core.model.base import Frozen
from core.model.cluster.inventory import Workload
from core.model.reasons import Reason, Wording
from core.model.waste.findings import Finding


class HourlyActivity(Frozen):
    """An hour in which the workload was observed, or seen to work."""

    start: datetime
    mean: float
    worked: bool


class ThresholdCheck(Frozen):
    """One measurement beside the threshold that a rule held it against, both in words."""

    name: str
    value: str
    threshold: str
    crosses: bool | None = None
    """Whether the value is on the side of the threshold that points to waste; None if it decides nothing."""


class ActionOutcome(Wording):
    """What became of one action when a workload's findings were decided."""

    DOES_NOT_APPLY = "only for {purpose}"
    REFUSED = "refused: {refusal}"
    ALLOWED = "allowed"
    CHOSEN = "chosen"


class Explanation(Frozen):
    """All that a scan measured and decided about one workload."""

    at: datetime
    workload: Workload
    node_pools: tuple[str, ...]
    verdict: Reason | None
    """Why its GPUs have no finding. None if they have one, or if it holds none."""
    findings: tuple[Finding, ...]
    hours: tuple[HourlyActivity, ...] = ()
    measures: tuple[ThresholdCheck, ...] = ()
    actions: dict[str, Reason] = {}
    """What became of each action, by name."""
    queries: dict[str, str] = {}
    """PromQL for its GPUs, by the metric that it reads."""
