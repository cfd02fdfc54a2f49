"""A model of Kubernetes' HorizontalPodAutoscaler on an external metric, which is what KEDA sets up.

It runs many policies side by side. A test holds it against the real controller. That controller also limits how fast
replicas are added, to a doubling every 15 seconds, which is left out because a step here is minutes long.
"""

from dataclasses import dataclass

import numpy as np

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
    """Returns the replicas that are paid for and those that are ready, with a row for each step."""
    steps = len(traffic.demand)
    longest_window = int(autoscalers.window_steps.max())
    lead = max(longest_window, traffic.startup_steps) + 1
    # The controller starts as if it had just recommended the count that it finds.
    recommended = np.full((lead + steps, len(autoscalers.target)), float(traffic.first_replicas))
    paid = recommended.copy()
    ready = np.empty((steps, len(autoscalers.target)))
    is_in_window = np.arange(longest_window, -1, -1)[:, None] <= autoscalers.window_steps
    floors = np.maximum(autoscalers.floors[traffic.step_of_day.astype(int)], traffic.also_asked[:, None])

    for step, demand in enumerate(traffic.demand):
        now = lead + step
        current = paid[now - 1]
        ready_before = paid[now - max(1, traffic.startup_steps) : now].min(axis=0)
        shown = np.minimum(demand, ready_before * traffic.most_shown)
        asked = np.maximum(shown / autoscalers.target, floors[step])
        # Replicas that are still loading count as capacity.
        is_close_enough = np.abs(asked - current) <= TOLERANCE * current
        recommended[now] = np.where(is_close_enough, current, np.ceil(asked - 1e-9))
        highest_lately = (recommended[now - longest_window : now + 1] * is_in_window).max(axis=0)
        # It goes up to the newest recommendation at once, and down only to the highest of its window.
        stabilized = np.maximum(recommended[now], np.minimum(current, highest_lately))
        paid[now] = np.minimum(np.maximum(stabilized, autoscalers.minimum), autoscalers.maximum)
        ready[step] = np.minimum(ready_before, paid[now])
    return paid[lead:], ready
