"""Reads devices' memory as it is now. Each reading costs the store as much as a GPU's activity, so few are taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from core.sources.exporters.exporter import Signal
from core.sources.metrics.devices import newest_by_device
from core.sources.metrics.dialect import Dialect, gpu_of
from core.sources.metrics.scopes import read_in_batches
from core.sources.objects.types import Device
from core.sources.store.prometheus import Prometheus


@dataclass(frozen=True)
class MemoryReader:
    prometheus: Prometheus
    dialect: Dialect
    at: float

    def add_sizes(self, devices: Sequence[Device]) -> None:
        """Sets the size of some devices' memory: the total if that is reported, or else used plus free."""
        used = self._read(Signal.MEMORY_USED, devices)
        free = self._read(Signal.MEMORY_FREE, devices)
        sizes = {device: used[device] + free[device] for device in used.keys() & free.keys()}
        sizes |= self._read(Signal.MEMORY_TOTAL, devices)
        for device in devices:
            device.memory_mib = sizes.get(device.id)

    def add_use(self, devices: Sequence[Device]) -> None:
        """Sets how much of some devices' memory is in use."""
        used = self._read(Signal.MEMORY_USED, devices)
        for device in devices:
            device.used_mib = used.get(device.id)

    def _read(self, signal: Signal, devices: Sequence[Device]) -> dict[str, float]:
        read = partial(newest_by_device, dialect=self.dialect, signal=signal, at=self.at)
        return read_in_batches(self.prometheus, self.dialect, [gpu_of(device.id) for device in devices], read)
