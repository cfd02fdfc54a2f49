"""A whole simulated cluster, and the two ways to publish it: its history at once, or one more scrape."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from sandbox.cluster import remote_write
from sandbox.cluster.dcgm import gpu_series
from sandbox.cluster.description import Exporter, Namespace, Node, Pod, StateMetrics
from sandbox.cluster.inventory import Inventory
from sandbox.cluster.model_server import model_server_series
from sandbox.cluster.objects import create_objects
from sandbox.cluster.series import Labels, Series, Timeline
from sandbox.cluster.state import state_series

if TYPE_CHECKING:
    from sandbox.apiserver import ApiServer


@dataclass(frozen=True)
class _Written:
    """The state in which the last write left the cluster, from which the next scrape carries on."""

    inventory: Inventory
    timeline: Timeline
    live: set[remote_write.Identity]


@dataclass
class Cluster:
    """A simulated cluster and its monitoring, which can be written to a Prometheus and an API server."""

    nodes: list[Node] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    namespaces: list[Namespace] = field(default_factory=list)
    exporter: Exporter = field(default_factory=Exporter)
    state: StateMetrics = field(default_factory=StateMetrics)
    kueue: bool = False  # whether Kueue's own metrics are scraped
    keda: bool = False  # whether KEDA is installed, and its own metrics are scraped
    hours: float = 176  # of history: a week, and a margin
    interval: int = 60  # seconds between scrapes
    relabel: Callable[[Labels], Labels] | None = None  # as a scrape config would; the name is in __name__
    _written: _Written | None = field(default=None, init=False, repr=False, compare=False)

    def load(self, prometheus_url: str, api: "ApiServer | None" = None, end: int | None = None) -> int:
        """Writes the history up to `end` (epoch seconds, by default now), and returns `end`.

        Given an `api`, it also creates the cluster's objects there.
        """
        end = int(time.time() if end is None else end)
        inventory = Inventory(self.nodes, self.pods, self.namespaces)
        if api and self.keda:
            api.define("keda.sh", "v1alpha1", "ScaledObject")
        if api:
            inventory.uids |= create_objects(api, inventory, end)
        scrapes_ago = np.arange(int(self.hours * 3600 / self.interval), -1, -1, dtype=np.int64)
        self._write(prometheus_url, inventory, Timeline(end - scrapes_ago * self.interval, end), set())
        return end

    def scrape(self, prometheus_url: str) -> None:
        """Writes one more sample of everything as it is now described, and ends the series of what is gone."""
        last = self._written
        if last is None:
            raise RuntimeError("load the cluster before scraping it")
        # Prometheus refuses a second value for the same moment.
        second = int(last.timeline.seconds[-1]) + 1
        time.sleep(min(max(second - time.time(), 0), 1))
        timeline = Timeline(np.array([max(second, int(time.time()))]), last.timeline.end)
        inventory = Inventory(self.nodes, self.pods, self.namespaces, last.inventory)
        self._write(prometheus_url, inventory, timeline, last.live)

    def _write(self, url: str, inventory: Inventory, timeline: Timeline, live: set[remote_write.Identity]) -> None:
        gpus = gpu_series(inventory, self.exporter, timeline)
        state = state_series(inventory, self.state, timeline)
        add_ons = list(model_server_series(inventory, timeline))
        if self.kueue:
            add_ons.append(Series("kueue_pending_workloads", {"cluster_queue": "cpu"}, timeline.lifetime(np.inf), 0))
        if self.keda:
            add_ons.append(Series("keda_build_info", {}, timeline.lifetime(np.inf)))
        live = remote_write.write(url, map(self._relabelled, chain(gpus, state, add_ons)), timeline, live)
        self._written = _Written(inventory, timeline, live)

    def _relabelled(self, series: Series) -> Series:
        if self.relabel is None:
            return series
        labels = self.relabel(series.labels | {"__name__": series.metric})
        return replace(series, metric=labels.pop("__name__"), labels=labels)
