"""Says what the free GPUs and the queue settle about a wait, whatever the history of jobs would forecast."""

import math
from collections.abc import Iterator, Sequence

from core.fleet.fit import SizeFit
from core.model.base import replace
from core.model.errors import QuestionError
from core.model.fleet.outlook import PoolState, Room
from core.model.words import count


def pools_that_could_hold(gpus: float, pods: int | None, pools: Sequence[PoolState]) -> list[PoolState]:
    """Returns the pools in which a job could ever run, and raises if there is none.

    The job has `pods` pods of `gpus` each. If `pods` is None, it has `gpus` in all, on as many nodes as that takes.
    """
    large_enough = [pool for pool in pools if gpus * (pods or 1) <= pool.gpus_when_grown]
    if not large_enough:
        largest = count(max((pool.gpus_when_grown for pool in pools), default=0), "GPU")
        raise QuestionError(f"It would never start: the largest such pool can have {largest}.")
    # A pool that is at zero shows nothing of how large its nodes are.
    with_nodes_for_it = [pool for pool in large_enough if not pods or not pool.gpus or gpus <= pool.largest_node]
    if not with_nodes_for_it:
        largest = count(max(pool.largest_node for pool in large_enough), "GPU")
        raise QuestionError(
            f"It would never start: no node of a large enough pool has more than {largest}. "
            "Ask for several smaller pods, as in pods=2."
        )
    return with_nodes_for_it


def as_fit_sees(pools: Sequence[PoolState], size: SizeFit) -> list[PoolState]:
    """Returns the pools as they are for a pod that asks for more than GPUs, and raises if no node could take it."""
    fits = {pool.node_pool: pool for pool in size.pools}
    narrowed = [pool for pool in pools if not pool.gpus]
    for pool in pools:
        fit = fits.get(pool.name)
        if fit and fit.slots_if_empty:
            # These are counted in the pod's own resource, which may be a part of a GPU.
            narrowed.append(
                replace(
                    pool,
                    gpus=fit.slots_if_empty * size.gpus,
                    largest_node=size.gpus,
                    free=(size.gpus,) * fit.slots,
                    also_free="",
                    is_autoscaled=fit.growth_slots != 0,
                )
            )
    if not narrowed:
        raise QuestionError("It would never start: no node could take such a pod, even if it were empty.")
    return narrowed


def room_for(gpus: float, pods: int | None, pools: Sequence[PoolState]) -> Room:
    """Says whether a job could start now. Only Kueue keeps a line: a pod that could use free GPUs would have them."""
    with_room = [pool for pool in pools if _has_room(pool, gpus, pods)]
    if any(not pool.held_by_kueue for pool in with_room):
        return Room.FREE
    if with_room or any(pool.is_autoscaled or pool.also_free for pool in pools):
        return Room.UNSURE
    return Room.FULL


def _has_room(pool: PoolState, gpus: float, pods: int | None) -> bool:
    if not pods and gpus > pool.largest_node:
        return sum(pool.free) >= gpus
    return sum(free // math.ceil(gpus) for free in pool.free) >= (pods or 1)


def sizes_up_to(gpus: float) -> Iterator[int]:
    """Yields the sizes that are forecast, up to the first that covers a job: one to eight, and then each double."""
    size = 1
    while size < gpus:
        yield size
        size = size + 1 if size < 8 else 2 * size
    yield size
