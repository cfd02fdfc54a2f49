"""The Helm charts whose keys gpuwaste knows without seeing their templates, in one table. A new chart is a new row."""

from pydantic import ConfigDict

from core.model.base import Frozen


class ChartKeys(Frozen):
    """Where a chart's values have a workload's settings.

    Each is a dotted path, in which `*` stands for the workload's own entry of a mapping or list.
    """

    model_config = ConfigDict(extra="forbid")

    replicas: str | None = None
    """Its replicas. The chart must honour 0, and the key need not be in the values yet."""
    gpus: str | None = None
    """The GPUs of one pod, where the values do not spell the resource."""
    keda_minimum: str | None = None
    """The fewest replicas of the ScaledObject that the chart makes."""
    keda_idles_at_zero: str | None = None
    """The switch that lets that ScaledObject go to zero, in a chart that takes a minimum of 0 for unset."""
    extra_objects: str | None = None
    """The list of further objects that the chart installs as they are written."""


CHARTS = {
    "app-template": ChartKeys(replicas="controllers.*.replicas"),
    "llm-d-modelservice": ChartKeys(replicas="*.replicas"),
    "models": ChartKeys(replicas="catalog.*.minReplicas"),  # KubeAI's
    "ollama": ChartKeys(replicas="replicaCount", gpus="ollama.gpu.number"),
    "supersonic": ChartKeys(keda_idles_at_zero="keda.zeroIdleReplicas"),
    "vllm-stack": ChartKeys(
        replicas="servingEngineSpec.modelSpec.*.replicaCount",
        gpus="servingEngineSpec.modelSpec.*.requestGPU",
        keda_minimum="servingEngineSpec.modelSpec.*.keda.minReplicaCount",
        extra_objects="extraObjects",
    ),
}
