"""Finds GPUs that are paid for, and that no pod has asked for."""

import numpy as np

from core.miner.rhythm import is_in_rhythm, pauses_between_bursts
from core.miner.settings import UNALLOCATED_HOURS
from core.miner.vetoes import unseen_note
from core.miner.waste import Waste
from core.model.base import HOUR
from core.model.cluster.gpu_models import LEAST_SUSPECT_WATTS_WITH_NO_PROCESS, LIMIT_WATTS, by_model, most_watts_at_rest
from core.model.cluster.history import FreeGpuSeries
from core.model.cluster.inventory import Node
from core.model.reasons import Reason, Wording
from core.model.waste.findings import FindingKind


class Unallocated(Wording):
    EMPTY = "Empty for {spell}"
    PARTLY_FREE = "{free:number} of its {gpus:count GPU} unrequested for {spell}"
    KNOWN_SPELL = "{hours:duration}"
    OPEN_SPELL = "{hours:duration} or more"


class FreeGpuDoubt(Wording):
    WORKS_UNASKED = "a GPU that no pod has requested works every so often, and is between two such bursts"
    DRAWS_POWER = "a GPU that no pod has requested shows no work, but has drawn {watts:.0f} W for an hour"
    FROZEN = "the energy counter of a free GPU stands still, so the exporter is repeating old values"


def find_unallocated(node: Node, history: FreeGpuSeries) -> Waste | None:
    """Returns the waste on those of a node's GPUs that have been free for over an hour."""
    if doubt_about_free_gpus(node, history):
        return None
    seen = ~np.isnan(history.free_gpus)
    seen_hours = history.buckets.hours * seen
    # Going back from now, a GPU counts only until the last time that it was requested.
    fewest_free_since = np.fmin.accumulate(history.free_gpus[::-1])[::-1]
    free_ever_since = np.fmin(fewest_free_since, node.free_gpus)
    seen_hours_since = np.cumsum(seen_hours[::-1])[::-1]
    gpus = float(free_ever_since[seen_hours_since > UNALLOCATED_HOURS].max(initial=0))
    if round(gpus, 4) <= 0:
        return None

    in_spell = seen & (free_ever_since >= gpus)
    hours = float(seen_hours[in_spell].sum())
    spell = Reason(Unallocated.OPEN_SPELL if in_spell[0] else Unallocated.KNOWN_SPELL, hours=hours)
    is_empty = node.empty and round(gpus - node.gpus, 4) >= 0
    if is_empty:
        summary = Reason(Unallocated.EMPTY, spell=spell)
    else:
        summary = Reason(Unallocated.PARTLY_FREE, free=gpus, gpus=node.gpus, spell=spell)
    witnesses = {"activity": history.is_reported, "power": history.steady_watts, "energy": history.energy_rises}
    return Waste(
        kind=FindingKind.UNALLOCATED,
        summary=summary,
        notes=tuple(unseen_note(witnesses)),
        gpus_by_node={node.name: gpus},
        gpu_hours=np.clip(free_ever_since, 0, gpus) * seen_hours,
        since=float(history.buckets.starts[np.argmax(in_spell)]),
        hours=hours,
        empty_node=is_empty,
    )


def doubt_about_free_gpus(node: Node, history: FreeGpuSeries) -> Reason | None:
    """Says why a node's unrequested GPUs may be in use all the same, if any witness says so."""
    if history.energy_rises is False:
        return Reason(FreeGpuDoubt.FROZEN)
    watts = history.steady_watts or 0
    if watts > max(LEAST_SUSPECT_WATTS_WITH_NO_PROCESS, most_watts_at_rest(by_model(LIMIT_WATTS, node.model))):
        return Reason(FreeGpuDoubt.DRAWS_POWER, watts=watts)
    return Reason(FreeGpuDoubt.WORKS_UNASKED) if _works_unasked_to_a_rhythm(history) else None


def _works_unasked_to_a_rhythm(history: FreeGpuSeries) -> bool:
    """Whether something that requests no GPU keeps coming back to one, and has paused for no longer than usual."""
    buckets = history.buckets
    pauses = [buckets.hours[pause].sum() for pause in pauses_between_bursts(history.unrequested_work)]
    if not pauses:
        return False
    quiet_hours = (buckets.ends[-1] - buckets.ends[history.unrequested_work][-1]) / HOUR
    return is_in_rhythm(quiet_hours, max(pauses))
