"""A model of Kubernetes' HorizontalPodAutoscaler on an external metric, which is what KEDA sets up.

It runs many policies side by side. A test holds it against the real controller. That controller also limits how fast
replicas are added, to a doubling every 15 seconds, which is left out because a step here is minutes long.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from core.model.cluster.history import Values

# The controller changes nothing while the load is within this share of the target.
TOLERANCE = 0.1
# Long enough for an autoscaler to have forgotten, as a rule, how it started.
STRETCH_STEPS = 144


@dataclass(frozen=True)
class Autoscalers:
    """Some autoscalers of one service. Each array has a value, or a column, for each of them."""

    minimum: Values
    maximum: Values
    target: Values
    window_steps: Values
    floors: Values
    """A row for each step of a day, with the replicas that a timed trigger asks for."""


@dataclass(frozen=True)
class Traffic:
    """What the autoscalers are run over."""

    demand: Values
    """The replicas that would have been just enough, at each step."""
    step_of_day: Values
    also_asked: Values
    """The replicas that a further trigger, which all of them have, asks for at each step."""
    first_replicas: int
    startup_steps: int
    """How long after it is asked for a replica begins to serve."""
    most_shown: float = np.inf
    """The most demand that the metric can show for each ready replica. A GPU's activity stops at 100%."""


def run(autoscalers: Autoscalers, traffic: Traffic) -> tuple[Values, Values]:
    """Returns the replicas that are paid for and those that are ready, with a row for each step.

    Each step depends on those just before it, and one step at a time would be most of what a service takes to judge.
    So the history is cut into stretches, which are run side by side. Each starts from a guess, and is run again from
    where the stretch before it ended, until that changes nothing. The result is that of one step at a time.
    """
    floors = np.maximum(autoscalers.floors[traffic.step_of_day.astype(int)], traffic.also_asked[:, None])
    wanted = np.maximum(traffic.demand[:, None] / autoscalers.target, floors)
    longest_window = int(autoscalers.window_steps.max())
    in_window = np.arange(longest_window, -1, -1)[:, None, None] <= autoscalers.window_steps
    startup = max(1, traffic.startup_steps)
    lead = max(longest_window, startup)
    # The controller starts as if it had just recommended the count that it finds.
    recommended = np.full((lead + len(wanted), len(autoscalers.target)), traffic.first_replicas, np.int32)
    paid = recommended.astype(float)
    recommended_lately = _recent(recommended, longest_window, lead)
    paid_lately = _recent(paid, startup, lead)

    turns = 0
    turns_with_no_change = 0
    while turns < STRETCH_STEPS or turns_with_no_change < lead:
        steps = slice(turns % STRETCH_STEPS, None, STRETCH_STEPS)
        asked = wanted[steps]
        current = paid_lately[-2, steps]
        if traffic.most_shown < np.inf:
            most_shown = paid_lately[:-1, steps].min(axis=0) * traffic.most_shown
            asked = np.minimum(asked, np.maximum(most_shown / autoscalers.target, floors[steps]))
        # Replicas that are still loading count as capacity.
        is_close_enough = np.abs(asked - current) <= TOLERANCE * current
        newest = np.where(is_close_enough, current, np.ceil(asked - 1e-9))
        recommendation_changed = _overwrite(recommended[lead:][steps], np.minimum(newest, autoscalers.maximum))
        # The count goes up to the newest recommendation at once, and down only once the whole window is lower.
        highest_lately = (recommended_lately[:, steps] * in_window).max(axis=0)
        count = np.minimum(np.maximum(highest_lately, autoscalers.minimum), autoscalers.maximum)
        count_changed = _overwrite(paid[lead:][steps], count)
        turns += 1
        turns_with_no_change = 0 if recommendation_changed or count_changed else turns_with_no_change + 1

    return paid[lead:], paid_lately.min(axis=0)


def _recent(counts: NDArray[Any], steps: int, lead: int) -> NDArray[Any]:
    """Returns a view of counts as they were some steps before each step, and so on up to that step itself."""
    return np.moveaxis(sliding_window_view(counts[lead - steps :], steps + 1, axis=0), -1, 0)


def _overwrite(counts: NDArray[Any], new: Values) -> bool:
    """Writes over some counts, and returns whether any of them changed."""
    has_changed = bool((counts != new).any())
    counts[:] = new
    return has_changed
