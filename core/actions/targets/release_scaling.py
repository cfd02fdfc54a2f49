"""Reads what a Helm release's values say about scaling one service: its count, and any autoscaler that it has."""

import re
from dataclasses import dataclass
from typing import Any

from core.actions.changes import Definition, DefinitionFinder
from core.actions.targets.helm_values import REPLICA_KEYS, known_keys, own_keys
from core.model.cluster.inventory import Workload
from core.model.trees import Keys, flag_at, list_at, mapping_at, text_at, walk

# The keys under which charts keep the settings of their own autoscalers.
AUTOSCALER_SECTIONS = ("autoscaling", "autoscaler", "hpa", "keda", "scaledObject")


@dataclass(frozen=True)
class ReleaseScaling:
    """One service's part of a release's values."""

    service: Workload
    values: Definition
    finder: DefinitionFinder

    def known(self, column: str) -> Keys | None:
        """Returns one of the service's keys from the table of known charts."""
        return known_keys(self.finder, self.values, self.service, column)

    def replicas_key(self) -> Keys | None:
        """Returns the key that holds the service's replicas, if just one may."""
        return self.known("replicas") or _only(own_keys(self.service, self.values, REPLICA_KEYS))

    def minimum_key(self) -> Keys | None:
        """Returns the key that holds the minimum of the chart's own autoscaler, if just one may."""
        return _only(own_keys(self.service, self.values, ("minReplicas",), AUTOSCALER_SECTIONS))

    def writes_no_count(self) -> bool:
        """Whether the release is seen to leave the replicas out of its manifests.

        A null shows that only in a known chart, since another may put a default in its place.
        """
        chart = self.values.chart
        if chart and chart.templates and not chart.wrapped and not any("replicas" in text for text in chart.templates):
            return True
        keys = self.known("replicas")
        return keys is not None and mapping_at(self.values.content, *keys[:-1]).get(str(keys[-1]), "") is None

    def has_its_own_autoscaler_on(self) -> bool:
        """Whether the values switch on an autoscaler of the chart's own for this service."""
        for keys in own_keys(self.service, self.values, ("enabled",), AUTOSCALER_SECTIONS):
            is_a_switch = len(keys) > 1 and keys[-2] in AUTOSCALER_SECTIONS
            if is_a_switch and flag_at(self.values.content, *keys):
                return True
        return False

    def possible_autoscaler(self) -> Keys | None:
        """Returns where the values have a manifest, as a mapping or as text, that may be the service's autoscaler."""
        for keys, content in walk(self.values.content):
            target = _scale_target_in(content)
            is_named = re.search(rf"(?<![\w-]){re.escape(self.service.name)}(?![\w-])", target)
            if is_named or "{{" in target or "${" in target:
                return keys
        return None

    def can_add_to(self, keys: Keys) -> bool:
        """Whether a list in the values can grow. A new list would replace any in values that cannot be read."""
        may_hide_another = self.values.unread_layers and not list_at(self.values.content, *keys)
        return self.values.can_add_to(*keys) and not may_hide_another


def _only(candidates: list[Keys]) -> Keys | None:
    return candidates[0] if len(candidates) == 1 else None


def _scale_target_in(content: Any) -> str:
    """Returns the text that names an autoscaler's target, or "" for anything that is no autoscaler's manifest.

    A manifest in a string is returned whole, since a template need not parse.
    """
    if isinstance(content, str):
        return content if "scaleTargetRef" in content else ""
    return text_at(content, "spec", "scaleTargetRef", "name")
