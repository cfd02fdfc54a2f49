"""Flux, whose Kustomizations apply a folder, and whose HelmReleases install a chart."""

import posixpath
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from core.actions.changes import Caution
from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.deployer import ANY_REPLICAS_KEY, Deployer, Release
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.layers import Layered
from core.artifacts.paths import within
from core.artifacts.steps import DeployerStep, Unfollowed
from core.model.base import replace
from core.model.reasons import Wording
from core.model.trees import dig, flag_at, list_at, mapping_at, text_at


class FluxNote(Wording):
    SUSPENDED = "Flux has this suspended, so nothing changes until it is resumed."


class Flux(Deployer):
    def steps(self) -> Iterator[DeployerStep]:
        kustomizations = self.repository.deployer(Kustomize).kustomizations
        for path, keys, content in self.index.documents("Kustomization"):
            is_of_flux = text_at(content, "apiVersion").startswith("kustomize.toolkit.fluxcd.io/")
            is_a_patch = kustomizations.uses[path] > 0
            spec = mapping_at(content, "spec")
            if is_of_flux and not is_a_patch and self._reads_this_repository(spec):
                yield DeployerStep(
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


def _suspended(spec: Any) -> tuple[Caution, ...]:
    return (Caution(FluxNote.SUSPENDED),) if flag_at(spec, "suspend") else ()


DEPLOYER = Flux
