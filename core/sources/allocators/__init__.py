"""The ways in which a pod can hold a GPU, one module each.

A module says only how many GPUs a node has, and how much of one a pod's request is. It is found by its `ALLOCATOR`,
and need not be listed anywhere. Resources are spelt as kube-state-metrics spells them, unless a name says otherwise.
"""

from collections.abc import Mapping
from functools import lru_cache

from core.model.discovery import found_in
from core.sources.allocators.allocator import Allocator
from core.sources.allocators.device_plugin import WHOLE_GPU
from core.sources.objects.types import RawPod, Tags

ALLOCATORS: list[Allocator] = found_in(__name__, "ALLOCATOR")
# What a pod asks for when nobody says which kind of GPU.
USUAL_GPU_RESOURCE = WHOLE_GPU


@lru_cache
def allocator_of(resource: str) -> Allocator | None:
    """Returns the allocator that hands out a resource, or None if that is no GPU."""
    for allocator in ALLOCATORS:
        if allocator.hands_out(resource):
            return allocator
    return None


def is_gpu(resource: str) -> bool:
    return allocator_of(resource) is not None


def asks_by_annotation(annotations: Tags) -> bool:
    """Whether a pod's annotations ask for a part of a GPU, which some schedulers give without any request."""
    return any(annotations.get(*allocator.asked_by) for allocator in ALLOCATORS)


def stands_in(pod: RawPod) -> bool:
    """Whether a pod only holds a GPU on behalf of others, and so is no workload."""
    return any(allocator.stands_in(pod) for allocator in ALLOCATORS)


def allocators_annotations() -> list[str]:
    """Returns the keys of all annotations on pods and nodes that any allocator goes by."""
    return [key for allocator in ALLOCATORS for key in (*allocator.asked_by, *allocator.annotations)]


def gpu_resource_patterns() -> list[str]:
    """Returns the same test as patterns for PromQL."""
    return [allocator.resources for allocator in ALLOCATORS if allocator.resources]


def gpus_among(amounts: Mapping[str, float]) -> dict[str, float]:
    """Returns those of some amounts that are of GPUs, and are not zero."""
    return {resource: amount for resource, amount in amounts.items() if amount and is_gpu(resource)}


def manifest_name(resource: str) -> str:
    """Returns a GPU resource's name as a manifest has it. Any other resource's name is left as it is."""
    allocator = allocator_of(resource)
    return allocator.manifest_name(resource) if allocator else resource


def with_manifest_names(amounts: Mapping[str, float]) -> dict[str, float]:
    return {manifest_name(resource): amount for resource, amount in amounts.items()}


def limits_gpus(quota_key: str) -> bool:
    """Whether an entry of a ResourceQuota limits GPUs."""
    return any(quota_key.startswith(allocator.quota_prefixes) for allocator in ALLOCATORS)
