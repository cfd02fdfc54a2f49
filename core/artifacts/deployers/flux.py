"""Flux, whose Kustomizations apply a folder, and whose HelmReleases install a chart."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from core.actions.changes import AddItem, Caution
from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.deployer import ANY_REPLICAS_KEY, Deployer, Release
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.handover import HandOverCaution
from core.artifacts.layers import Layered
from core.artifacts.paths import within
from core.artifacts.steps import DeployerStep, Unfollowed
from core.model.base import replace
from core.model.cluster.inventory import Workload
from core.model.reasons import Reason, Wording
from core.model.trees import dig, flag_at, list_at, mapping_at, text_at

CONTROLLER_IMAGE = re.compile(r"/kustomize-controller:v(\d+)\.(\d+)")
# An older kustomize-controller refuses a Kustomization that has `spec.ignore`.
FIRST_WITH_IGNORE = (1, 9)


class FluxNote(Wording):
    LEAVES_REPLICAS = (
        "The Kustomization {name} will leave the replicas to the autoscaler, so a later edit of them in Git does "
        "nothing. That needs kustomize-controller 1.9 or newer."
    )
    IGNORES = "the Flux Kustomization {name} ignores {field}"
    SUSPENDED = "Flux has this suspended, so nothing changes until it is resumed."


class KustomizationStep(DeployerStep):
    """A Flux Kustomization."""

    def overlooks(self, kind: str, name: str, field_name: str) -> Reason | None:
        if _ignores(list_at(self.content, "ignore"), kind, name, field_name):
            return Reason(FluxNote.IGNORES, name=self.name, field=field_name)
        return None


class Flux(Deployer):
    def steps(self) -> Iterator[DeployerStep]:
        kustomizations = self.repository.deployer(Kustomize).kustomizations
        for path, keys, content in self.index.documents("Kustomization"):
            is_of_flux = text_at(content, "apiVersion").startswith("kustomize.toolkit.fluxcd.io/")
            is_a_patch = kustomizations.uses[path] > 0
            spec = mapping_at(content, "spec")
            if is_of_flux and not is_a_patch and self._reads_this_repository(spec):
                yield KustomizationStep(
                    path=path,
                    keys=(*keys, "spec"),
                    content=spec,
                    namespace=text_at(spec, "targetNamespace"),
                    name=text_at(content, "metadata", "name") or "?",
                    folder=within("", text_at(spec, "path")),
                    recurses=True,
                    cautions=_suspended(spec),
                )

    def releases(self) -> list[Release]:
        return [self._release(helm_release) for helm_release in self.repository.objects("HelmRelease")]

    def ignore_replicas(self, source: SourceDefinition, workload: Workload) -> list[AddItem | Caution] | None:
        rule = {"paths": ["/spec/replicas"], "target": {"kind": workload.kind, "name": workload.name}}
        if text_at(source.value.content, "kind") == "HelmRelease":
            release = replace(source, keys=("spec", "driftDetection"))
            is_ignored = _ignores(list_at(release.content, "ignore"), workload.kind, workload.name, "replicas")
            if text_at(release.content, "mode") != "enabled" or is_ignored:
                return None
            return [AddItem(release, ("ignore",), rule), Caution(HandOverCaution.HELM_UPGRADES)]

        kustomization = self.repository.deployer_of(source, "Kustomization")
        if kustomization is None or self._is_too_old_to_ignore:
            return None
        if _ignores(list_at(kustomization.content, "spec", "ignore"), workload.kind, workload.name, "replicas"):
            return []
        caution = Caution(FluxNote.LEAVES_REPLICAS, name=kustomization.name)
        return [AddItem(kustomization, ("spec", "ignore"), rule), caution]

    @cached_property
    def _is_too_old_to_ignore(self) -> bool:
        """Whether the repository installs a kustomize-controller that does not know `spec.ignore`."""
        versions = [version for text in self.index.texts.values() for version in CONTROLLER_IMAGE.findall(text)]
        return any((int(major), int(minor)) < FIRST_WITH_IGNORE for major, minor in versions)

    def _reads_this_repository(self, spec: Any) -> bool:
        """Whether a Kustomization's source is, or probably is, this repository."""
        source = text_at(spec, "sourceRef", "name")
        if source in self._source_urls:
            return self.repository.may_be_at(self._source_urls[source])
        # The root of a source that is unknown here is likelier a tenant's repository than this one.
        return source == "flux-system" or bool(within("", text_at(spec, "path")))

    @cached_property
    def _source_urls(self) -> dict[str, str]:
        """The address of each GitRepository, by name."""
        sources = [document.content for document in self.index.documents("GitRepository")]
        return {text_at(source, "metadata", "name"): text_at(source, "spec", "url") for source in sources}

    def _release(self, helm_release: SourceDefinition) -> Release:
        spec = mapping_at(helm_release.content, "spec")
        chart_spec = mapping_at(spec, "chart", "spec")
        layers: list[str | Layered] = []
        chart_folder = None
        if text_at(chart_spec, "sourceRef", "kind") == "GitRepository":
            chart_folder = within("", text_at(chart_spec, "chart"))
            layers += [within("", str(path)) for path in list_at(chart_spec, "valuesFiles")]

        unfollowed = list(helm_release.unfollowed)
        unread_layers = []
        for entry in list_at(spec, "valuesFrom"):
            if dig(entry, "targetPath"):  # such an entry overrules even the inline values
                unfollowed.append(Unfollowed(helm_release.path, str(entry)))
            elif values := self._values_in_config_map(helm_release, entry):
                layers.append(values)
            else:
                unread_layers.append(f"the {text_at(entry, 'kind')} {text_at(entry, 'name')}")
        if inline := helm_release.value.find("spec", "values"):
            layers.append(inline)

        if post_renderers := str(dig(spec, "postRenderers") or ""):
            if "replicas" in post_renderers:
                post_renderers += ANY_REPLICAS_KEY
            unfollowed.append(Unfollowed(helm_release.path, post_renderers))

        target_namespace = text_at(spec, "targetNamespace")
        default_name = f"{target_namespace}-{helm_release.name}" if target_namespace else helm_release.name
        definition = replace(
            helm_release,
            name=text_at(spec, "releaseName") or default_name,
            namespace=target_namespace or helm_release.namespace,
            keys=("spec", "values"),
            unfollowed=tuple(unfollowed),
            unread_layers=tuple(unread_layers),
            cautions=(*helm_release.cautions, *_suspended(spec)),
        )
        chart_name = posixpath.basename(text_at(chart_spec, "chart")) or text_at(spec, "chartRef", "name")
        return Release(definition, layers, chart_folder, chart_name)

    def _values_in_config_map(self, helm_release: SourceDefinition, entry: Any) -> Layered | None:
        """Returns the values that an entry of valuesFrom names, if they are in just one ConfigMap
        of this repository.
        """
        if text_at(entry, "kind") != "ConfigMap":
            return None
        named = []
        for config_map in self.repository.objects("ConfigMap"):
            if config_map.name == text_at(entry, "name") and config_map.namespace == helm_release.namespace:
                named.append(config_map)
        candidates = [config_map for config_map in named if config_map.top == helm_release.top] or named
        if len(candidates) != 1:
            return None
        text = candidates[0].value.find("data", text_at(entry, "valuesKey") or "values.yaml")
        return text.parsed_as_yaml() if text else None


def _ignores(rules: list[Any], kind: str, name: str, field_name: str) -> bool:
    """Whether any of Flux's ignore rules is for one field of one object."""
    for rule in rules:
        is_for_it = text_at(rule, "target", "kind") in ("", kind) and text_at(rule, "target", "name") in ("", name)
        if is_for_it and any(str(path).endswith(f"/{field_name}") for path in list_at(rule, "paths")):
            return True
    return False


def _suspended(spec: Any) -> tuple[Caution, ...]:
    return (Caution(FluxNote.SUSPENDED),) if flag_at(spec, "suspend") else ()


DEPLOYER = Flux
