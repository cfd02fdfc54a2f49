"""Flux, whose Kustomizations apply a folder, and whose HelmReleases install a chart."""

import posixpath
import re
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from core.actions.changes import AddItem, Caution
from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.declarations import Declaration, declarations
from core.artifacts.deployers.deployer import ANY_REPLICAS_KEY, Applier, Deployer, Installer, Release, RevisionCaution
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.handover import HandOverCaution
from core.artifacts.index import Document
from core.artifacts.layers import Layered
from core.artifacts.paths import within
from core.artifacts.steps import DeployerStep, Unfollowed
from core.model.base import replace
from core.model.cluster.inventory import Workload
from core.model.reasons import Reason, Wording
from core.model.trees import dig, flag_at, list_at, mapping_at, text_at

if TYPE_CHECKING:
    from core.artifacts.repository import OutsideObject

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
        documents = []
        for document in self.index.documents("Kustomization"):
            is_of_flux = text_at(document.content, "apiVersion").startswith("kustomize.toolkit.fluxcd.io/")
            is_a_patch = kustomizations.uses[document.path] > 0
            if is_of_flux and not is_a_patch:
                documents.append(document)
        outside = [one for one in self.repository.outside("Kustomization") if dig(one.content, "spec", "sourceRef")]
        for kustomization in declarations(documents, outside, _identity):
            source = self._source_of(kustomization)
            if self._reads_this_repository(kustomization, source):
                yield self._step(kustomization, source)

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

    def _step(self, kustomization: Declaration, source: Any) -> KustomizationStep:
        spec = mapping_at(kustomization.content, "spec")
        # Another Kustomization may patch this one, so what the cluster has counts for more.
        applied = mapping_at(kustomization.live, "spec") or spec
        folder = self.index.links.resolve(within("", text_at(spec, "path")))
        kind, revision = _revision_of(source)
        cautions = _suspended(applied)
        if kind != "branch" or not self.repository.follows_merges(revision):
            cautions += (Caution(RevisionCaution.PINNED, tool="Flux", revision=f"the {kind} {revision}"),)
        name = kustomization.name
        variables = mapping_at(spec, "postBuild", "substitute") | mapping_at(applied, "postBuild", "substitute")
        return KustomizationStep(
            path=kustomization.path,
            keys=(*kustomization.keys, "spec"),
            content=spec,
            namespace=text_at(applied, "targetNamespace") or text_at(spec, "targetNamespace"),
            is_in_git=kustomization.is_in_git,
            is_live=kustomization.live is not None and not dig(applied, "kubeConfig"),
            applied_by=Reason(
                Applier.APPLIES, kind="Kustomization", name=name, folder=folder or ".", revision=revision
            ),
            name=name,
            folder=folder,
            recurses=True,
            cautions=cautions,
            variables={key: str(value) for key, value in variables.items()},
        )

    def _reads_this_repository(self, kustomization: Declaration, source: Any) -> bool:
        """Whether a Kustomization's source is, or probably is, this repository."""
        if source:
            return self.repository.may_be_at(text_at(source, "spec", "url"))
        spec = dig(kustomization.content, "spec")
        # The root of a source that is unknown here is likelier a tenant's repository than this one.
        is_likely = text_at(spec, "sourceRef", "name") == "flux-system" or bool(within("", text_at(spec, "path")))
        return is_likely and not kustomization.repo

    def _source_of(self, kustomization: Declaration) -> Any:
        """Returns a Kustomization's GitRepository: the cluster's if it runs there, or else the nearest in Git."""
        spec = dig(kustomization.live or kustomization.content, "spec")
        name = text_at(spec, "sourceRef", "name")
        if kustomization.live or kustomization.repo:
            namespace = text_at(spec, "sourceRef", "namespace") or text_at(kustomization.live, "metadata", "namespace")
            for content, repo in self._outside_sources:
                is_there = repo == kustomization.repo and namespace in ("", text_at(content, "metadata", "namespace"))
                if is_there and text_at(content, "metadata", "name") == name:
                    return content
        named = [] if kustomization.repo else self._sources_by_name.get(name, [])
        nearest = max(named, key=lambda one: len(posixpath.commonprefix([one.path, kustomization.path])), default=None)
        return nearest.content if nearest else None

    @cached_property
    def _outside_sources(self) -> list["OutsideObject"]:
        return list(self.repository.outside("GitRepository"))

    @cached_property
    def _sources_by_name(self) -> dict[str, list[Document]]:
        by_name: dict[str, list[Document]] = {}
        for document in self.index.documents("GitRepository"):
            by_name.setdefault(text_at(document.content, "metadata", "name"), []).append(document)
        return by_name

    def _chart_name(self, helm_release: SourceDefinition) -> str:
        """Returns the name of a release's chart. An OCIRepository is often named after the app, and not the chart."""
        spec = dig(helm_release.content, "spec")
        reference = text_at(spec, "chartRef", "name")
        sources = self.repository.named("OCIRepository", reference) if reference else []
        sources = [one for one in sources if one.is_built_with(helm_release)] or sources
        address = text_at(sources[0].content, "spec", "url") if sources else reference
        return posixpath.basename(text_at(spec, "chart", "spec", "chart") or address)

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
            installed_by=Reason(Installer.OBJECT, kind="HelmRelease", name=helm_release.name),
            unfollowed=tuple(unfollowed),
            unread_layers=tuple(unread_layers),
            inline_values=spec.get("values"),
            cautions=(*helm_release.cautions, *_suspended(spec)),
        )
        return Release(definition, layers, chart_folder, self._chart_name(helm_release))

    def _values_in_config_map(self, helm_release: SourceDefinition, entry: Any) -> Layered | None:
        """Returns the values that an entry of valuesFrom names, if they are in just one ConfigMap
        of this repository.
        """
        if text_at(entry, "kind") != "ConfigMap":
            return None
        everywhere = self.repository.named("ConfigMap", text_at(entry, "name"))
        named = [config_map for config_map in everywhere if config_map.namespace == helm_release.namespace]
        candidates = [config_map for config_map in named if config_map.is_built_with(helm_release)] or named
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


def _identity(kustomization: Any) -> Hashable:
    """Returns what tells a Kustomization from the one of the same name in another environment."""
    return text_at(kustomization, "metadata", "name"), within("", text_at(kustomization, "spec", "path"))


def _revision_of(source: Any) -> tuple[str, str]:
    """Returns what sort of revision a GitRepository follows, and which.

    The fields are in Flux's order of precedence.
    """
    for field_name, kind in (("commit", "commit"), ("name", "reference"), ("semver", "tags"), ("tag", "tag")):
        if revision := text_at(source, "spec", "ref", field_name):
            return "branch" if revision.startswith("refs/heads/") else kind, revision
    return "branch", text_at(source, "spec", "ref", "branch") or "HEAD"


def _suspended(spec: Any) -> tuple[Caution, ...]:
    return (Caution(FluxNote.SUSPENDED),) if flag_at(spec, "suspend") else ()


DEPLOYER = Flux
