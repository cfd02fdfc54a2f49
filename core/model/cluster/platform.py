"""What the cluster says about its own deployers and node groups. It shows which files in Git are this cluster's."""

from typing import Any

from core.model.base import Frozen


class Platform(Frozen):
    deployers: tuple[dict[str, Any], ...] = ()
    """Its Argo CD Applications, and Flux's Kustomizations and GitRepositories, each with its name and spec."""
    group_minimums: dict[str, int] = {}
    """The fewest nodes that Cluster Autoscaler keeps in each group, by the cloud's name for the group."""
    machine_sets: dict[str, str] = {}
    """The OpenShift MachineSet of each node that has one."""
