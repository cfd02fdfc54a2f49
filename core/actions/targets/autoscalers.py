"""Works out the fields that give a service a replayed policy. A service never gets a second autoscaler."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from core.actions.changes import (
    AddFile,
    AddItem,
    Caution,
    Change,
    DeclinedError,
    Definition,
    DefinitionFinder,
    HandOver,
    ReplaceObject,
    Search,
    SetField,
    number_at,
)
from core.actions.targets import keda
from core.actions.targets.release_scaling import ReleaseScaling
from core.model.base import replace
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.keda import RESOURCE_TRIGGERS, PrometheusAddress, why_not_to_tune
from core.model.cluster.kinds import Scaler
from core.model.reasons import Wording
from core.model.trees import Keys, dig, flag_at, list_at, mapping_at, text_at
from core.model.waste.replay import Policy, Replay, Route

SCALED_OBJECT = "ScaledObject"
HPA = "HorizontalPodAutoscaler"
PREDICTOR = ("spec", "predictor")
APPLY_BESIDE = (
    "Apply this ScaledObject beside the release. Leave the chart's own autoscaling off, since switching it on can drop "
    "the service to one replica."
)
NAME_THE_LIST = "If the chart installs a list of extra objects, name that in the `charts` setting."


class AutoscalerDecline(Wording):
    ALREADY_AS_LOW = "{path} already lets it have {minimum:count replica}"
    KEY_UNKNOWN = "the values in {path} do not show which key holds its {what}"
    NO_PLACE = "{path} has no place for a ScaledObject, and a chart's own switch for one can drop it to one replica"
    NOT_ITS_OWN_LIST = "a ScaledObject in {key} could reach other releases, or replace objects from other values"
    SCALE_METRIC = "KServe takes no KEDA triggers beside the scaleMetric in {path}"
    MAY_GET_ONE = "{path} may give it an autoscaler that the cluster does not show yet, and two would fight"
    SIGN_IN = "KServe cannot pass on all that KEDA needs to reach Prometheus"


class AutoscalerCaution(Wording):
    SELECTOR = "The queries have the selector setting's labels. If KEDA's Prometheus lacks those, nothing scales down."
    TRIGGERS_STAY = "Its own triggers stay, and whichever trigger asks for the most replicas wins."
    TAKES_OVER = "The ScaledObject takes over the HorizontalPodAutoscaler that it replaces."
    IN_EXTRA_OBJECTS = (
        "The ScaledObject is in {key}, which an older version of the chart may ignore. Leave the chart's own "
        "autoscaling off: switching it on can drop the service to one replica."
    )
    AVERAGES = "KubeAI averages requests over ten minutes, so it follows a burst later than the replay did."


@dataclass(frozen=True)
class AutoscalerEditor:
    service: Workload
    replay: Replay
    finder: DefinitionFinder
    inventory: Inventory

    def changes(self) -> Iterator[Change]:
        route = self.replay.route
        if route in (Route.FIXED, Route.MINIMUM):
            yield from self._lower_the_least()
        elif route is Route.OWN:
            yield from self._for_kubeai()
        else:
            yield from self._for_kserve() if route is Route.KSERVE else self._for_keda()
            if self.inventory.keda and self.inventory.keda.has_selector:
                yield Caution(AutoscalerCaution.SELECTOR)

    @property
    def _policy(self) -> Policy:
        return self.replay.chosen.policy

    @cached_property
    def _source(self) -> Definition:
        return self.finder.workload(self.service)

    @cached_property
    def _release(self) -> ReleaseScaling:
        return ReleaseScaling(self.service, self._source, self.finder)

    @cached_property
    def _address(self) -> PrometheusAddress:
        return keda.address_for(self.service, self._source, self.finder, self.inventory)

    def _lower_the_least(self) -> Iterator[Change]:
        """Lowers the minimum of the service's autoscaler, or with none, its replicas."""
        kind = self.service.kind_traits
        is_a_minimum = self.service.scaling.autoscaler is not None
        if hpa := None if kind.stop_annotation else self._autoscaler_in_git(HPA):
            yield _lowered(hpa, ("spec", "minReplicas"), self._policy.minimum)
            yield self._hand_over()
        elif self._source.chart is None:
            yield _lowered(self._source, kind.replicas, self._policy.minimum)
        else:
            keys = self._minimum_in_values() if is_a_minimum else self._replicas_in_values()
            yield _lowered(self._source, keys, self._policy.minimum)
            if is_a_minimum and kind.scaler is Scaler.KEDA:
                yield self._hand_over()

    def _for_keda(self) -> Iterator[Change]:
        if scaler := self._autoscaler_in_git(SCALED_OBJECT):
            yield from self._tuned_object(scaler)
        elif hpa := self._autoscaler_in_git(HPA):
            yield from self._in_place_of(hpa)
        elif self._source.chart is not None:
            yield from self._in_helm_values()
        else:
            yield self._new_file(beside=self._source)
        yield self._hand_over()

    def _hand_over(self) -> HandOver:
        """Leaves the replicas to the autoscaler. A low count in Git is raised, since the merge may apply it."""
        source = self._source
        today = self.replay.replicas_today
        if source.chart is None:
            return HandOver(source, self.service, today, self.service.kind_traits.replicas)
        if self._release.writes_no_count():
            return HandOver(source, self.service)
        return HandOver(source, self.service, today, self._release.replicas_key())

    def _autoscaler_in_git(self, kind: str) -> Definition | None:
        """Returns the service's autoscaler of one kind, if it has a manifest. Declines if a live one's is not found."""
        candidates = [one for one in self.finder.objects(kind) if keda.scales(one, self.service)]
        live = self.service.scaling.autoscaler
        is_live = live is not None and live.is_keda == (kind == SCALED_OBJECT)
        if is_live and (candidates or self._source.chart is None):
            origin = replace(self.service.origin, is_from_helm=False)
            search = Search(f"{kind} for {self.service.label}", self.service.label, self.service.namespace, origin)
            return self.finder.only(candidates, search)
        # One that is in Git and not yet in the cluster would become a second.
        for one in self.finder.built_with(self._source, kind, surely=True) if candidates else ():
            if one in candidates:
                return one
        if elsewhere := [one for one in candidates if one.namespace == self.service.namespace]:
            raise DeclinedError(AutoscalerDecline.MAY_GET_ONE, path=elsewhere[0].path)
        return None

    def _scaled_object(self) -> dict[str, Any]:
        api_version = text_at(self._source.content, "apiVersion") if self._source.chart is None else None
        return keda.scaled_object(self.service, keda.scaling_fields(self.replay, self._address), api_version)

    def _new_file(self, beside: Definition) -> AddFile:
        comment = f"Scales {self.service.name} with its load. The largest of the triggers' counts wins."
        return AddFile(beside, f"{self.service.name}-autoscaler.yaml", comment, [self._scaled_object()])

    def _in_place_of(self, hpa: Definition) -> Iterator[Change]:
        """Turns an autoscaler that goes by CPU into a ScaledObject. One that follows load only gets a lower minimum."""
        types = {text_at(metric, "type") for metric in list_at(hpa.content, "spec", "metrics")}
        if types - {"Resource", "ContainerResource"}:
            yield _lowered(hpa, ("spec", "minReplicas"), self._policy.minimum)
            return
        fields = keda.scaling_fields(self.replay, self._address)
        fields["maxReplicaCount"] = max(self._policy.maximum, number_at(hpa, ("spec", "maxReplicas"), 1))
        config = fields["advanced"]["horizontalPodAutoscalerConfig"]
        config["name"] = hpa.name
        config["behavior"] = _with_its_own_limits(config["behavior"], mapping_at(hpa.content, "spec", "behavior"))
        content = keda.scaled_object(self.service, fields, text_at(hpa.content, "spec", "scaleTargetRef", "apiVersion"))
        yield ReplaceObject(hpa, content["apiVersion"], content["kind"], content["spec"])
        yield SetField(hpa, ("metadata", "annotations", "scaledobject.keda.sh/transfer-hpa-ownership"), "true")
        yield Caution(AutoscalerCaution.TAKES_OVER)

    def _tuned_object(self, scaler: Definition) -> Iterator[Change]:
        if reason := why_not_to_tune(scaler.content):
            raise DeclinedError(reason.kind, **reason.facts)
        return self._tuned(scaler, ("spec",))

    def _tuned(self, where: Definition, keys: Keys) -> Iterator[Change]:
        """Sets the policy in KEDA's fields, which lie at some keys. Their maximum is never lowered."""
        present = mapping_at(where.content, *keys)
        yield SetField(where, (*keys, "minReplicaCount"), self._policy.minimum)
        if number_at(where, (*keys, "maxReplicaCount"), self._policy.maximum) < self._policy.maximum:
            yield SetField(where, (*keys, "maxReplicaCount"), self._policy.maximum)
        window = (*keys, "advanced", "horizontalPodAutoscalerConfig", "behavior", "scaleDown")
        window = (*window, "stabilizationWindowSeconds")
        if number_at(where, window, 0) < self._policy.window_minutes * 60:
            yield SetField(where, window, self._policy.window_minutes * 60)

        triggers = list_at(present, "triggers")
        types = {text_at(trigger, "type") for trigger in triggers}
        is_only_on_cpu = types <= RESOURCE_TRIGGERS
        # Older versions of KEDA take no fallback beside a trigger on CPU.
        can_fall_back = is_only_on_cpu or not types & RESOURCE_TRIGGERS
        today = self.replay.replicas_today
        if can_fall_back and "fallback" not in present:
            yield SetField(where, (*keys, "fallback"), keda.fallback(self.replay))
        elif "fallback" in present and number_at(where, (*keys, "fallback", "replicas"), 0) < today:
            # The old minimum made up for a low fallback, and the new one will not.
            yield SetField(where, (*keys, "fallback", "replicas"), today)
        ours = keda.triggers(self.replay, self._address, has_fallback=can_fall_back)
        if is_only_on_cpu:
            yield SetField(where, (*keys, "triggers"), ours)
            return
        there = {_question_of(trigger) for trigger in triggers}
        for trigger in ours:
            if _question_of(trigger) not in there:
                yield AddItem(where, (*keys, "triggers"), trigger)
        yield Caution(AutoscalerCaution.TRIGGERS_STAY)

    def _in_helm_values(self) -> Iterator[Change]:
        """Tunes the ScaledObject that a release has, or else gives it one."""
        values = self._source
        minimum = self._release.known("keda_minimum")
        if scaler := self._listed_in_values(SCALED_OBJECT):
            yield from self._tuned_object(scaler)
        elif minimum and flag_at(values.content, *minimum[:-1], "enabled"):
            yield from self._tuned(values, minimum[:-1])
        elif (
            self.service.scaling.autoscaler or self._listed_in_values(HPA) or self._release.has_its_own_autoscaler_on()
        ):
            raise DeclinedError(AutoscalerDecline.KEY_UNKNOWN, path=values.path, what="autoscaler's triggers")
        elif keys := self._release.possible_autoscaler():
            raise DeclinedError(AutoscalerDecline.MAY_GET_ONE, path=values.place_of(*keys))
        else:
            yield from self._new_for_release()

    def _new_for_release(self) -> Iterator[Change]:
        """Adds a ScaledObject to a release's extra objects, or else beside its HelmRelease.

        A chart's own switch is never used. It commonly takes `replicas` out of the manifest, and Helm then resets the
        live workload to one replica.
        """
        values = self._source
        keys = self._release.known("extra_objects")
        releases = [one for one in self.finder.objects("HelmRelease") if one.path == values.path]
        if keys and self._release.can_add_to(keys):
            yield AddItem(values, keys, self._scaled_object())
            yield Caution(AutoscalerCaution.IN_EXTRA_OBJECTS, key=keys[-1])
        elif len(releases) == 1:
            yield self._new_file(beside=releases[0])
        elif keys:
            error = DeclinedError(AutoscalerDecline.NOT_ITS_OWN_LIST, key=keys[-1])
            raise error.advising(APPLY_BESIDE, objects=[self._scaled_object()])
        else:
            error = DeclinedError(AutoscalerDecline.NO_PLACE, path=values.path)
            raise error.advising(f"{APPLY_BESIDE} {NAME_THE_LIST}", objects=[self._scaled_object()])

    def _listed_in_values(self, kind: str) -> Definition | None:
        return keda.listed_autoscaler(self.finder, self._source, self.service, kind)

    def _for_kserve(self) -> Iterator[Change]:
        source = self._require_manifest()
        address = self._address
        if dig(source.content, *PREDICTOR, "scaleMetric"):
            raise DeclinedError(AutoscalerDecline.SCALE_METRIC, path=source.place_of(*PREDICTOR, "scaleMetric"))
        if address.authentication or address.fields.keys() - {"serverAddress", "namespace"}:
            raise DeclinedError(AutoscalerDecline.SIGN_IN)

        metrics = []
        for query, threshold in keda.queries_and_thresholds(self.replay, has_fallback=False):
            metric = {"backend": "prometheus", **address.fields, "query": query}
            metrics.append({"type": "External", "external": {"metric": metric, "target": _kserve_target(threshold)}})
        present = list_at(source.content, *PREDICTOR, "autoScaling", "metrics")
        kept = [metric for metric in present if text_at(metric, "type") != "Resource"]

        yield SetField(source, ("metadata", "annotations", "serving.kserve.io/autoscalerClass"), "keda")
        yield SetField(source, (*PREDICTOR, "minReplicas"), self._policy.minimum)
        # With no maximum, KServe takes the minimum for it.
        if number_at(source, (*PREDICTOR, "maxReplicas"), 0) < self._policy.maximum:
            yield SetField(source, (*PREDICTOR, "maxReplicas"), self._policy.maximum)
        window = (*PREDICTOR, "autoScaling", "behavior", "scaleDown", "stabilizationWindowSeconds")
        yield SetField(source, window, self._policy.window_minutes * 60)
        if not kept:
            yield SetField(source, (*PREDICTOR, "autoScaling", "metrics"), metrics)
            return
        queries = {text_at(metric, "external", "metric", "query") for metric in kept}
        for ours in metrics:
            if text_at(ours, "external", "metric", "query") not in queries:
                yield AddItem(source, (*PREDICTOR, "autoScaling", "metrics"), ours)
        yield Caution(AutoscalerCaution.TRIGGERS_STAY)

    def _for_kubeai(self) -> Iterator[Change]:
        source = self._source
        minimum = self.service.kind_traits.replicas if source.chart is None else self._replicas_in_values()
        model = minimum[:-1]
        if flag_at(source.content, *model, "autoscalingDisabled"):
            yield SetField(source, (*model, "autoscalingDisabled"), False)
            yield SetField(source, minimum, self._policy.minimum)
            if number_at(source, (*model, "maxReplicas"), 0) < self._policy.maximum:
                yield SetField(source, (*model, "maxReplicas"), self._policy.maximum)
        else:
            yield _lowered(source, minimum, self._policy.minimum, unset=0)
        requests = self.replay.signals[0].capacity * self._policy.target
        yield SetField(source, (*model, "targetRequests"), max(1, int(keda.two_figures(requests))))
        yield SetField(source, (*model, "scaleDownDelaySeconds"), self._policy.window_minutes * 60)
        yield Caution(AutoscalerCaution.AVERAGES)

    def _require_manifest(self) -> Definition:
        if self._source.chart is not None:
            raise DeclinedError(AutoscalerDecline.KEY_UNKNOWN, path=self._source.path, what="autoscaler")
        return self._source

    def _replicas_in_values(self) -> Keys:
        return self._require_key(self._release.replicas_key(), "replicas")

    def _minimum_in_values(self) -> Keys:
        return self._require_key(self._release.minimum_key(), "autoscaler's minimum")

    def _require_key(self, keys: Keys | None, what: str) -> Keys:
        if keys is None:
            raise DeclinedError(AutoscalerDecline.KEY_UNKNOWN, path=self._source.path, what=what)
        return keys


def _lowered(where: Definition, keys: Keys, count: int, unset: int = 1) -> SetField:
    """Returns the change that lowers a count, or declines if it is that low already."""
    present = number_at(where, keys, unset)
    if present <= count:
        raise DeclinedError(AutoscalerDecline.ALREADY_AS_LOW, path=where.place_of(*keys), minimum=present)
    return SetField(where, keys, count)


def _with_its_own_limits(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """Returns an HPA's behaviour as its team wrote it, with the longer of the two scale-down windows."""
    behavior: dict[str, Any] = _with_numbers(theirs)
    scale_down = behavior.setdefault("scaleDown", {})
    key = "stabilizationWindowSeconds"
    their_window = scale_down.get(key)
    scale_down[key] = max(ours["scaleDown"][key], their_window if isinstance(their_window, int) else 0)
    return behavior


def _with_numbers(value: Any) -> Any:
    """Turns whole numbers back into numbers, since a definition has every scalar as text."""
    if isinstance(value, dict):
        return {key: _with_numbers(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    return int(value) if str(value).isdecimal() else value


def _question_of(trigger: Any) -> tuple[str, str]:
    """Returns what makes two triggers the same one, whatever their thresholds."""
    return text_at(trigger, "metadata", "query"), text_at(trigger, "metadata", "start")


def _kserve_target(threshold: str) -> dict[str, str]:
    """KServe hands this value to KEDA as the threshold for one replica, despite the name of its type."""
    return {"type": "Value", "value": threshold}
