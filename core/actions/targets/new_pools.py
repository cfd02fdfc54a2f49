"""Writes the Terraform for a new pool, as advice, where a pool's GPUs cannot be shared in place."""

from collections.abc import Sequence

from core.actions.changes import DeclinedError
from core.actions.targets.node_groups import Manager
from core.actions.targets.pools import PoolDecline, label_of, manager_of, runs_gkes_plugin
from core.model.cluster.inventory import Node

GKE_POOL = """\
resource "google_container_node_pool" "shared_gpus" {{
  name    = "{name}-shared"
  cluster = "CLUSTER"
  autoscaling {{
    min_node_count = 0
    max_node_count = {nodes}
  }}
  node_config {{
    machine_type = "{machine}"
    guest_accelerator {{
      type  = "{accelerator}"
      count = {gpus}
{sharing}
    }}
  }}
}}"""
GKE_TIME_SHARING = """\
      gpu_sharing_config {{
        gpu_sharing_strategy       = "TIME_SHARING"
        max_shared_clients_per_gpu = {}
      }}"""
GKE_MIG = '      gpu_partition_size = "1g.{}gb"'
AKS_POOL = """\
resource "azurerm_kubernetes_cluster_node_pool" "shared_gpus" {{
  name                  = "sharedgpu"
  kubernetes_cluster_id = "CLUSTER_ID"
  vm_size               = "{machine}"
  auto_scaling_enabled  = true
  min_count             = 0
  max_count             = {nodes}
  {sharing}
}}"""
AKS_MIG = 'gpu_instance          = "MIG1g"'
MOVE_OVER = (
    "Add a pool like this one with the old pool's labels and taints, move the pods to it, and remove the old pool."
)


def require_slicing_in_place(nodes: list[Node], replicas: int) -> None:
    """Declines, with the block for a new pool, where time-slicing is fixed when a pool is made."""
    if runs_gkes_plugin(nodes):
        raise _needs_a_new_pool("GKE", GKE_POOL, GKE_TIME_SHARING.format(replicas), nodes)
    if manager_of(nodes) is Manager.AKS:
        label = f'node_labels           = {{ "nvidia.com/device-plugin.config" = "time-sliced-{replicas}" }}'
        how = f"Give the device plugin a time-slicing config named `time-sliced-{replicas}`. {MOVE_OVER}"
        raise DeclinedError(PoolDecline.LABEL_MAY_REPLACE).advising(how, snippet=_block(AKS_POOL, label, nodes))


def require_mig_in_place(nodes: list[Node], gigabytes: int) -> None:
    """Declines, with the block for a new pool, where MIG is fixed when a pool is made."""
    if runs_gkes_plugin(nodes):
        raise _needs_a_new_pool("GKE", GKE_POOL, GKE_MIG.format(gigabytes), nodes)
    if manager_of(nodes) is Manager.AKS:
        raise _needs_a_new_pool("AKS", AKS_POOL, AKS_MIG, nodes)


def _needs_a_new_pool(cloud: str, template: str, sharing: str, nodes: Sequence[Node]) -> DeclinedError:
    return DeclinedError(PoolDecline.NEEDS_A_NEW_POOL, cloud=cloud).advising(
        MOVE_OVER, snippet=_block(template, sharing, nodes)
    )


def _block(template: str, sharing: str, nodes: Sequence[Node]) -> str:
    node = nodes[0]
    return template.format(
        name=node.pool,
        nodes=len(nodes),
        machine=label_of(node, "node.kubernetes.io/instance-type") or "MACHINE_TYPE",
        accelerator=label_of(node, "cloud.google.com/gke-accelerator") or "ACCELERATOR",
        gpus=round(node.gpus),
        sharing=sharing,
    )
