"""Reads a pod's CPU in steps of minutes. A scan's hourly means would hide work that has only just begun."""

from typing import NamedTuple

from core.sources.metrics.pod_counters import CPU_SECONDS, OVERLAP_SECONDS
from core.sources.store.prometheus import Prometheus
from core.sources.store.promql import in_pods, sampled

STEP_SECONDS = 60


class RecentCpu(NamedTuple):
    peak_cores: float
    """The most that the pod used, as a mean over five minutes."""
    is_seen_now: bool


def read_recent_cpu(prometheus: Prometheus, pod: str, since: float, at: float) -> RecentCpu:
    """Returns what one "namespace/pod" has done with its CPU between two times."""
    cores = f"max(rate({prometheus.select(CPU_SECONDS, in_pods([pod]))}[{OVERLAP_SECONDS}s]))"
    now = prometheus.instant(cores, at)
    seconds = max(int(at - since), STEP_SECONDS)
    earlier = prometheus.instant(f"max_over_time({sampled(cores, seconds, STEP_SECONDS)})", at)
    return RecentCpu(peak_cores=max((value for _, value in now + earlier), default=0), is_seen_now=bool(now))
