"""Finds the one definition that this cluster runs. Where there is none, or several, it guesses nothing.

Tenants control the hints, so a hint only ever chooses among definitions that already fit the target.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

from core.actions.changes import AmbiguousError, DeclinedError, Definition, NotFoundError, Wanted
from core.actions.helm_values import component_of
from core.artifacts.builds import Builds
from core.artifacts.definition import SourceDefinition
from core.artifacts.helm import Releases
from core.artifacts.hints import is_at, is_for_another, is_sample, names, parts_of, words_of
from core.artifacts.index import Index, is_under
from core.artifacts.kustomize import BuiltObjects
from core.model.cluster.inventory import Inventory, Workload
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
    def objects(self) -> BuiltObjects:
        return BuiltObjects(Builds(self.index, self.name))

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

    def built_with(self, definition: Definition, kind: str, surely: bool = False) -> list[Definition]:
        """Those of the same build, and perhaps those that only one environment has, unless that is plainly another."""
        mine, others = cast(SourceDefinition, definition), cast(list[SourceDefinition], self.objects(kind))
        siblings = mine.builds.chains(mine.path) if mine.stages else []
        foreign = {chain[-1].path for chain in siblings if chain} - {mine.top}
        copies = Counter((one.namespace, one.name) for one in others)
        apart = (one for one in others if one.top not in (mine.top, *foreign) and copies[one.namespace, one.name] == 1)
        near = [
            one for one in apart if not ((surely and (one.stages or mine.stages)) or is_for_another(one, self.cluster))
        ]
        return [*(one for one in others if one.top == mine.top), *near]

    def workload(self, workload: Workload) -> Definition:
        namesakes = {
            other.namespace: other.origin
            for other in self.inventory.workloads.values()
            if (other.kind, other.name) == (workload.kind, workload.name) and other.namespace != workload.namespace
        }
        wanted = Wanted(f"source of {workload.label}", workload.label, workload.namespace, workload.origin, namesakes)
        manifests = [one for one in self.objects(workload.kind) if _is_manifest_of(one, workload)]
        values = cast(list[SourceDefinition], self.values(*WORKLOAD_WORDS))
        releases = [one for one in values if self._is_release_of(one, workload, wanted)]
        # A file with no namespace could be for a namesake with no GPU, which the inventory does not list.
        return self.only([one for one in manifests + releases if one.namespace or GPU in str(one.content)], wanted)

    def _is_release_of(self, values: SourceDefinition, workload: Workload, wanted: Wanted) -> bool:
        if not values.is_loose:
            is_named = workload.origin.release in (None, values.name, values.deployer)
            return is_named and component_of(workload, values) is not None
        own = {workload.name, workload.origin.release}
        said = {text_at(values.content, key) for key in ("nameOverride", "fullnameOverride")}
        is_set = (hint := self._pointer(wanted)) and is_at(values, hint)
        return bool(is_set or own & {*words_of(values), *said, *(values.chart.names if values.chart else ())})

    def only(self, candidates: Sequence[Definition], wanted: Wanted) -> Definition:
        found = [one for one in cast(list[SourceDefinition], candidates) if one.namespace in (None, wanted.namespace)]
        found = found if wanted.namespace else cast(list[SourceDefinition], list(candidates))
        if not found:
            raise NotFoundError(f"{self._where} no {wanted.what}{self._skipped(wanted)}", wanted.name)
        found = _preferred(self._hinted(found, wanted), lambda one: not is_sample(one))
        if wanted.namespace:
            found = [one for one in found if one.namespace] or self._unclaimed(found, wanted)
        for name in (wanted.namespace, self.cluster):
            found = _preferred(found, partial(names, name=name))
        if len(found) > 1:
            tops = sorted({one.top for one in found})
            raise AmbiguousError(
                f"{listing(tops)} {'each have' if tops[1:] else 'has more than'} one {wanted.what}", wanted.name
            )
        return found[0] if self._pointer(wanted) else self._checked(found[0], wanted)

    def _checked(self, one: SourceDefinition, wanted: Wanted) -> SourceDefinition:
        """The only one that fits may still be another cluster's, or everybody's."""
        origin = wanted.origin
        if not (origin.source or origin.folders) and is_for_another(one, self.cluster):
            raise NotFoundError(f"the only {wanted.what}, {one.top}, lies with another cluster's files", wanted.name)
        unmodelled = next(r for r in self.repositories if r.objects.builds is one.builds).releases.unmodelled
        if not one.deployer and (
            sets := [at for place, at in unmodelled.fanned_out.items() if is_under(one.top, place)]
        ):
            raise DeclinedError(f"the ApplicationSet in {sets[0]} gives {one.top} to all of its Applications")
        if not (one.is_loose and origin.deployer):
            return one
        if not any(parts_of(hint)[1] == one.path for hint in (origin.source or "", *origin.folders)):
            raise NotFoundError(f"{origin.deployer} deploys it, and is not known to read {one.path}", wanted.name)
        return replace(one, cautions=(*one.cautions, f"Values that {origin.deployer} itself sets would overrule this."))

    def _pointer(self, wanted: Wanted) -> str | None:
        return self.pointers.get(wanted.name) or self.pointers.get(f"{wanted.namespace}/*")

    def _hinted(self, found: list[SourceDefinition], wanted: Wanted) -> list[SourceDefinition]:
        origin = wanted.origin
        if hint := self._pointer(wanted) or origin.source:
            who = "the sources setting" if self._pointer(wanted) else "its gpu-waste/source annotation"
            return self._at([hint], found, f"{who} points at", wanted)
        tracked = [one for one in found if origin.deployer and one.deployer == origin.deployer]
        # Every cluster's deployer may have one name, so its folder counts for more, and its values file for most.
        for hints in (origin.folders[-1:], origin.folders):
            if there := [one for one in found if any(is_at(one, hint) for hint in hints)]:
                return _preferred(there, lambda one: one in tracked)
        if inline := [
            one for one in tracked if not origin.folders or (one.chart and not one.stages and not one.chart.templates)
        ]:
            return inline  # with a folder, only an Application's own values for a chart that lies elsewhere
        if origin.folders:
            return self._at(origin.folders, found, f"{origin.deployer} deploys it from", wanted)
        if origin.deployer and all(one.deployer for one in found):
            raise NotFoundError(f"it is deployed by {origin.deployer}, and not by {found[0].deployer}", wanted.name)
        return _preferred(found, lambda one: one.deployer == origin.release and bool(origin.release))

    def _at(
        self, hints: Sequence[str], found: list[SourceDefinition], lead: str, wanted: Wanted
    ) -> list[SourceDefinition]:
        if there := [one for one in found if any(is_at(one, hint) for hint in hints)]:
            return there
        listed = {repository.name and repository.name.lower() for repository in self.repositories}
        is_listed = None in listed or parts_of(hints[0])[0] in (None, *listed)
        fault = f"which has no {wanted.what}" if is_listed else "a repository that is not in the settings"
        raise NotFoundError(f"{lead} {hints[0][:200]}, {fault}", wanted.name)

    def _unclaimed(self, found: list[SourceDefinition], wanted: Wanted) -> list[SourceDefinition]:
        """Of those that name no namespace, the ones that nothing else that is running could have come from."""
        if self._pointer(wanted):
            return found
        if free := [one for one in found if not any(self._rivals(one, wanted))]:
            return free
        rival = next(self._rivals(found[0], wanted))
        raise NotFoundError(f"{found[0].path} names no namespace, so it may be for the one in {rival}", wanted.name)

    def _rivals(self, one: SourceDefinition, wanted: Wanted) -> Iterator[str]:
        for namespace, origin in sorted(wanted.namesakes.items()):
            hints = [origin.source] if origin.source else origin.folders
            may_be_theirs = any(is_at(one, hint) for hint in hints) or not hints or names(one, namespace)
            if may_be_theirs and (names(one, namespace) or not names(one, wanted.namespace)):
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


def _preferred(
    found: list[SourceDefinition], is_preferred: Callable[[SourceDefinition], bool]
) -> list[SourceDefinition]:
    return list(filter(is_preferred, found)) or found
