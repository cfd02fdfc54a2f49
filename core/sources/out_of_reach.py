"""Finds the accelerators that gpuwaste can see to be there, but cannot judge.

What is not understood is no permission. Each is listed with its reason, and its node is never called empty.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from core.model.cluster.inventory import Pod
from core.model.reasons import Reason, Wording
from core.sources.allocators import ALLOCATORS, is_gpu
from core.sources.allocators.node_labels import COUNT_LABELS, is_for_virtual_machines, shows_gpus
from core.sources.attribution import count_gpus_used_unasked
from core.sources.hardware import Hardware
from core.sources.objects.types import RawNode

# Kubernetes' own resources, and those of networks and other devices that never stand for an accelerator.
ORDINARY = re.compile(
    r"cpu|memory|pods|(ephemeral_)?storage|hugepages_.*|attachable_volumes_.*|kubernetes_io_.*|devices_kubevirt_io_.*"
    r"|.*_(efa|eni|fuse|sgx)(_.*)?"
    r"|.*(rdma|roce(?!ss)|sriov|mlnx|infiniband|hostdev|network|ipv4|smarter_devices|workload_openshift).*",
    re.IGNORECASE,
)
ACCELERATOR = re.compile(
    r".*(gpu|tpu|npu|xpu|dcu|mlu|cuda|accel|neuron|gaudi|habana|ascend|fpga|nvidia|amd_com|tenstorrent"
    r"|furiosa|rebellions|graphcore|cambricon|enflame|iluvatar|kunlun|qaic|spyre).*",
    re.IGNORECASE,
)


class Unreached(Wording):
    VIRTUAL_MACHINES = "its GPUs are passed through to virtual machines, where no exporter of the node sees them"
    UNKNOWN_RESOURCE = "it hands out {resources:listing}, which gpuwaste does not know"
    UNKNOWN_IN_USE = "a pod on it holds {resources:listing}, which gpuwaste does not know and which may be its GPUs"
    WITHDRAWN = "its device plugin has withdrawn {gpus:count GPU}, as after a hardware error, so no pod can have that"
    NOT_ADVERTISED = "it is a GPU machine, but no device plugin advertises its GPUs"
    USED_UNASKED = "work or memory shows on {gpus:count GPU} that no pod has requested"
    MAY_BE_USED_UNASKED = "{pod} can use its GPUs without requesting any, and nothing shows that it does not"
    SPLIT_UNKNOWN = "it advertises parts of GPUs, and no label or annotation says of how many GPUs"
    NO_SHARERS = "a reservation pod holds {gpus:count GPU}, of which no running pod has asked for a part"
    HIDDEN_SHARERS = (
        "a reservation pod holds {gpus:count GPU}, and kube-state-metrics shows no pod whose annotations ask for a "
        "part, which it may not export"
    )


class ResourceNote(Wording):
    UNKNOWN = "Some nodes have {resources:listing}, which gpuwaste does not know. No accelerator there is counted."


class Obstruction(NamedTuple):
    """What keeps some of a node's accelerators from being judged."""

    why: Reason
    gpus: float | None
    """How many GPUs it is about, if that is known."""
    covers_the_node: bool = True
    """Whether it may be about any of the node's GPUs, so that none of them can be called free."""


def obstruction_on(hardware: Hardware, holders: Sequence[Pod], free_gpus: float) -> Obstruction | None:
    """Returns what is out of reach on one node, which need not be known to have GPUs."""
    raw = hardware.raw
    known_gpus = hardware.gpus or raw.labels.number(*COUNT_LABELS)
    has_gpus = bool(known_gpus or raw.installed) or shows_gpus(raw.labels)
    if is_for_virtual_machines(raw.labels):
        return Obstruction(Reason(Unreached.VIRTUAL_MACHINES), known_gpus)

    unknown = list(_unknown_resources(raw))
    in_use = [name for name in unknown if _may_be_in_use(name, raw)]
    if in_use and has_gpus:
        return Obstruction(Reason(Unreached.UNKNOWN_IN_USE, resources=_spelt(in_use, raw)), known_gpus)
    accelerators = [name for name in unknown if ACCELERATOR.fullmatch(name)]
    if accelerators and not (hardware.advertised or hardware.devices):
        return Obstruction(Reason(Unreached.UNKNOWN_RESOURCE, resources=_spelt(accelerators, raw)), known_gpus)

    withdrawn = sum((units - raw.offered.get(name, 0)) * hardware.share(name) for name, units in raw.installed.items())
    if withdrawn > 0 and not _was_replaced(hardware):
        return Obstruction(Reason(Unreached.WITHDRAWN, gpus=withdrawn), withdrawn, covers_the_node=not raw.offered)
    if unasked := count_gpus_used_unasked(hardware, holders):
        return Obstruction(Reason(Unreached.USED_UNASKED, gpus=unasked), unasked, covers_the_node=False)
    if free_gpus and hardware.split_is_guessed:
        return Obstruction(Reason(Unreached.SPLIT_UNKNOWN), None)
    if free_gpus and raw.suspects and not (hardware.advertised and hardware.all_devices_report):
        pod = f"{raw.suspects[0].namespace}/{raw.suspects[0].pod}"
        return Obstruction(Reason(Unreached.MAY_BE_USED_UNASKED, pod=pod), free_gpus)
    if has_gpus and not (hardware.advertised or holders or free_gpus):
        return Obstruction(Reason(Unreached.NOT_ADVERTISED), known_gpus)
    return None


def unknown_resources_note(nodes: Iterable[RawNode]) -> Reason | None:
    """Returns a note on the resources that do not look like accelerators, and yet are none that is known."""
    names = set()
    for raw in nodes:
        names.update(_spelt([name for name in _unknown_resources(raw) if not ACCELERATOR.fullmatch(name)], raw))
    return Reason(ResourceNote.UNKNOWN, resources=sorted(names)) if names else None


def _may_be_in_use(resource: str, raw: RawNode) -> bool:
    """Whether a pod holds an unknown resource. Agents on every node hold odd ones, which are no accelerators."""
    by_agents = 0 if ACCELERATOR.fullmatch(resource) else raw.requested_by_daemons.get(resource, 0)
    return raw.requested.get(resource, 0) > by_agents


def _was_replaced(hardware: Hardware) -> bool:
    """Whether a node's capacity is only left over: its GPUs have since been offered under another resource's name."""
    raw = hardware.raw
    return bool(raw.offered) and all(raw.offered.get(name, units) == units for name, units in raw.installed.items())


def _unknown_resources(raw: RawNode) -> Iterator[str]:
    companions = {resource for allocator in ALLOCATORS for resource in allocator.companion_resources}
    for name in sorted(raw.allocatable.keys() | raw.requested.keys()):
        is_there = raw.allocatable.get(name) or raw.requested.get(name)
        if is_there and not (is_gpu(name) or name in companions or ORDINARY.fullmatch(name)):
            yield name


def _spelt(resources: Iterable[str], raw: RawNode) -> list[str]:
    return [raw.spellings.get(name, name) for name in resources]
