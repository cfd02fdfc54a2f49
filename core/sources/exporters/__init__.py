"""The programs that put GPU and model-server metrics into the store, one module each.

A module says only what its metrics and labels are called and which units they have. It is found by its `GPU_EXPORTER`,
`POD_MONITORS` or `MODEL_SERVER`, and need not be listed anywhere.
"""

import re

from core.model.discovery import found_in
from core.sources.exporters.exporter import GpuExporter, ModelServer, PodMonitor

GPU_EXPORTERS: list[GpuExporter] = found_in(__name__, "GPU_EXPORTER")
POD_MONITORS: list[PodMonitor] = [monitor for monitors in found_in(__name__, "POD_MONITORS") for monitor in monitors]
MODEL_SERVERS: list[ModelServer] = found_in(__name__, "MODEL_SERVER")


def may_be_an_exporter(pod_name: str) -> bool:
    """Whether a pod is named like a GPU exporter. Its name in a series is then not that of the GPU's holder."""
    return any(re.fullmatch(exporter.pod_names, pod_name) for exporter in GPU_EXPORTERS)


def exporter_pod_patterns() -> list[str]:
    """Returns the same test as patterns for PromQL."""
    return [exporter.pod_names for exporter in GPU_EXPORTERS]
