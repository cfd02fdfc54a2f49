"""Tells an abandoned GPU from one that is between two bursts of work, such as a nightly job's.

Findings and the bill both go by this one rule.
"""

from itertools import pairwise

from core.model.cluster.history import Mask, runs

# A pause shorter than this many times the longest earlier pause is part of a rhythm.
RHYTHM_MARGIN = 1.5


def pauses_between_bursts(worked: Mask) -> list[slice]:
    """Returns the buckets of each pause that had work both before and after it."""
    return [slice(before.stop, after.start) for before, after in pairwise(runs(worked))]


def pause_hours(quiet_buckets: int) -> int:
    """Returns the length of a pause. It also took up part of the busy hours on either side: one hour, on average."""
    return quiet_buckets + 1


def is_in_rhythm(quiet_hours: float, longest_pause_hours: float) -> bool:
    """Whether the present pause is no longer than earlier pauses would lead one to expect."""
    return quiet_hours < RHYTHM_MARGIN * longest_pause_hours
