"""Every GPU node that there was in some period, with its cards. An autoscaler's have mostly gone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from core.model.cluster import Node
from core.sources.hardware import Hardware, pool_named
from core.sources.inventory import Census
from core.sources.metrics.allocations import ALLOCATABLE
from core.sources.metrics.devices import Device, note_series
from core.sources.metrics.dialect import EXPORTER_POD, HOST_LABELS, Dialect, card_of, first
from core.sources.metrics.gpu_requests import GPUS
from core.sources.metrics.prometheus import Labels, Prometheus
from core.sources.metrics.promql import batches, matches, one_of
from core.sources.objects.from_state_metrics import tags_of
from core.sources.objects.types import RawNode, Tags


@dataclass(frozen=True)
class PastNodes:
    prometheus: Prometheus
    dialect: Dialect
    census: Census
    start: float
    end: float

    @cached_property
    def names(self) -> list[str]:
        return sorted({*self.census.hardware, *self._advertising, *self._silent})

    def cards(self, name: str) -> set[str]:
        present = self.census.hardware[name].devices if name in self.census.hardware else []
        return {card_of(device.id) for device in (*present, *self._silent.get(name, ()))}

    def describe(self, name: str, offered: Mapping[str, float]) -> tuple[Node, Hardware]:
        """`offered` is the most that it advertised in the period."""
        nodes, present = self.census.inventory.nodes, self.census.hardware.get(name)
        if present and present.devices and (present.advertised or not offered):
            return nodes[name], present
        raw = self.census.objects.nodes.get(name) or RawNode(self._labels.get(name, Tags()))
        devices = (present and present.devices) or self._silent.get(name, [])
        hardware = Hardware(replace(raw, offered=raw.offered or dict(offered)), devices)
        alike = {node.pool: node for node in nodes.values() if node.model == hardware.model}
        pool = pool_named(raw.labels, self.census.settings.pool_label)
        pool = pool or (next(iter(alike)) if len(alike) == 1 else hardware.model)
        like = nodes.get(name) or alike.get(pool)
        return Node(
            name=name,
            pool=pool,
            model=hardware.model,
            gpus=hardware.gpus,
            free_gpus=0,
            empty=False,
            spot=hardware.spot if raw.labels.by_key or not like else like.spot,
            opencost_rate=like.opencost_rate if like else None,
        ), hardware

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
