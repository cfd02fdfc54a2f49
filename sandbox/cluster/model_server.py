"""The metrics of simulated vLLM servers, and a day's traffic for them."""

from collections.abc import Callable, Iterator

import numpy as np

from sandbox.cluster.activity import Floats
from sandbox.cluster.inventory import Inventory
from sandbox.cluster.series import Series, Timeline

# The most requests that one server runs at once. Any more wait.
BATCH = 32


def daily_traffic(low: float, high: float) -> Callable[[Floats], Floats]:
    """Returns one replica's requests in flight: `high` at a peak each day, six hours before now, and `low` at night."""

    def requests(hours_ago: Floats) -> Floats:
        daylight = np.maximum(np.cos((hours_ago - 6) / 24 * 2 * np.pi), 0) ** 2
        # The same ripple at the same hour, whichever scrapes are asked for.
        ripple = 1 + 0.1 * np.sin(hours_ago * 7.3) * np.sin(hours_ago * 0.61)
        return np.asarray(((low + (high - low) * daylight) * ripple).round())

    return requests


def model_server_series(inventory: Inventory, timeline: Timeline) -> Iterator[Series]:
    for pod in inventory.pods:
        if pod.requests is None:
            continue
        in_flight = pod.requests(timeline.hours_ago)
        running = np.minimum(in_flight, BATCH)
        labels = {"namespace": pod.namespace, "pod": pod.name, "model_name": "example", "engine": "0"}
        present = timeline.lifetime(pod.age, pod.ended)
        yield Series("vllm:num_requests_running", labels, present, running)
        yield Series("vllm:num_requests_waiting", labels, present, in_flight - running)
        yield Series("vllm:kv_cache_usage_perc", labels, present, (0.7 * running / BATCH).round(3))
