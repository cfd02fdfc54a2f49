"""Argo CD, whose Applications apply a folder or install a chart."""

import fnmatch
import posixpath
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from core.actions.changes import AddItem, Caution
from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.application_sets import places_generated
from core.artifacts.deployers.declarations import Declaration, declarations
from core.artifacts.deployers.deployer import (
    ANY_REPLICAS_KEY,
    Applier,
    Deployer,
    Installer,
    Release,
    RevisionCaution,
    parameter_keys,
)
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.index import Document
from core.artifacts.layers import Layered, Spot
from core.artifacts.paths import folders_above, within
from core.artifacts.steps import DeployerStep, Unfollowed
from core.model.base import replace
from core.model.cluster.inventory import Workload
from core.model.reasons import Reason, Wording
from core.model.trees import Keys, dig, flag_at, list_at, mapping_at, text_at

IN_CLUSTER = ("", "https://kubernetes.default.svc", "in-cluster")
# Without this option an ignored difference is only hidden, and every sync still restores Git's value.
RESPECT_IGNORED = "RespectIgnoreDifferences=true"


class ArgoNote(Wording):
    IGNORES = "the Argo CD Application {name} ignores differences in {field}"
    LEAVES_REPLICAS = (
        "The Application {name} will leave the replicas to the autoscaler, so a later edit of them in Git does "
        "nothing. Its syncs will also respect its other ignoreDifferences."
    )
    FANS_OUT = "the ApplicationSet in {application_set} gives {path} to several Applications"


@dataclass(eq=False, kw_only=True)
class ApplicationStep(DeployerStep):
    """One source of an Application that applies a folder."""

    application: dict[str, Any]
    directory: dict[str, Any]

    def applies(self, path: str) -> bool:
        """Whether the source's include and exclude patterns let a file through."""
        name = posixpath.relpath(path, self.folder or ".")

        def matches_any(key: str) -> bool:
            patterns = text_at(self.directory, key).strip("{}").split(",")
            return any(fnmatch.fnmatchcase(name, pattern.strip()) for pattern in patterns)

        is_included = not text_at(self.directory, "include").strip("{},") or matches_any("include")
        return is_included and not matches_any("exclude")

    def overlooks(self, kind: str, name: str, field_name: str) -> Reason | None:
        if _ignores(self.application, kind, name, field_name):
            return Reason(ArgoNote.IGNORES, name=self.name, field=field_name)
        return None


class ArgoCd(Deployer):
    def steps(self) -> Iterator[DeployerStep]:
        kustomizations = self.repository.deployer(Kustomize).kustomizations
        # A file that a kustomization uses as a patch is for an Application, and not one itself.
        documents = [one for one in self.index.documents("Application") if not kustomizations.uses[one.path]]
        for application in declarations(documents, self.repository.outside("Application"), _identity):
            for keys, source in _sources_of(application.content):
                folder = self._folder_of(source)
                if folder is not None and folder not in self.index.charts:
                    yield self._step(application, keys, source, folder, folder in kustomizations.by_folder)

    def releases(self) -> Iterator[Release]:
        in_git = self.repository.objects("Application")
        documents = [Document(one.path, (position,), one.content) for position, one in enumerate(in_git)]
        for declared in declarations(documents, self.repository.outside("Application"), _identity):
            application = in_git[int(declared.keys[0])] if declared.is_in_git else self._from_outside(declared)
            application = replace(application, is_live=_is_for_this_cluster(declared.live))
            sources = _sources_of(application.content)
            reads_from_here = any(self.repository.may_be_at(text_at(source, "repoURL")) for _, source in sources)
            for keys, source in sources if declared.is_in_git or reads_from_here else ():
                is_local_chart = self._folder_of(source) in self.index.charts
                if is_local_chart or dig(source, "chart") or dig(source, "helm"):
                    yield self._release(application, keys, source, is_local_chart)

    def ignore_replicas(self, source: SourceDefinition, workload: Workload) -> list[AddItem | Caution] | None:
        application = self.repository.deployer_of(source, "Application")
        if application is None:
            return None
        changes: list[AddItem | Caution] = []
        if not _ignores(application.content, workload.kind, workload.name, "replicas"):
            rule = {
                "group": workload.kind_traits.group,
                "kind": workload.kind,
                "name": workload.name,
                "namespace": workload.namespace,
                "jsonPointers": ["/spec/replicas"],
            }
            changes.append(AddItem(application, ("spec", "ignoreDifferences"), rule))
        options = ("spec", "syncPolicy", "syncOptions")
        if RESPECT_IGNORED not in list_at(application.content, *options):
            changes.append(AddItem(application, options, RESPECT_IGNORED))
        if changes:
            changes.append(Caution(ArgoNote.LEAVES_REPLICAS, name=application.name))
        return changes

    def why_shared(self, path: str) -> Reason | None:
        for place, application_set in self._fanned_out.items():
            if any(fnmatch.fnmatchcase(folder, place) for folder in folders_above(path)):
                return Reason(ArgoNote.FANS_OUT, application_set=application_set, path=path)
        return None

    def _from_outside(self, application: Declaration) -> SourceDefinition:
        """Returns an Application that this repository lacks. Its own values count, and cannot be edited."""
        value = Layered(application.content, (Spot(application.path, (), own=False),))
        return SourceDefinition(self.repository, value, application.path, application.name, None)

    def _pinned(self, source: Any) -> tuple[Caution, ...]:
        """Returns a caution if a source follows a tag or another branch, which a merge does not move."""
        revision = text_at(source, "targetRevision")
        if self.repository.follows_merges(revision):
            return ()
        return (Caution(RevisionCaution.PINNED, tool="Argo CD", revision=f"the revision {revision}"),)

    def _folder_of(self, source: Any) -> str | None:
        """Returns the folder that a source names, if it names one in this repository."""
        is_here = dig(source, "path") and self.repository.may_be_at(text_at(source, "repoURL"))
        return self.index.links.resolve(within("", text_at(source, "path"))) if is_here else None

    def _step(
        self, document: Declaration, keys: Keys, source: Any, folder: str, is_kustomized: bool
    ) -> ApplicationStep:
        name = document.name
        revision = text_at(source, "targetRevision") or "HEAD"
        return ApplicationStep(
            path=document.path,
            keys=(*document.keys, *keys, "kustomize"),
            content=mapping_at(source, "kustomize"),
            namespace=text_at(source, "kustomize", "namespace"),
            is_in_git=document.is_in_git,
            is_live=_is_for_this_cluster(document.live),
            applied_by=Reason(Applier.APPLIES, kind="Application", name=name, folder=folder or ".", revision=revision),
            name=name,
            folder=folder,
            recurses=bool(flag_at(source, "directory", "recurse")),
            default_namespace=text_at(document.content, "spec", "destination", "namespace"),
            destination=text_at(document.content, "spec", "destination", "name"),
            override_keys=("patches", "replicas") if is_kustomized else (),
            cautions=self._pinned(source),
            unfollowed=self._override_files(folder, name),
            application=document.content,
            directory=mapping_at(source, "directory"),
        )

    def _release(self, application: SourceDefinition, keys: Keys, source: Any, is_local_chart: bool) -> Release:
        """Returns the release that one source of an Application installs. `keys` lead to that source."""
        folder = within("", text_at(source, "path"))
        name = text_at(source, "helm", "releaseName") or application.name
        # Another source with a `ref` lends its repository to the values files, as "$REF/path".
        lenders = {}
        for _, other in _sources_of(application.content):
            if text_at(other, "ref") and self.repository.may_be_at(text_at(other, "repoURL")):
                lenders[f"${text_at(other, 'ref')}"] = other
        files = []
        for file in list_at(source, "helm", "valueFiles"):
            path = _values_path(str(file), folder if is_local_chart else None, lenders)
            if "*" in path:
                files += sorted(fnmatch.filter(self.index.texts, path))
            elif self.index.links.resolve(path) in self.index.texts:
                files.append(self.index.links.resolve(path))
            elif path in self.index.skipped or not flag_at(source, "helm", "ignoreMissingValueFiles"):
                files.append(path)

        unfollowed = list(application.unfollowed)
        # A release's objects start with its name.
        rules = _rules_ignoring(application.content, "replicas")
        if any(not text_at(rule, "name") or text_at(rule, "name").startswith(name) for rule in rules):
            unfollowed.append(Unfollowed(application.path, ANY_REPLICAS_KEY, only_ignores=True))
        sources_here = [source, *lenders.values()] if is_local_chart else lenders.values()
        inline = _inline_values(application.value, (*keys, "helm"))
        definition = replace(
            application,
            name=name,
            namespace=text_at(application.content, "spec", "destination", "namespace") or None,
            deployer=application.name,
            deployer_path=application.path,
            applied_by=None,
            destination=text_at(application.content, "spec", "destination", "name"),
            installed_by=Reason(Installer.OBJECT, kind="Application", name=application.name),
            cautions=tuple(caution for one in sources_here for caution in self._pinned(one)),
            unread_layers=tuple(path for path in files if path not in self.index.texts),
            inline_values=inline.content if inline else None,
            unfollowed=(*unfollowed, *self._override_files(folder, application.name)),
            paths=(*application.paths, folder) if is_local_chart else application.paths,
            stages=(),
        )

        layers: list[str | Layered] = [path for path in files if path in self.index.texts]
        room_for_values = None
        if inline:
            layers.append(inline)
        elif not dig(source, "helm", "values") and (
            spot := application.value.own_spot((*keys, "helm", "valuesObject"))
        ):
            room_for_values = Layered({}, (spot,))
        return Release(
            definition,
            layers,
            chart_folder=folder if is_local_chart else None,
            chart_name=text_at(source, "chart") or posixpath.basename(folder),
            room_for_values=room_for_values,
            parameters=list(_parameters(application.value, (*keys, "helm", "parameters"))),
        )

    def _override_files(self, folder: str, application: str) -> tuple[Unfollowed, ...]:
        """Returns the files in an Application's folder that overrule its parameters."""
        paths = [within(folder, ".argocd-source.yaml"), within(folder, f".argocd-source-{application}.yaml")]
        return tuple(Unfollowed(path, self.index.texts[path]) for path in paths if self.index.texts.get(path))

    @cached_property
    def _fanned_out(self) -> dict[str, str]:
        """The folders and values files that an ApplicationSet gives to several Applications, with that set's file."""
        readers: Counter[str] = Counter()
        found: dict[str, str] = {}
        for application_set in self.repository.objects("ApplicationSet"):
            for _, source in _sources_of(dig(application_set.content, "spec", "template")):
                for template in self._places_read_by(source):
                    for place in places_generated(application_set.content, template):
                        readers[place] += 1
                        if readers[place] > 1:
                            found[place] = application_set.path
        return found

    def _places_read_by(self, source: Any) -> Iterator[str]:
        """Yields a source's values files, and its folder or the defaults of its chart."""
        for name in map(str, list_at(source, "helm", "valueFiles")):
            yield name.partition("/")[2] if name.startswith("$") else within(text_at(source, "path"), name)
        folder = self._folder_of(source)
        if folder is not None:
            yield within(folder, "values.yaml") if folder in self.index.charts else folder


def _sources_of(application: Any) -> list[tuple[Keys, Any]]:
    """Returns each source of an Application with the keys to it. Where there are `sources`, `source` is ignored."""
    sources: list[tuple[Keys, Any]] = []
    for position, source in enumerate(list_at(application, "spec", "sources")):
        sources.append((("spec", "sources", position), source))
    return sources or [(("spec", "source"), dig(application, "spec", "source"))]


def _identity(application: Any) -> Hashable:
    """Returns what tells an Application from the one of the same name in another environment."""
    sources = [source for _, source in _sources_of(application)]
    read = [
        (within("", text_at(one, "path")), text_at(one, "chart"), str(list_at(one, "helm", "valueFiles")))
        for one in sources
    ]
    return text_at(application, "metadata", "name"), text_at(application, "spec", "destination", "namespace"), *read


def _is_for_this_cluster(live: Any) -> bool:
    """Whether a live Application deploys to its own cluster. One Argo CD may also serve others."""
    destination = dig(live, "spec", "destination")
    return live is not None and (text_at(destination, "server") or text_at(destination, "name")) in IN_CLUSTER


def _rules_ignoring(application: Any, field_name: str) -> list[Any]:
    """Returns the entries of ignoreDifferences that name a field, by a JSON pointer or by a jq path."""
    rules = list_at(application, "spec", "ignoreDifferences")
    return [rule for rule in rules if f"/{field_name}" in str(rule) or f".{field_name}" in str(rule)]


def _ignores(application: Any, kind: str, name: str, field_name: str) -> bool:
    """Whether an Application ignores differences in one field of one object."""
    rules = _rules_ignoring(application, field_name)
    return any(text_at(rule, "kind") in (kind, "*", "") and text_at(rule, "name") in ("", name) for rule in rules)


def _values_path(name: str, chart_folder: str | None, refs: Collection[str]) -> str:
    """Returns the path of a values file in this repository, or its name with a remark if it lies elsewhere."""
    ref, _, path = name.partition("/")
    if ref in refs:
        return within("", path)
    if chart_folder is None or ref.startswith("$"):
        return f"{name} (elsewhere)"
    return within(chart_folder, name)


def _inline_values(application: Layered, helm: Keys) -> Layered | None:
    """Returns the values that are written in an Application. Where there is a `valuesObject`, `values` is ignored."""
    mapping = application.find(*helm, "valuesObject")
    if mapping and isinstance(mapping.content, dict):
        return mapping
    text = application.find(*helm, "values")
    return text.parsed_as_yaml() if text else None


def _parameters(application: Layered, keys: Keys) -> Iterator[tuple[Keys, Layered]]:
    """Yields each Helm parameter of an Application, with its dotted name split into keys."""
    for position, parameter in enumerate(list_at(application.content, *keys)):
        value = application.find(*keys, position, "value")
        if value and (path := parameter_keys(text_at(parameter, "name"))):
            yield path, value


DEPLOYER = ArgoCd
