"""Every GPU node that there was in some period, with its cards. An autoscaler's have mostly gone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from core.model.cluster.inventory import Node
from core.sources.hardware import Hardware, pool_named
from core.sources.inventory import InventoryBuilder
from core.sources.memory import Memory
from core.sources.metrics.batching import batches
from core.sources.metrics.devices import Device, note_series
from core.sources.metrics.dialect import EXPORTER_POD, HOST_LABELS, Dialect, card_of, first
from core.sources.metrics.gpu_requests import ALLOCATABLE, GPUS
from core.sources.metrics.prometheus import Labels, Prometheus
from core.sources.metrics.promql import matches, one_of
from core.sources.objects.from_state_metrics import tags_of
from core.sources.objects.types import RawNode, Tags


@dataclass(frozen=True)
class PastNodes:
    prometheus: Prometheus
    dialect: Dialect
    census: InventoryBuilder
    start: float
    end: float
    memory: Memory = field(default_factory=lambda: Memory(None, ""))

    @cached_property
    def names(self) -> list[str]:
        return sorted({*self.census.hardware, *self._advertising, *self._silent})

    def cards(self, name: str) -> set[str]:
        present = self.census.hardware[name].devices if name in self.census.hardware else []
        return {card_of(device.id) for device in (*present, *self._silent.get(name, ()))}

    def describe(self, name: str, offered: Mapping[str, float]) -> tuple[Node, Hardware]:
        """`offered` is the most that it advertised in the period."""
        node, hardware = self.census.inventory.nodes.get(name), self.census.hardware.get(name)
        if not (node and hardware and hardware.devices and (hardware.advertised or not offered)):
            raw = self.census.objects.nodes.get(name) or RawNode(self._labels.get(name, Tags()))
            devices = (hardware and hardware.devices) or self._silent.get(name, [])
            hardware = Hardware(replace(raw, offered=raw.offered or dict(offered)), devices)
            billed_as = self.memory.earlier.get(f"node {name}") or self._billed_as(hardware)
            node = Node(name=name, gpus=hardware.gpus, free_gpus=0, empty=False, **billed_as)
        if not self.is_guessed(name):
            self.memory.noted[f"node {name}"] = node.model_dump(include={"pool", "model", "spot", "opencost_rate"})
        return node, hardware

    def is_guessed(self, name: str) -> bool:
        """Whether nothing tells its pool, or whether it was spot."""
        is_known = name in self.census.objects.nodes or f"node {name}" in self.memory.earlier
        return not (is_known or self._labels.get(name, Tags()).by_key)

    def _billed_as(self, hardware: Hardware) -> dict[str, Any]:
        """With no label to say, its model stands for its pool."""
        pool = pool_named(hardware.raw.labels, self.census.settings.pool_label) or hardware.model
        alike = (n for n in self.census.inventory.nodes.values() if (n.pool, n.model) == (pool, hardware.model))
        rate = next((node.opencost_rate for node in alike if node.spot == hardware.spot), None)
        return {"pool": pool, "model": hardware.model, "spot": hardware.spot, "opencost_rate": rate}

    @cached_property
    def _advertising(self) -> set[str]:
        return self.prometheus.label_values("node", [self.prometheus.select(ALLOCATABLE, GPUS)], self.start, self.end)

    @cached_property
    def _labels(self) -> dict[str, Tags]:
        rows = self._series("kube_node_labels", "node", set(self.names) - self.census.objects.nodes.keys())
        return {row["node"]: Tags(tags_of(row, "label_")) for row in rows}

    @cached_property
    def _silent(self) -> dict[str, list[Device]]:
        """By node: the devices that reported then and do not now."""
        known = {card_of(device.id) for hardware in self.census.hardware.values() for device in hardware.devices}
        devices: dict[str, Device] = {}
        hosts: dict[str, str] = {}
        for metric in self.dialect.metrics_of_every_gpu:
            for label in self.dialect.card_labels:
                cards = self.prometheus.label_values(label, [self.prometheus.select(metric.name)], self.start, self.end)
                for row in self._series(metric.name, label, cards - known):
                    hosts[note_series(devices, row, self.dialect).id] = first(row, HOST_LABELS)
        nodes = {name: name for name in (*self.census.objects.nodes, *self._advertising)}
        if any(device.hosts.isdisjoint(nodes) for device in devices.values()):
            exporters = self.prometheus.select("kube_pod_info", matches("pod", [EXPORTER_POD]), 'node!=""')
            nodes |= {row["pod"]: row["node"] for row in self.prometheus.series(exporters, self.start, self.end)}
        placed = defaultdict(list)
        for device in devices.values():
            # Where kube-state-metrics lists the nodes, a card on none of them would be counted twice.
            unlisted = None if self._advertising else hosts[device.id]
            if node := next((nodes[host] for host in sorted(device.hosts) if host in nodes), unlisted):
                placed[node].append(device)
        return placed

    def _series(self, metric: str, label: str, values: set[str]) -> Iterator[Labels]:
        for batch in batches(sorted(values)):
            yield from self.prometheus.series(
                self.prometheus.select(metric, one_of(label, batch)), self.start, self.end
            )
