"""The Erlang C formula, for the queue before identical servers when jobs arrive at random and take one each."""

import math
from bisect import bisect_left

from core.model.base import Frozen

# A term this much smaller than the sum no longer changes it.
NEGLIGIBLE = 1e-17
# Past this inverse, the chance of waiting is zero to 250 places, and the next term could overflow.
VAST = 1e270


class Steady(Frozen):
    """Where a queue settles. An overloaded one never does: every job waits, and there is no mean."""

    is_overloaded: bool
    wait_probability: float
    mean_wait_hours: float | None


def steady(arrivals_per_hour: float, mean_hours: float, servers: int) -> Steady:
    """Returns where a queue settles, given how often jobs arrive and how long they run."""
    offered = arrivals_per_hour * mean_hours
    chance = wait_probability(offered, servers)
    is_overloaded = offered >= servers
    return Steady(
        is_overloaded=is_overloaded,
        wait_probability=chance,
        mean_wait_hours=None if is_overloaded else chance * mean_hours / (servers - offered),
    )


def wait_probability(offered: float, servers: int) -> float:
    """Returns the chance that a job has to wait. `offered` is how many servers are busy on average."""
    if offered >= servers:
        return 1.0
    blocked = _erlang_b(offered, servers) if offered else 0.0
    return servers * blocked / (servers - offered + offered * blocked)


def servers_needed(offered: float, target: float) -> int:
    """Returns the fewest servers at which the chance of waiting is `target` or less."""
    fewest = math.floor(offered) + 1
    spare = 1
    while wait_probability(offered, fewest + spare) > target:
        spare *= 2
    candidates = range(fewest, fewest + spare + 1)
    return candidates[bisect_left(candidates, True, key=lambda servers: wait_probability(offered, servers) <= target)]


def _erlang_b(offered: float, servers: int) -> float:
    """Returns the chance that all servers are busy, if jobs that find them so go away.

    It sums the inverse, 1 + c/a + c(c-1)/a² + …, which has no factorials and ends after some √c terms.
    """
    total = term = 1.0
    for remaining in range(servers, 0, -1):
        term *= remaining / offered
        total += term
        if total > VAST:
            return 0.0
        if term < total * NEGLIGIBLE:
            break
    return 1 / total
