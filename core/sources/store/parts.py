"""Plans which targets to ask about for which buckets, where only some of each target's buckets are still in doubt."""

from collections.abc import Mapping

import numpy as np

from core.model.cluster.history import Mask, first_to_last
from core.sources.store.bucketed import RowKey

Part = tuple[list[str], range]
"""Some targets, and the span of buckets to read for them."""

# Which targets to ask about is decided for so many buckets at a time.
BLOCK_BUCKETS = 24
# One more query costs the store about as much as reading so many more hours of one GPU.
QUERY_COST = 300


def cheapest_parts(masks: Mapping[RowKey, Mask], buckets: range) -> list[Part]:
    """Returns a few spans that between them hold every marked bucket, each with the targets that are marked in it."""
    marked = {key: mask for key, mask in masks.items() if mask.any()}
    if not marked:
        return []
    any_marked = np.flatnonzero(np.any(list(marked.values()), axis=0))
    parts: list[Part] = []
    for block in sorted(set((any_marked // BLOCK_BUCKETS).tolist())):
        first = block * BLOCK_BUCKETS
        part = extent(marked, buckets[first : first + BLOCK_BUCKETS])
        if parts and _cost(_joined(parts[-1], part)) <= _cost(parts[-1]) + _cost(part):
            part = _joined(parts.pop(), part)
        parts.append(part)
    return parts


def extent(masks: Mapping[RowKey, Mask], within: range) -> Part:
    """Returns the targets that have any of some buckets marked, and the span from the first such bucket to the last."""
    cut = {key: mask[within.start : within.stop] for key, mask in masks.items()}
    marked = {key: mask for key, mask in cut.items() if mask.any()}
    if not marked:
        return [], range(0)
    span = first_to_last(np.any(list(marked.values()), axis=0))
    return sorted({target for target, _ in marked}), within[span.start : span.stop]


def _joined(earlier: Part, later: Part) -> Part:
    earlier_targets, earlier_span = earlier
    later_targets, later_span = later
    return sorted({*earlier_targets, *later_targets}), range(earlier_span.start, later_span.stop)


def _cost(part: Part) -> int:
    targets, span = part
    return QUERY_COST + len(targets) * len(span)
