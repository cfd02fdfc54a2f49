"""Describe a simulated GPU cluster, and load it into a real Prometheus and a real API server.

Times are in hours before the moment of loading, and memory is in MiB.
"""

from sandbox.cluster.activity import Activity, between, busy, every, faulty, leaking, quiet, spinning, until
from sandbox.cluster.description import Exporter, Namespace, Node, Pod, StateMetrics, notebook
from sandbox.cluster.loading import Cluster

__all__ = [
    "Activity",
    "Cluster",
    "Exporter",
    "Namespace",
    "Node",
    "Pod",
    "StateMetrics",
    "between",
    "busy",
    "every",
    "faulty",
    "leaking",
    "notebook",
    "quiet",
    "spinning",
    "until",
]
