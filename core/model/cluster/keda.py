"""What a KEDA ScaledObject says, whether it is read from the cluster or from a repository."""

from collections.abc import Iterator
from typing import Any

from core.model.base import Frozen
from core.model.reasons import Reason, Wording
from core.model.trees import list_at, mapping_at, text_at

# These say little of a GPU's load.
RESOURCE_TRIGGERS = frozenset({"cpu", "memory"})
# KEDA's triggers that say nothing of a queue. All others count a queue's or a stream's messages, or may do so.
REQUEST_TRIGGERS = RESOURCE_TRIGGERS | {"prometheus", "cron", "external-push", "datadog", "metrics-api"}
# The fields of a Prometheus trigger that say how to reach the store, as opposed to what to ask it.
CONNECTION_FIELDS = ("serverAddress", "namespace", "customHeaders", "authModes", "unsafeSsl", "awsRegion")


class NotTunable(Wording):
    ON_A_QUEUE = "its {trigger} trigger suggests that its pods take work from a queue, and a busy one may be removed"
    PAUSED = "someone has paused its ScaledObject"


class PrometheusAddress(Frozen):
    """How KEDA reaches Prometheus from inside the cluster."""

    fields: dict[str, str]
    """The address, and any tenant or way of signing in, as a trigger's metadata has them."""
    authentication: dict[str, str] | None = None
    """The trigger's authenticationRef."""
    namespace: str | None = None
    """The namespace of the ScaledObject that it was taken from."""

    def works_in(self, namespace: str) -> bool:
        """Whether a ScaledObject in a namespace may use it. A tenant or a credential is its own namespace's alone."""
        is_open_to_all = not self.authentication and self.fields.keys() <= {"serverAddress", "unsafeSsl"}
        return is_open_to_all or self.namespace == namespace


class Keda(Frozen):
    """The cluster's installation of KEDA."""

    addresses: tuple[PrometheusAddress, ...] = ()
    """The one in the settings, or else those that its ScaledObjects use."""
    has_selector: bool = False
    """Whether every query has labels that pick this cluster out of a shared store."""


def trigger_types(scaled_object: Any) -> set[str]:
    return {text_at(trigger, "type") for trigger in list_at(scaled_object, "spec", "triggers")}


def why_not_to_tune(scaled_object: Any) -> Reason | None:
    """Says why a ScaledObject must stay as it is, if it must."""
    if queue := min(trigger_types(scaled_object) - REQUEST_TRIGGERS, default=None):
        return Reason(NotTunable.ON_A_QUEUE, trigger=queue)
    annotations = mapping_at(scaled_object, "metadata", "annotations")
    pauses = [value for key, value in annotations.items() if key.startswith("autoscaling.keda.sh/paused")]
    return Reason(NotTunable.PAUSED) if any(str(value).lower() != "false" for value in pauses) else None


def prometheus_addresses(scaled_object: Any, namespace: str | None) -> Iterator[PrometheusAddress]:
    """Yields the address in each of a ScaledObject's Prometheus triggers, unless it is a variable or a template."""
    for trigger in list_at(scaled_object, "spec", "triggers"):
        metadata = mapping_at(trigger, "metadata")
        fields = {name: str(metadata[name]) for name in CONNECTION_FIELDS if name in metadata}
        is_literal = not any("$" in value or "{{" in value for value in fields.values())
        if text_at(trigger, "type") == "prometheus" and "serverAddress" in fields and is_literal:
            reference = {key: str(value) for key, value in mapping_at(trigger, "authenticationRef").items()}
            yield PrometheusAddress(fields=fields, authentication=reference or None, namespace=namespace)
