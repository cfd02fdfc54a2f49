"""Reads the cluster's deployers and node groups. Only edits need them, so what may not be read is left out."""

import re
from collections.abc import Iterator, Mapping

from core.model.cluster.platform import Platform
from core.model.trees import mapping_at, text_at
from core.sources.objects.api_server import ForbiddenError, ObjectLister
from core.sources.objects.manifests import identity
from core.sources.objects.origins import Lister
from core.sources.objects.types import Json, RawNode

DEPLOYER_KINDS = {"applications": "Application", "kustomizations": "Kustomization", "gitrepositories": "GitRepository"}
AUTOSCALER_STATUS = "cluster-autoscaler-status"
# A group's name and then its minimum, both in the YAML of Cluster Autoscaler 1.30 and in the prose before it.
GROUP_MINIMUM = re.compile(r"^[ -]*name: +(\S+)$.*?\bminSize[:=] ?(\d+)", re.IGNORECASE | re.MULTILINE | re.DOTALL)
OPENSHIFT_LABEL = "node.openshift.io/os_id"
MACHINE_ANNOTATION = "machine.openshift.io/machine"


def read_platform(api: ObjectLister, list_all: Lister, nodes: Mapping[str, RawNode]) -> Platform:
    is_openshift = any(node.labels.get(OPENSHIFT_LABEL) for node in nodes.values())
    return Platform(
        deployers=tuple(_deployers(list_all)),
        group_minimums=_group_minimums(api),
        machine_sets=_machine_sets(api) if is_openshift else {},
    )


def parse_group_minimums(status: str) -> dict[str, int]:
    """Returns each node group's minimum from the text of Cluster Autoscaler's status."""
    return {name.strip("\"'"): int(minimum) for name, minimum in GROUP_MINIMUM.findall(status)}


def _deployers(list_all: Lister) -> Iterator[Json]:
    for resource, kind in DEPLOYER_KINDS.items():
        for item in list_all(resource):
            namespace, name = identity(item)
            yield {"kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": mapping_at(item, "spec")}


def _group_minimums(api: ObjectLister) -> dict[str, int]:
    """Reads the status by its name alone, so that a role need not allow any other ConfigMap."""
    minimums: dict[str, int] = {}
    try:
        for item in api.list("/api/v1/configmaps", fields=f"metadata.name={AUTOSCALER_STATUS}"):
            # A tenant can make a ConfigMap of any name in its own namespace.
            if identity(item)[0] in ("kube-system", "openshift-machine-api", "cluster-autoscaler"):
                minimums |= parse_group_minimums(text_at(item, "data", "status"))
    except ForbiddenError:
        return {}
    return minimums


def _machine_sets(api: ObjectLister) -> dict[str, str]:
    """Returns each node's MachineSet. A Machine is named after its set, with a random ending."""
    machine_sets = {}
    for node in api.list("/api/v1/nodes", metadata_only=True):
        machine = text_at(node, "metadata", "annotations", MACHINE_ANNOTATION).rpartition("/")[2]
        if machine:
            machine_sets[node["metadata"]["name"]] = machine.rpartition("-")[0]
    return machine_sets
