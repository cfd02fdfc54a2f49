"""Chooses among some definitions the one that this cluster runs. Where there is none, or several, it guesses nothing.

Tenants control the hints, so a hint only ever chooses among definitions that already fit the target.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from core.actions.changes import AmbiguousError, Caution, DeclinedError, NotFoundError, Search
from core.artifacts.definition import SourceDefinition
from core.artifacts.hints import Hint, is_at, is_for_another_cluster, is_sample, path_spells
from core.artifacts.repository import Repository
from core.model.base import replace
from core.model.reasons import Wording


class NotFound(Wording):
    NOWHERE = "{repositories} no {what}"
    NOWHERE_READABLE = "{repositories} no {what} ({unreadable:listing} could not be read as YAML)"
    SEVERAL_FILES = "{paths:listing} each have one {what}"
    SEVERAL_IN_ONE_FILE = "{path} has more than one {what}"
    OTHER_CLUSTERS = "the only {what}, {path}, lies with another cluster's files"
    NOT_READ_BY_DEPLOYER = "{deployer} deploys it, and is not known to read {path}"
    OTHER_DEPLOYER = "it is deployed by {deployer}, and not by {other}"
    HINT_FINDS_NOTHING = "{hinter} {hint}, which has no {what}"
    HINT_IS_ELSEWHERE = "{hinter} {hint}, a repository that is not in the settings"
    MAY_BE_A_NAMESAKES = "{path} names no namespace, so it may be for the one in {namespace}"


class ChoiceCaution(Wording):
    DEPLOYER_MAY_OVERRULE = "Values that {deployer} itself sets would overrule this."


@dataclass(frozen=True)
class Choice:
    """One search among the definitions of some repositories."""

    search: Search
    repositories: Sequence[Repository]
    cluster: str
    pointer: str | None
    """Where the `sources` setting says that it is. An administrator wrote that, so it is trusted."""

    def among(self, candidates: list[SourceDefinition]) -> SourceDefinition:
        """Narrows the candidates by namespace, by hints, and by their paths. Raises unless exactly one is left."""
        namespace = self.search.namespace
        if namespace:
            candidates = [one for one in candidates if one.namespace in (None, namespace)]
        if not candidates:
            raise self._nowhere()

        candidates = self._narrowed_by_hints(candidates)
        candidates = _preferring(candidates, lambda one: not is_sample(one))
        if namespace:
            candidates = [one for one in candidates if one.namespace] or self._not_a_namesakes(candidates)
        candidates = _preferring(candidates, lambda one: path_spells(one, namespace))
        candidates = _preferring(candidates, lambda one: path_spells(one, self.cluster))
        if len(candidates) > 1:
            raise self._ambiguous(candidates)
        return candidates[0] if self.pointer else self._checked(candidates[0])

    def _narrowed_by_hints(self, candidates: list[SourceDefinition]) -> list[SourceDefinition]:
        """Keeps the candidates where the best hint points: the setting, the annotation, or else the live deployer."""
        origin = self.search.origin
        if self.pointer:
            return self._lying_at([self.pointer], candidates, "the sources setting points at")
        if origin.source:
            return self._lying_at([origin.source], candidates, "its gpu-waste/source annotation points at")

        tracked = [one for one in candidates if origin.deployer and one.deployer == origin.deployer]
        if origin.folders:
            return self._read_by_deployer(candidates, tracked)
        if tracked:
            return tracked
        if origin.deployer and all(one.deployer for one in candidates):
            other = candidates[0].deployer
            raise NotFoundError(NotFound.OTHER_DEPLOYER, self.search, deployer=origin.deployer, other=other)
        return _preferring(candidates, lambda one: bool(origin.release) and one.deployer == origin.release)

    def _read_by_deployer(
        self, candidates: list[SourceDefinition], tracked: list[SourceDefinition]
    ) -> list[SourceDefinition]:
        """Keeps the candidates in the folders that the live deployer reads. `tracked` have a deployer of its name."""
        origin = self.search.origin
        # Every cluster's deployer may have the same name, so its folders count for more, and its values file for most.
        for hints in (origin.folders[-1:], origin.folders):
            if there := [one for one in candidates if is_at(one, *hints)]:
                return _preferring(there, lambda one: one in tracked)
        # What is left is an Application's own values for a chart that lies elsewhere.
        inline = [one for one in tracked if one.chart and not one.stages and not one.chart.templates]
        return inline or self._lying_at(origin.folders, candidates, f"{origin.deployer} deploys it from")

    def _lying_at(
        self, hints: Sequence[str], candidates: list[SourceDefinition], hinter: str
    ) -> list[SourceDefinition]:
        """Keeps the candidates where some hints point, and raises if there is none. `hinter` starts that message."""
        if there := [one for one in candidates if is_at(one, *hints)]:
            return there
        hint = hints[0][:200]
        repo = Hint.parse(hints[0]).repo
        if repo and all(one.name and one.name.lower() != repo for one in self.repositories):
            raise NotFoundError(NotFound.HINT_IS_ELSEWHERE, self.search, hinter=hinter, hint=hint)
        raise NotFoundError(NotFound.HINT_FINDS_NOTHING, self.search, hinter=hinter, hint=hint, what=self.search.what)

    def _not_a_namesakes(self, candidates: list[SourceDefinition]) -> list[SourceDefinition]:
        """Keeps those of some candidates with no namespace that no other running workload could have come from."""
        if self.pointer:
            return candidates
        if unclaimed := [one for one in candidates if not self._rival_namespace(one)]:
            return unclaimed
        first = candidates[0]
        rival = self._rival_namespace(first)
        raise NotFoundError(NotFound.MAY_BE_A_NAMESAKES, self.search, path=first.path, namespace=rival)

    def _rival_namespace(self, candidate: SourceDefinition) -> str | None:
        """Returns the namespace of a namesake that a candidate could as well be the source of."""
        for namespace, origin in sorted(self.search.namesakes.items()):
            if path_spells(candidate, namespace):
                return namespace
            hints = [origin.source] if origin.source else origin.folders
            may_be_theirs = not hints or is_at(candidate, *hints)
            if may_be_theirs and not path_spells(candidate, self.search.namespace):
                return namespace
        return None

    def _checked(self, only: SourceDefinition) -> SourceDefinition:
        """Returns the one candidate that is left, unless it seems to be another cluster's, or everybody's."""
        origin = self.search.origin
        if not origin.source and not origin.folders and is_for_another_cluster(only, self.cluster):
            raise NotFoundError(NotFound.OTHER_CLUSTERS, self.search, what=self.search.what, path=only.top)
        if not only.deployer:
            for deployer in only.repository.deployers:
                if reason := deployer.why_shared(only.top):
                    raise DeclinedError(reason.kind, **reason.facts)
        if not only.is_loose or not origin.deployer:
            return only
        if only.path not in (Hint.parse(hint).path for hint in (origin.source or "", *origin.folders)):
            raise NotFoundError(NotFound.NOT_READ_BY_DEPLOYER, self.search, deployer=origin.deployer, path=only.path)
        caution = Caution(ChoiceCaution.DEPLOYER_MAY_OVERRULE, deployer=origin.deployer)
        return replace(only, cautions=(*only.cautions, caution))

    def _nowhere(self) -> NotFoundError:
        """Returns the error for no candidate at all. It names any unreadable file that mentions what was sought."""
        name = self.search.name.rpartition("/")[2]
        unreadable = []
        for repository in self.repositories:
            index = repository.index
            unreadable += [path for path in list(index.skipped) if name in path or name in index.texts.get(path, "")]
        have = "the repositories have" if len(self.repositories) > 1 else "the repository has"
        if unreadable:
            return NotFoundError(
                NotFound.NOWHERE_READABLE, self.search, repositories=have, what=self.search.what, unreadable=unreadable
            )
        return NotFoundError(NotFound.NOWHERE, self.search, repositories=have, what=self.search.what)

    def _ambiguous(self, candidates: list[SourceDefinition]) -> AmbiguousError:
        paths = sorted({one.top for one in candidates})
        if len(paths) > 1:
            return AmbiguousError(NotFound.SEVERAL_FILES, self.search, paths=paths, what=self.search.what)
        return AmbiguousError(NotFound.SEVERAL_IN_ONE_FILE, self.search, path=paths[0], what=self.search.what)


def _preferring(
    candidates: list[SourceDefinition], is_preferred: Callable[[SourceDefinition], bool]
) -> list[SourceDefinition]:
    """Keeps the preferred candidates, or all of them if none is."""
    return list(filter(is_preferred, candidates)) or candidates
