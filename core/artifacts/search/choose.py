"""Chooses among some definitions the one that this cluster runs. Where there is none, or several, it guesses nothing.

Tenants control the annotations and labels on their workloads, so those only ever choose among definitions that are
proved already. Only the `sources` setting, which an administrator writes, can vouch for one that is not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from core.actions.changes import AmbiguousError, DeclinedError, NotFoundError, Search
from core.artifacts.definition import SourceDefinition
from core.artifacts.mentions import TERRAFORM
from core.artifacts.repository import Repository
from core.artifacts.search.hints import (
    Hint,
    has_a_live_parent,
    is_a_charts_defaults,
    is_a_values_file,
    is_archived,
    is_at,
    is_sample,
    mentions_gpus,
    path_spells,
)
from core.artifacts.search.proof import Doubt, doubt_about, with_proof
from core.artifacts.unreadable import skipped_mentioning
from core.model.base import replace
from core.model.reasons import Reason, Wording

Definitions = list[SourceDefinition]


class NotFound(Wording):
    NOWHERE = "{repositories} no {what}"
    NOWHERE_FOLLOWED = "{repositories} no {what} in a form that gpuwaste can follow"
    NOWHERE_READABLE = "{unreadable:listing} could not be read, and may have the {what}"
    MAYBE_BY_HAND = (
        "nothing shows which values its Helm release {release} was installed with, "
        "and no release is known to read {paths:listing}"
    )
    UNPROVED = "the likeliest {what} is {path}, but {doubt}"
    SEVERAL_UNPROVED = "{paths:listing} each have what could be the {what}, and nothing proves any of them to be it"
    ANNOTATION_PROVES_NOTHING = "{unproved}. Its gpu-waste/source annotation can only choose among proved files"
    SEVERAL_FILES = "{paths:listing} each have one {what}"
    SEVERAL_IN_ONE_FILE = "{path} has more than one {what}"
    OTHER_DEPLOYER = "it is deployed by {deployer}, and not by {other}"
    HINT_FINDS_NOTHING = "{hinter} {hint}, which has no {what}"
    ANNOTATION_OVERRULED = "its gpu-waste/source annotation points at {hint}, but {doubt}"
    HINT_IS_ELSEWHERE = "{hinter} {hint}, a repository that is not in the settings"
    REPOSITORY_UNREADABLE = "{repositories:listing} cannot be read now, and may have the {what}"


@dataclass(frozen=True)
class Choice:
    """One search among the definitions of some repositories."""

    search: Search
    repositories: Sequence[Repository]
    cluster: str
    pointer: str | None
    """Where the `sources` setting says that it is. An administrator wrote that, so it is trusted."""

    def among(self, candidates: Definitions, guesses: Definitions) -> SourceDefinition:
        """Returns the one candidate that is proved and left by the hints, or raises.

        `guesses` can only be vouched for.
        """
        candidates = self._in_the_namespace(candidates)
        guesses = self._in_the_namespace(guesses)
        try:
            chosen = (
                self._vouched_for(self.pointer, candidates, guesses)
                if self.pointer
                else self._proved(candidates, guesses)
            )
        except NotFoundError:
            self._require_all_repositories()
            raise
        # A live deployer or an administrator has named the repository, so no other could hold the source.
        if not chosen.is_live and not self.pointer and not self.search.origin.folders:
            self._require_all_repositories()
        return chosen

    def _in_the_namespace(self, definitions: Definitions) -> Definitions:
        namespace = self.search.namespace
        return [one for one in definitions if not namespace or one.namespace in (None, namespace)]

    def _vouched_for(self, pointer: str, candidates: Definitions, guesses: Definitions) -> SourceDefinition:
        there = [one for one in candidates if is_at(one, pointer)] or [one for one in guesses if is_at(one, pointer)]
        if not there:
            error = self._hint_error("the sources setting points at", pointer)
            raise error.suggesting(self._hints_for(self._likeliest([*candidates, *guesses])))
        there = _preferring(there, lambda one: not self._doubt(one))
        there = _preferring(there, lambda one: Hint.parse(pointer).path in (one.top, one.path))
        there = self._of_this_cluster(there)
        return with_proof(self._the_only(there), self.search, rivals=0, is_vouched_for=True)

    def _proved(self, candidates: Definitions, guesses: Definitions) -> SourceDefinition:
        proved = [one for one in candidates if not self._doubt(one)]
        if not proved:
            raise self._unproved(candidates, guesses)
        left = _preferring(self._of_its_deployer(proved), lambda one: one.is_live)
        annotation = self.search.origin.source
        if annotation and not any(one.is_live for one in left):
            left = self._annotated(annotation, self._named_like_this_cluster(left), candidates)
        chosen = self._the_only(self._of_this_cluster(left))
        chosen = replace(chosen, shared_because=_why_shared(chosen))
        namesakes = [one for one in candidates if one in proved or one.namespace]
        return with_proof(chosen, self.search, rivals=len(namesakes) - 1, is_vouched_for=False)

    def _annotated(self, annotation: str, left: Definitions, candidates: Definitions) -> Definitions:
        """Keeps what an annotation points at, of the candidates that are left. It cannot bring another one back."""
        ruled_out = [one for one in candidates if is_at(one, annotation)]
        if ruled_out and not any(one in left for one in ruled_out):
            doubt = self._doubt(ruled_out[0]) or Reason(Doubt.OTHER_CLUSTER)
            error = NotFoundError(NotFound.ANNOTATION_OVERRULED, self.search, hint=annotation[:200], doubt=doubt)
            raise error.suggesting(self._hints_for(left))
        return self._lying_at([annotation], left, "its gpu-waste/source annotation points at")

    def _doubt(self, definition: SourceDefinition) -> Reason | None:
        return doubt_about(definition, self.search, self.cluster)

    def _of_its_deployer(self, candidates: Definitions) -> Definitions:
        """Keeps the candidates that the deployer which tracks the live object applies, if one does."""
        origin = self.search.origin
        tracked = [one for one in candidates if origin.deployer and one.deployer == origin.deployer]
        if live := [one for one in tracked if one.is_live]:
            return live
        if origin.folders:
            # Every cluster's deployer may have the same name, so its folders count for more, and its values file most.
            for hints in (origin.folders[-1:], origin.folders):
                if there := [one for one in candidates if is_at(one, *hints)]:
                    return _preferring(there, lambda one: one in tracked)
            return self._lying_at(origin.folders, candidates, f"{origin.deployer} deploys it from")
        if tracked:
            return tracked
        if origin.deployer and all(one.deployer for one in candidates):
            other = candidates[0].deployer
            error = NotFoundError(NotFound.OTHER_DEPLOYER, self.search, deployer=origin.deployer, other=other)
            raise error.suggesting(self._hints_for(candidates))
        return _preferring(candidates, lambda one: bool(origin.release) and one.deployer == origin.release)

    def _of_this_cluster(self, candidates: Definitions) -> Definitions:
        """Narrows candidates by what the cluster runs and is called, and lets samples give way to the real thing."""
        if len(candidates) > 1:
            candidates = _preferring(candidates, lambda one: one.is_live)
            candidates = _preferring(candidates, lambda one: one.is_live and has_a_live_parent(one))
            candidates = _preferring(candidates, lambda one: not is_sample(one))
        return self._named_like_this_cluster(candidates)

    def _named_like_this_cluster(self, candidates: Definitions) -> Definitions:
        return _preferring(candidates, lambda one: self.cluster != "default" and path_spells(one, self.cluster))

    def _lying_at(self, hints: Sequence[str], candidates: Definitions, hinter: str) -> Definitions:
        """Keeps the candidates where some hints point, and raises if there is none. `hinter` starts that message."""
        if there := [one for one in candidates if is_at(one, *hints)]:
            return there
        raise self._hint_error(hinter, hints[0]).suggesting(self._hints_for(candidates))

    def _the_only(self, candidates: Definitions) -> SourceDefinition:
        if len(candidates) == 1:
            return candidates[0]
        paths = self._hints_for(candidates)
        if len(paths) > 1:
            error = AmbiguousError(NotFound.SEVERAL_FILES, self.search, paths=paths, what=self.search.what)
            raise error.suggesting(paths)
        raise AmbiguousError(NotFound.SEVERAL_IN_ONE_FILE, self.search, path=paths[0], what=self.search.what)

    def _require_all_repositories(self) -> None:
        if names := [one.name for one in self.repositories if one.is_unreadable]:
            raise DeclinedError(NotFound.REPOSITORY_UNREADABLE, repositories=names, what=self.search.what)

    def _likeliest(self, unproved: Definitions) -> Definitions:
        """Keeps the definitions that a person would look at first. This is only ever for advice."""
        search = self.search
        hints = [search.origin.source] if search.origin.source else search.origin.folders
        likely = _preferring(unproved, lambda one: is_at(one, *hints))
        likely = _preferring(likely, lambda one: not is_archived(one))
        likely = _preferring(likely, lambda one: not is_a_charts_defaults(one))
        for word in (self.cluster, search.namespace, search.origin.release, search.name.rpartition("/")[2]):
            likely = [one for one in likely if path_spells(one, word)] or likely
        return _preferring(likely, lambda one: not is_sample(one))

    def _unproved(self, candidates: Definitions, guesses: Definitions) -> NotFoundError:
        """Returns the error for a search in which nothing is proved. It names what came closest."""
        origin = self.search.origin
        if origin.folders and self._is_elsewhere(origin.folders[-1]):
            return self._hint_error(f"{origin.deployer} deploys it from", origin.folders[-1])
        if not candidates and not guesses:
            return self._nowhere()
        likeliest = self._likeliest(candidates or guesses)
        paths = self._hints_for(likeliest)
        if len(paths) > 1:
            reason = Reason(NotFound.SEVERAL_UNPROVED, paths=paths, what=self.search.what)
        else:
            doubt = self._doubt(likeliest[0]) or Reason(Doubt.ONLY_ALIKE)
            reason = Reason(NotFound.UNPROVED, path=paths[0], what=self.search.what, doubt=doubt)
        if origin.source:
            reason = Reason(NotFound.ANNOTATION_PROVES_NOTHING, unproved=reason)
        # Nobody is nudged to vouch for a file that is retired, or that a running namesake may well be made from.
        doubts = {doubt.kind for doubt in map(self._doubt, likeliest) if doubt}
        is_anothers = bool(doubts) and doubts <= {Doubt.NAMESAKE, Doubt.NAMESAKE_UNTRACKED, Doubt.ARCHIVED}
        return NotFoundError(reason.kind, self.search, **reason.facts).suggesting([] if is_anothers else paths)

    def _nowhere(self) -> NotFoundError:
        """Returns the error for no candidate at all. It names any unreadable file that mentions what was sought."""
        name = self.search.name.rpartition("/")[2]
        unreadable = [path for one in self.repositories for path in skipped_mentioning(one.index, [name])]
        have = "the repositories have" if len(self.repositories) > 1 else "the repository has"
        if unreadable:
            return NotFoundError(NotFound.NOWHERE_READABLE, self.search, what=self.search.what, unreadable=unreadable)
        if paths := self._hints_for(self._values_to_install_by_hand()):
            return NotFoundError(NotFound.MAYBE_BY_HAND, self.search, release=self.search.origin.release, paths=paths)
        mention = next(filter(None, (one.index.place_naming(name) for one in self.repositories)), None)
        kind = NotFound.NOWHERE_FOLLOWED if self._may_be_in_code(mention) else NotFound.NOWHERE
        error = NotFoundError(kind, self.search, repositories=have, what=self.search.what)
        error.mention = mention
        return error

    def _may_be_in_code(self, mention: str | None) -> bool:
        """Whether what is sought may be made by a Terraform module or a chart's template that is not followed."""
        if self.search.namespace:
            return bool(mention and TERRAFORM.search(mention.rpartition(":")[0]))
        # What has no namespace, such as a pool, often has a generated name, which no file need mention.
        return any(one.index.templates or any(map(TERRAFORM.search, one.index.texts)) for one in self.repositories)

    def _values_to_install_by_hand(self) -> Definitions:
        """Returns the values files that mention GPUs and that nothing reads, for a release that no deployer tracks.

        `helm install -f` leaves no trace of its file, so with these it cannot be said that the source is not in Git.
        Nothing ties them to the release either, so none of them is suggested as a hint.
        """
        origin = self.search.origin
        if not origin.is_from_helm or origin.deployer:
            return []
        found = []
        for repository in self.repositories:
            for values in repository.values(("gpu", "GPU")):
                if values.is_loose and is_a_values_file(values) and mentions_gpus(values):
                    found.append(values)
        return _preferring(found, lambda one: not is_a_charts_defaults(one))

    def _hint_error(self, hinter: str, hint: str) -> NotFoundError:
        if self._is_elsewhere(hint):
            return NotFoundError(NotFound.HINT_IS_ELSEWHERE, self.search, hinter=hinter, hint=hint[:200])
        path = Hint.parse(hint).path
        if any(path in one.index.skipped for one in self.repositories):
            return NotFoundError(NotFound.NOWHERE_READABLE, self.search, what=self.search.what, unreadable=[path])
        return NotFoundError(
            NotFound.HINT_FINDS_NOTHING, self.search, hinter=hinter, hint=hint[:200], what=self.search.what
        )

    def _is_elsewhere(self, hint: str) -> bool:
        repo = Hint.parse(hint).repo
        return repo is not None and not any(one.may_be(repo) for one in self.repositories)

    def _hints_for(self, definitions: Definitions) -> list[str]:
        """Returns what the `sources` setting would have to say to choose each of some definitions."""
        if len(self.repositories) > 1:
            return sorted({f"{one.repository.name}:{one.top}" for one in definitions})
        return sorted({one.top for one in definitions})


def _why_shared(chosen: SourceDefinition) -> Reason | None:
    """Says so if a tool gives the last file of a definition to other environments too, and Git has
    no deployer for it.
    """
    if chosen.deployer_path in chosen.repository.index.texts:
        return None
    return next(filter(None, (deployer.why_shared(chosen.top) for deployer in chosen.repository.deployers)), None)


def _preferring(candidates: Definitions, is_preferred: Callable[[SourceDefinition], bool]) -> Definitions:
    """Keeps the preferred candidates, or all of them if none is."""
    return list(filter(is_preferred, candidates)) or candidates
