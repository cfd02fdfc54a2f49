"""Finds where NVIDIA's software is configured: the GPU operator's ClusterPolicy or chart, or the
device plugin's chart.
"""

from typing import NamedTuple

from core.actions.changes import Definition, DefinitionFinder, Search
from core.model.trees import mapping_at, text_at

OPERATOR_CHART = "gpu-operator"
# The key in the `sources` setting for the ConfigMap with the device plugin's configurations.
OPERATOR_CONFIG = "gpu-operator-config"
PLUGIN_CHART = "nvidia-device-plugin"
# Top-level keys of the operator's values that other charts do not have. The plugin's chart has "gfd" too.
OPERATOR_KEYS = ("devicePlugin", "dcgmExporter", "migManager", "toolkit", "mig")


class GpuOperator(NamedTuple):
    settings: Definition
    """The chart's values or the ClusterPolicy's spec, which have the same keys."""
    is_plugin_alone: bool
    """Whether there is no operator, and these are the values of the device plugin's own chart."""


def find_operator(finder: DefinitionFinder) -> GpuOperator:
    """Returns the settings that this cluster's GPU operator runs with, or else those of its device plugin."""
    operators = []
    for policy in finder.objects("ClusterPolicy"):
        if text_at(policy.content, "apiVersion").startswith("nvidia.com/"):  # Kyverno has a ClusterPolicy too
            operators.append(policy.at("spec"))

    plugins = []
    for values in finder.values(*OPERATOR_KEYS, "gfd", OPERATOR_CHART, "driver"):
        if part := _part_for_chart(values, OPERATOR_CHART, OPERATOR_KEYS):
            operators.append(part)
        if part := _part_for_chart(values, PLUGIN_CHART, ()):
            plugins.append(part)

    settings = finder.only(operators or plugins, Search("configuration of the GPU operator", OPERATOR_CHART))
    return GpuOperator(settings, is_plugin_alone=not operators)


def _part_for_chart(values: Definition, chart: str, telling_keys: tuple[str, ...]) -> Definition | None:
    """Returns the part of some values that a chart gets, or None if they are not for it.

    A file that no release names is judged by its path, or by having any of `telling_keys`.
    """
    content = mapping_at(values.content)
    chart_names = values.chart.names if values.chart else ()
    if chart in chart_names[1:] or isinstance(content.get(chart), dict):
        return values.at(chart)
    if chart_names:
        return values if chart_names[0].endswith(chart) else None
    looks_so = chart in values.path or any(key in content for key in telling_keys)
    return values if looks_so and not values.name else None
