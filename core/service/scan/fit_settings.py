"""The settings of `fit`. They stand here because only the sources know which resources are GPUs."""

from typing import Annotated

from pydantic import AfterValidator

from core.fleet.settings import PodShape
from core.model.cluster.selectors import metric_label_name
from core.sources.allocators import USUAL_GPU_RESOURCE, is_gpu, manifest_name


def _gpu_resource(name: str) -> str:
    spelt = metric_label_name(name)
    if not is_gpu(spelt) or manifest_name(spelt) != name:
        raise ValueError(f"give a GPU resource as a pod asks for it, such as {USUAL_GPU_RESOURCE}")
    return name


class FitSettings(PodShape):
    resource: Annotated[str, AfterValidator(_gpu_resource)] = USUAL_GPU_RESOURCE
    """The name under which it asks for GPUs."""
