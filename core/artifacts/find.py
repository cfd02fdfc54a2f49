"""Finds the one definition that this cluster runs. Where there is none, or several, it guesses nothing.

Tenants control the hints, so a hint only ever chooses among definitions that already fit the target.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

from core.actions.changes import AmbiguousError, Definition, NotFoundError, Wanted
from core.actions.helm_values import component_of
from core.artifacts.builds import Builds
from core.artifacts.definition import Defined
from core.artifacts.helm import Releases
from core.artifacts.index import Index, is_under, within
from core.artifacts.kustomize import Objects
from core.model.cluster import Inventory, Workload
from core.model.trees import text_at
from core.model.words import listing

GPU = "nvidia.com/"
# What a values file for a workload has.
WORKLOAD_WORDS = ("replica", GPU)


@dataclass
class Repository:
    """One commit, indexed. A local checkout has no name."""

    name: str | None
    index: Index

    @cached_property
    def objects(self) -> Objects:
        return Objects(Builds(self.index, self.name))

    @cached_property
    def releases(self) -> Releases:
        return Releases(self.objects)


@dataclass(frozen=True)
class Finder:
    repositories: Sequence[Repository]
    inventory: Inventory
    cluster: str
    pointers: Mapping[str, str]
    """The `sources` setting."""

    def objects(self, kind: str) -> list[Definition]:
        return [one for repository in self.repositories for one in repository.objects.of_kind(kind)]

    def values(self, *words: str) -> list[Definition]:
        return [one for r in self.repositories for one in (*r.releases.deployed, *r.releases.loose(words))]

    def built_with(self, definition: Definition, kind: str) -> list[Definition]:
        """Those of the same build, and those that only one environment has."""
        others, top = cast(list[Defined], self.objects(kind)), cast(Defined, definition).top
        together = [one for one in others if one.top == top]
        copies = Counter((one.namespace, one.name) for one in others)
        return [*together, *(one for one in others if one.top != top and copies[one.namespace, one.name] == 1)]

    def workload(self, workload: Workload) -> Definition:
        namesakes = {
            other.namespace: other.origin
            for other in self.inventory.workloads.values()
            if (other.kind, other.name) == (workload.kind, workload.name) and other.namespace != workload.namespace
        }
        wanted = Wanted(f"source of {workload.label}", workload.label, workload.namespace, workload.origin, namesakes)
        manifests = [one for one in self.objects(workload.kind) if _is_manifest_of(one, workload)]
        values = cast(list[Defined], self.values(*WORKLOAD_WORDS))
        releases = [one for one in values if self._is_release_of(one, workload, wanted)]
        # A file with no namespace could be for a namesake with no GPU, which the inventory does not list.
        return self.only([one for one in manifests + releases if one.namespace or GPU in str(one.content)], wanted)

    def _is_release_of(self, values: Defined, workload: Workload, wanted: Wanted) -> bool:
        if not values.is_loose:
            is_named = workload.origin.release in (None, values.name, values.deployer)
            return is_named and component_of(workload, values) is not None
        names = {workload.name, workload.origin.release}
        said = {text_at(values.content, key) for key in ("nameOverride", "fullnameOverride")}
        is_set = (hint := self._pointer(wanted)) and _is_at(values, hint)
        return bool(is_set or names & {*_words(values), *said, *(values.chart.names if values.chart else ())})

    def only(self, candidates: Sequence[Definition], wanted: Wanted) -> Definition:
        found = [one for one in cast(list[Defined], candidates) if one.namespace in (None, wanted.namespace)]
        found = found if wanted.namespace else cast(list[Defined], list(candidates))
        if not found:
            raise NotFoundError(f"{self._where} no {wanted.what}{self._skipped(wanted)}", wanted.name)
        found = self._hinted(found, wanted)
        if wanted.namespace:
            found = [one for one in found if one.namespace] or self._unclaimed(found, wanted)
        for name in (wanted.namespace, self.cluster):
            found = _preferred(found, partial(_names, name=name))
        if len(found) > 1:
            tops = sorted({one.top for one in found})
            raise AmbiguousError(
                f"{listing(tops)} {'each have' if tops[1:] else 'has more than'} one {wanted.what}", wanted.name
            )
        return found[0]

    def _pointer(self, wanted: Wanted) -> str | None:
        return self.pointers.get(wanted.name) or self.pointers.get(f"{wanted.namespace}/*")

    def _hinted(self, found: list[Defined], wanted: Wanted) -> list[Defined]:
        origin = wanted.origin
        if hint := self._pointer(wanted) or origin.source:
            who = "the sources setting" if self._pointer(wanted) else "its gpu-waste/source annotation"
            return self._at([hint], found, f"{who} points at", wanted)
        if tracked := [one for one in found if origin.deployer and one.deployer == origin.deployer]:
            return tracked
        if origin.folders:
            return self._at(origin.folders, found, f"{origin.deployer} deploys it from", wanted)
        if origin.deployer and all(one.deployer for one in found):
            raise NotFoundError(f"it is deployed by {origin.deployer}, and not by {found[0].deployer}", wanted.name)
        return _preferred(found, lambda one: one.deployer == origin.release and bool(origin.release))

    def _at(self, hints: Sequence[str], found: list[Defined], lead: str, wanted: Wanted) -> list[Defined]:
        if there := [one for one in found if any(_is_at(one, hint) for hint in hints)]:
            return there
        listed = {repository.name and repository.name.lower() for repository in self.repositories}
        is_listed = None in listed or _parts(hints[0])[0] in (None, *listed)
        fault = f"which has no {wanted.what}" if is_listed else "a repository that is not in the settings"
        raise NotFoundError(f"{lead} {hints[0][:200]}, {fault}", wanted.name)

    def _unclaimed(self, found: list[Defined], wanted: Wanted) -> list[Defined]:
        """Of those that name no namespace, the ones that nothing else that is running could have come from."""
        if self._pointer(wanted):
            return found
        if free := [one for one in found if not any(self._rivals(one, wanted))]:
            return free
        rival = next(self._rivals(found[0], wanted))
        raise NotFoundError(f"{found[0].path} names no namespace, so it may be for the one in {rival}", wanted.name)

    def _rivals(self, one: Defined, wanted: Wanted) -> Iterator[str]:
        for namespace, origin in sorted(wanted.namesakes.items()):
            hints = [origin.source] if origin.source else origin.folders
            may_be_theirs = any(_is_at(one, hint) for hint in hints) or not hints or _names(one, namespace)
            if may_be_theirs and (_names(one, namespace) or not _names(one, wanted.namespace)):
                yield namespace

    @property
    def _where(self) -> str:
        return "the repositories have" if len(self.repositories) > 1 else "the repository has"

    def _skipped(self, wanted: Wanted) -> str:
        name = wanted.name.rpartition("/")[2]
        paths = [
            path
            for index in (repository.index for repository in self.repositories)
            for path in list(index.skipped)
            if name in path or name in index.texts.get(path, "")
        ]
        return f" ({listing(paths)} could not be read as YAML)" if paths else ""


def _is_manifest_of(one: Definition, workload: Workload) -> bool:
    group = text_at(one.content, "apiVersion").rpartition("/")[0]
    return one.name == workload.name and workload.api_group in (None, group)


def _preferred(found: list[Defined], is_preferred: Callable[[Defined], bool]) -> list[Defined]:
    return list(filter(is_preferred, found)) or found


def _parts(hint: str) -> tuple[str | None, str]:
    """A hint is PATH or OWNER/NAME:PATH."""
    repo, _, path = hint.strip().rpartition(":")
    return repo.lower() or None, within("", path.replace("\\", "/"))


def _is_at(one: Defined, hint: str) -> bool:
    repo, folder = _parts(hint)
    in_repo = None in (repo, one.builds.repo) or repo == str(one.builds.repo).lower()
    return in_repo and any(is_under(path, folder) for path in one.paths)


def _words(one: Defined) -> set[str]:
    paths = (one.path,) if one.is_loose else one.paths
    return {re.sub("^values-|-values$", "", word) for path in paths for word in re.split(r"[/.]", path)}


def _names(one: Defined, name: str | None) -> bool:
    """Whether its path spells the name, whole or in parts, as workshop/prod.yaml does workshop-prod."""
    words = _words(one)
    return bool(name) and (name in words or set(str(name).split("-")) <= words)
