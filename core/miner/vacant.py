"""GPUs that nobody has asked for."""

import numpy as np

from core.miner.settings import UNALLOCATED_HOURS
from core.miner.waste import Waste
from core.model.cluster.history import FreeGpuSeries
from core.model.cluster.inventory import Node
from core.model.waste.findings import FindingKind
from core.model.words import count, duration, number


def judge(node: Node, vacancy: FreeGpuSeries) -> Waste | None:
    seen = ~np.isnan(vacancy.free_gpus)
    # Going back from now, a GPU counts only until the last time that it was requested.
    free_ever_since = np.fmin(np.fmin.accumulate(vacancy.free_gpus[::-1])[::-1], node.free_gpus)
    hours = vacancy.buckets.hours * seen
    old_enough = np.cumsum(hours[::-1])[::-1] > UNALLOCATED_HOURS
    gpus = float(free_ever_since[old_enough].max(initial=0))
    if round(gpus, 4) <= 0:
        return None
    all_free = seen & (free_ever_since >= gpus)
    spell = float(hours[all_free].sum())
    empty = node.empty and round(gpus - node.gpus, 4) >= 0
    share = "Empty" if empty else f"{number(gpus)} of its {count(node.gpus, 'GPU')} unrequested"
    return Waste(
        kind=FindingKind.UNALLOCATED,
        summary=f"{share} for {duration(spell)}{' or more' if all_free[0] else ''}",
        gpus_by_node={node.name: gpus},
        gpu_hours=np.clip(free_ever_since, 0, gpus) * hours,
        since=float(vacancy.buckets.starts[np.argmax(all_free)]),
        hours=spell,
        empty_node=empty,
    )
