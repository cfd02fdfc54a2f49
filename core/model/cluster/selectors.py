"""Kubernetes label selectors, as pods, disruption budgets and Kueue's queues all use them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from core.model.base import Frozen
from core.model.trees import list_at, mapping_at, text_at


@lru_cache(maxsize=4096)
def metric_label_name(key: str) -> str:
    """Spells a Kubernetes key as kube-state-metrics does, so that example.com/myKey becomes example_com_my_key."""
    snake_case = re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", key).lower()
    return re.sub(r"[^a-z0-9_]", "_", snake_case)


class LabelRequirement(Frozen):
    """One condition on one label. The key is spelt as `metric_label_name` does."""

    key: str
    operator: str = "In"
    values: tuple[str, ...] = ()

    @classmethod
    def from_expression(cls, expression: Any) -> "LabelRequirement":
        """Reads one entry of a selector's matchExpressions."""
        return cls(
            key=metric_label_name(text_at(expression, "key")),
            operator=text_at(expression, "operator"),
            values=tuple(str(value) for value in list_at(expression, "values")),
        )

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value and self.values and _is_integer(value) and _is_integer(self.values[0]):
                difference = int(value) - int(self.values[0])
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


def requiring(labels: Mapping[str, Any]) -> tuple[LabelRequirement, ...]:
    """Returns the requirements of a nodeSelector or of matchLabels: that each label has just that value."""
    return tuple(LabelRequirement(key=metric_label_name(key), values=(str(value),)) for key, value in labels.items())


def selector_matches(selector: Any, labels: Mapping[str, str]) -> bool:
    """Whether a selector with matchLabels and matchExpressions picks an object with these labels.

    An empty selector picks everything, and a missing one nothing.
    """
    if selector is None:
        return False
    requirements = list(requiring(mapping_at(selector, "matchLabels")))
    requirements += map(LabelRequirement.from_expression, list_at(selector, "matchExpressions"))
    spelt = {metric_label_name(key): value for key, value in labels.items()}
    return all(requirement.holds(spelt) for requirement in requirements)


def _is_integer(text: str) -> bool:
    return re.fullmatch(r"[-+]?\d{1,18}", text) is not None
