"""Finds every GPU node that there was in a period, with its GPUs. An autoscaler's nodes have mostly gone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from core.model.base import replace
from core.model.cluster.inventory import Node
from core.sources.billing.remembered import RememberedFacts
from core.sources.exporters import exporter_pod_patterns
from core.sources.hardware import Hardware, pool_named
from core.sources.inventory import InventoryBuilder
from core.sources.metrics.devices import note_series
from core.sources.metrics.dialect import Dialect, first_label, gpu_of
from core.sources.metrics.gpu_requests import ALLOCATABLE, of_gpus
from core.sources.objects.from_state_metrics import tags_of
from core.sources.objects.types import Device, RawNode, Tags
from core.sources.store.batching import batches
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import matches, one_of

# What has to be remembered of a node to bill it after it has gone.
BILLED_FIELDS = {"pool", "model", "cloud", "spot", "opencost_rate"}


class DescribedNode(NamedTuple):
    node: Node
    hardware: Hardware


@dataclass(frozen=True)
class PastNodes:
    """The GPU nodes between two times, from the inventory, the store's index, and what earlier runs remembered."""

    prometheus: Prometheus
    dialect: Dialect
    builder: InventoryBuilder
    start: float
    end: float
    remembered: RememberedFacts = field(default_factory=RememberedFacts)

    @cached_property
    def names(self) -> list[str]:
        return sorted({*self.builder.hardware, *self._advertising, *self._former_devices})

    def gpu_ids(self, name: str) -> set[str]:
        """Returns the ids of the physical GPUs that a node has or had."""
        present = self.builder.hardware[name].devices if name in self.builder.hardware else []
        return {gpu_of(device.id) for device in (*present, *self._former_devices.get(name, ()))}

    def describe(self, name: str, offered: Mapping[str, float]) -> DescribedNode:
        """Describes a node, and notes how it is billed. `offered` is the most that it advertised in the period."""
        hardware = self.builder.hardware.get(name)
        if hardware and hardware.devices and (hardware.advertised or not offered):
            described = DescribedNode(self.builder.inventory.nodes[name], hardware)
        else:
            described = self._as_it_was(name, offered, hardware.devices if hardware else [])
        if not self.is_guessed(name):
            self.remembered.noted[f"node {name}"] = described.node.model_dump(include=BILLED_FIELDS)
        return described

    def is_guessed(self, name: str) -> bool:
        """Whether nothing tells a node's pool, or whether it was spot."""
        is_known = name in self.builder.objects.nodes or f"node {name}" in self.remembered.earlier
        return not is_known and not self._former_labels.get(name, Tags()).by_key

    def _as_it_was(self, name: str, offered: Mapping[str, float], devices: list[Device]) -> DescribedNode:
        """Puts together a node that has gone, or that no longer shows its GPUs."""
        raw = self.builder.objects.nodes.get(name) or RawNode(self._former_labels.get(name, Tags()))
        raw = replace(raw, offered=raw.offered or dict(offered))
        hardware = Hardware(raw, devices or self._former_devices.get(name, []))
        billed_as = self.remembered.earlier.get(f"node {name}") or self._billed_fields(hardware)
        return DescribedNode(Node(name=name, gpus=hardware.gpus, free_gpus=0, empty=False, **billed_as), hardware)

    def _billed_fields(self, hardware: Hardware) -> dict[str, Any]:
        """Works out how to bill a node that nothing remembers. It gets OpenCost's rate for a present node like it."""
        pool = pool_named(hardware.raw.labels, self.builder.settings.pool_label) or hardware.model
        rate = None
        for node in self.builder.inventory.nodes_in(pool):
            if node.model == hardware.model and node.spot == hardware.spot:
                rate = node.opencost_rate
                break
        return {
            "pool": pool,
            "model": hardware.model,
            "cloud": hardware.cloud,
            "spot": hardware.spot,
            "opencost_rate": rate,
        }

    @cached_property
    def _advertising(self) -> set[str]:
        """The nodes that kube-state-metrics showed with GPUs at any time in the period."""
        selector = self.prometheus.select(ALLOCATABLE, of_gpus())
        return self.prometheus.label_values("node", [selector], self.start, self.end)

    @cached_property
    def _former_labels(self) -> dict[str, Tags]:
        """The labels of the nodes that have gone, as far as kube-state-metrics exported them."""
        rows = self._series("kube_node_labels", "node", set(self.names) - self.builder.objects.nodes.keys())
        return {row["node"]: Tags(tags_of(row, "label_")) for row in rows}

    @cached_property
    def _former_devices(self) -> dict[str, list[Device]]:
        """The devices that reported in the period and do not now, by node."""
        devices: dict[str, Device] = {}
        main_host: dict[str, str] = {}
        for row in self._series_of_silent_gpus():
            device = note_series(devices, row, self.dialect)
            main_host[device.id] = first_label(row, self.dialect.host_labels)

        node_of_host = {name: name for name in (*self.builder.objects.nodes, *self._advertising)}
        if any(device.hosts.isdisjoint(node_of_host) for device in devices.values()):
            exporters = self.prometheus.select("kube_pod_info", matches("pod", exporter_pod_patterns()), 'node!=""')
            for row in self.prometheus.series(exporters, self.start, self.end):
                node_of_host[row["pod"]] = row["node"]

        by_node = defaultdict(list)
        for device in devices.values():
            nodes = [node_of_host[host] for host in sorted(device.hosts) if host in node_of_host]
            if nodes:
                by_node[nodes[0]].append(device)
            elif main_host[device.id] and not self._advertising:
                # Where kube-state-metrics does list the nodes, a GPU on none of them would be counted twice.
                by_node[main_host[device.id]].append(device)
        return by_node

    def _series_of_silent_gpus(self) -> Iterator[Labels]:
        reporting = {gpu_of(device.id) for hardware in self.builder.hardware.values() for device in hardware.devices}
        for metric in self.dialect.metrics_of_every_gpu:
            for label in self.dialect.gpu_labels:
                gpus = self.prometheus.label_values(label, [self.prometheus.select(metric.name)], self.start, self.end)
                yield from self._series(metric.name, label, gpus - reporting)

    def _series(self, metric: str, label: str, values: set[str]) -> Iterator[Labels]:
        """Yields the labels of a metric's series in the period that have one of some values."""
        for batch in batches(sorted(values)):
            selector = self.prometheus.select(metric, one_of(label, batch))
            yield from self.prometheus.series(selector, self.start, self.end)
