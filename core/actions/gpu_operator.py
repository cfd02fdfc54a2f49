"""NVIDIA's software as a repository has it: the operator's ClusterPolicy or chart, or the device plugin's own chart."""

from typing import NamedTuple

from core.actions.changes import Definition, Sources, Wanted
from core.model.trees import mapping_at, text_at

OPERATOR, PLUGIN = "gpu-operator", "nvidia-device-plugin"
# Top-level keys of the operator's values that other charts do not have.
OPERATOR_KEYS = ("devicePlugin", "dcgmExporter", "migManager", "toolkit", "mig", "gfd")


class Operator(NamedTuple):
    settings: Definition
    """The operator's Helm values and a ClusterPolicy's spec have the same keys."""
    is_plugin_alone: bool


def find_operator(sources: Sources) -> Operator:
    policies = [one.at("spec") for one in sources.objects("ClusterPolicy") if _is_nvidias(one)]
    values = sources.values(*OPERATOR_KEYS, OPERATOR, "driver")
    operators = [*policies, *(inner for one in values if (inner := _inside(one, OPERATOR, OPERATOR_KEYS)))]
    plugins = [] if operators else [inner for one in values if (inner := _inside(one, PLUGIN, ()))]
    return Operator(
        sources.only(operators or plugins, Wanted("configuration of the GPU operator", OPERATOR)), not operators
    )


def _inside(values: Definition, chart: str, keys: tuple[str, ...]) -> Definition | None:
    content, names = mapping_at(values.content), values.chart.names if values.chart else ()
    if chart in names[1:] or isinstance(content.get(chart), dict):
        return values.at(chart)
    is_loose = not names and not values.name
    looks_so = is_loose and (chart in values.path or len(content.keys() & set(keys)) > ("gfd" in content))
    return values if (names and names[0].endswith(chart)) or looks_so else None


def _is_nvidias(policy: Definition) -> bool:
    """Kyverno has a ClusterPolicy too."""
    return text_at(policy.content, "apiVersion").startswith("nvidia.com/")
