"""A model of Kubernetes' HorizontalPodAutoscaler on an external metric, which is what KEDA sets up.

It runs many policies side by side. A test holds it against the real controller. That controller also limits how fast
replicas are added, to a doubling every 15 seconds, which is left out because a step here is minutes long.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from core.model.cluster.history import Values

# The controller changes nothing while the load is within this share of the target.
TOLERANCE = 0.1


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

    The loop is most of the time that a service takes to judge, so it has only what depends on the step before.
    """
    floors = np.maximum(autoscalers.floors[traffic.step_of_day.astype(int)], traffic.also_asked[:, None])
    wanted = np.maximum(traffic.demand[:, None] / autoscalers.target, floors)
    longest_window = int(autoscalers.window_steps.max())
    in_window = np.where(np.arange(longest_window, -1, -1)[:, None] <= autoscalers.window_steps, 1.0, 0.0)
    startup = max(1, traffic.startup_steps)
    lead = max(longest_window, startup)
    # The controller starts as if it had just recommended the count that it finds.
    recommended = np.full((lead + len(wanted), len(autoscalers.target)), float(traffic.first_replicas))
    paid = recommended.copy()

    for step, asked in enumerate(wanted):
        now = lead + step
        current = paid[now - 1]
        if traffic.most_shown < np.inf:
            most_shown = paid[now - startup : now].min(axis=0) * traffic.most_shown
            asked = np.minimum(asked, np.maximum(most_shown / autoscalers.target, floors[step]))
        # Replicas that are still loading count as capacity.
        is_close_enough = np.abs(asked - current) <= TOLERANCE * current
        recommended[now] = np.where(is_close_enough, current, np.ceil(asked - 1e-9))
        # The count goes up to the newest recommendation at once, and down only once the whole window is lower.
        highest_lately = np.maximum.reduce(recommended[now - longest_window : now + 1] * in_window)
        paid[now] = np.minimum(np.maximum(highest_lately, autoscalers.minimum), autoscalers.maximum)

    ready = sliding_window_view(paid[lead - startup :], startup + 1, axis=0).min(axis=-1)
    return paid[lead:], ready
