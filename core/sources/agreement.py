"""Refuses a reading in which the Kubernetes API and the metrics contradict each other.

Behind a proxy that filters lists, the API answers as if the cluster were empty, which would pass for "no waste".
"""

from collections.abc import Sequence

from core.model.cluster.scheduling import PODS
from core.model.errors import UnavailableError
from core.model.words import count, listing
from core.sources.exporters import may_be_an_exporter
from core.sources.metrics.gpu_requests import REQUESTS, finished, of_gpus
from core.sources.objects.types import ClusterObjects, Device
from core.sources.store.prometheus import Prometheus

# The metrics name a pod for some minutes after it has gone, so a cluster's last few may well be missing.
MOST_PODS_JUST_ENDED = 4


def require_agreement(objects: ClusterObjects, devices: Sequence[Device], prometheus: Prometheus, at: float) -> None:
    """Raises if the metrics name pods that hold GPUs, and the API lists no such pod."""
    if not objects.from_api or objects.pods:
        return
    named = _holders(devices)
    if not named:
        requests = prometheus.select(REQUESTS, of_gpus(), 'node!=""')
        query = f"group by (namespace,pod) ({requests}) unless on (namespace,pod) {finished(prometheus)}"
        named = {(labels["namespace"], labels["pod"]) for labels, _ in prometheus.instant(query, at)}

    lists_other_pods = any(node.requested.get(PODS) for node in objects.nodes.values())
    if len(named) > (MOST_PODS_JUST_ENDED if lists_other_pods else 0):
        pods = listing(sorted("/".join(name) for name in named), 3)
        raise UnavailableError(
            f"The Kubernetes API lists no pod with a GPU, but Prometheus names {count(len(named), 'pod')} ({pods}), so "
            "nothing was judged. Check that no proxy filters the API's lists, and that --prometheus and --kubeconfig "
            "lead to the same cluster. If they have only just ended, scan again in 5 minutes."
        )


def unlisted_namespaces(objects: ClusterObjects, devices: Sequence[Device]) -> frozenset[str]:
    """Returns the namespaces in which the metrics name a pod with a GPU, and the API lists none.

    That is no error, since any namespace's last pod may have just ended.
    """
    if not objects.from_api:
        return frozenset()
    listed = {pod.namespace for pod in objects.pods}
    return frozenset(namespace for namespace, _ in _holders(devices) if namespace not in listed)


def _holders(devices: Sequence[Device]) -> set[tuple[str, str]]:
    """Returns the namespace and name of each pod that the metrics say holds a GPU."""
    return {holder for device in devices for holder in device.holders if not may_be_an_exporter(holder[1])}
