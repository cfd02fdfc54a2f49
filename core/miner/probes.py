"""Tells health probes from work, for a model server that answers a probe by running its model."""

import numpy as np

from core.model.base import replace
from core.model.cluster.history import Buckets, UsageSeries
from core.model.cluster.witnesses import Witnesses

# One token every few seconds stays under 1%, which whole percents round up to.
PROBE_PEAK = 0.015


def without_probes(series: UsageSeries, witnesses: Witnesses, buckets: Buckets) -> UsageSeries:
    """Returns a series without the slight work of the hours in which its server is seen to have had no request.

    Where the request counters are missing, light traffic cannot be ruled out, and the work stays.
    """
    counters = [witnesses.requests[name] for name in series.pod_names if name in witnesses.requests]
    if not (witnesses.probed_server and counters):
        return series
    only_probes = (np.fmax.reduce(counters) == 0) & (series.peak > 0) & (series.peak <= PROBE_PEAK)
    if not only_probes.any():
        return series

    peak = np.where(only_probes, 0, series.peak)
    last_work = min(series.last_work or np.inf, float(buckets.ends[peak > 0][-1])) if peak.any() else None
    return replace(series, peak=peak, mean=np.where(only_probes, 0, series.mean), last_work=last_work)
