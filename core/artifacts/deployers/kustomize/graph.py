"""Works out which kustomizations and deployers lead from a file to a cluster, and so who else would get an edit."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from core.actions.changes import DeclinedError
from core.artifacts.mentions import Mentions
from core.artifacts.paths import beside, folders_above, is_kustomization
from core.artifacts.steps import Chain, DeployerStep, Step
from core.artifacts.unreadable import named_by_kustomization
from core.model.reasons import Wording
from core.model.trees import list_at, mapping_at, text_at

if TYPE_CHECKING:
    from core.artifacts.repository import Repository

INCLUDE_KEYS = ("resources", "bases", "components")
# The fields that list patches, in the order in which Kustomize applies them.
PATCH_KEYS = ("patchesStrategicMerge", "patches", "patchesJson6902")
# By convention, folders of these names are for others to build on, even while only one does.
BASE_FOLDERS = {"base", "bases", "_base", "upstream"}
# Folders that include each other in a diamond multiply the ways through them.
MOST_CHAINS = 2000


class GraphDecline(Wording):
    TOO_MANY_WAYS = "{path} is included in over {most:,} ways"


class Kustomizations:
    """All kustomizations of a commit, and what each of them names."""

    def __init__(self, repository: "Repository") -> None:
        self.index = repository.index
        self.by_folder: dict[str, Step] = {}
        self.including: dict[str, list[Step]] = defaultdict(list)
        """The kustomizations that include each file or folder."""
        self.uses: Counter[str] = Counter()
        """How many kustomizations use each patch, component or generator's file."""
        self.remote_bases: dict[str, str] = {}
        """The files and folders that are included by this repository's address, each with a file that does so."""
        self.suspected: list[str] = []
        """The files that unreadable kustomizations may use."""
        self.may_use_anything: list[str] = []
        """The kustomizations of which nothing at all can be read."""
        for path in dict.fromkeys(filter(is_kustomization, [*self.index.texts, *self.index.skipped])):
            self._read(path)
        for step in self.by_folder.values():
            for included in dict.fromkeys(map(self.index.links.resolve, step.files(*INCLUDE_KEYS))):
                self.including[included].append(step)
            self.uses.update([*step.files("components"), *_patch_and_generator_files(step)])
        for path, content in self._own_and_neighbours(repository):
            for address in [entry for key in INCLUDE_KEYS for entry in list_at(content, key)]:
                if base := repository.path_at(str(address)):
                    self.remote_bases[base] = path

    def _read(self, path: str) -> None:
        folder = posixpath.dirname(path)
        content = mapping_at(self.index.load(path), 0)
        if path not in self.index.skipped:
            if content:
                self.by_folder[folder] = Step(path, (0,), content, text_at(content, "namespace"))
            return
        named = named_by_kustomization(self.index, path)
        if named is None:
            self.may_use_anything.append(path)
        resources = [posixpath.relpath(one, folder or ".") for one in named or ()]
        self.by_folder[folder] = Step(path, (0,), {"resources": resources}, is_unreadable=True)
        files = [one for one in named or () if one in self.index.texts]
        self.suspected += files
        self.uses.update(files)  # each may be a patch

    def _own_and_neighbours(self, repository: "Repository") -> Iterator[tuple[str, Any]]:
        """Yields every kustomization of this repository and of the others in the settings, with where it is."""
        for step in self.by_folder.values():
            yield step.path, step.content
        for name, index in repository.neighbours:
            for path in filter(is_kustomization, index.texts):
                yield f"{name}:{path}", mapping_at(index.load(path), 0)


class BuildGraph:
    """The kustomizations of a commit, with the deployers that apply their folders."""

    def __init__(
        self, kustomizations: Kustomizations, deployer_steps: Sequence[DeployerStep], mentions: Mentions
    ) -> None:
        self._mentions = mentions
        self.kustomizations = kustomizations
        self._deployers_by_folder: dict[str, list[DeployerStep]] = defaultdict(list)
        self.live_steps = [step for step in deployer_steps if step.is_live]
        self._serves_one: dict[str, bool] = {}
        # Copies are counted before any deployer is added, so that one that applies itself is no second copy.
        for step in deployer_steps:
            step.copies = len(self.chains_above(step.path)) if step.is_in_git else 1
        for step in deployer_steps:
            self._deployers_by_folder[step.folder].append(step)

    def chains_applying(self, path: str) -> list[Chain]:
        """Returns every way in which a file is applied.

        A patch, or a file that its kustomization leaves out, has none.
        """
        could_be_left_out = posixpath.dirname(path) in self.kustomizations.by_folder or self.kustomizations.uses[path]
        if could_be_left_out and path not in self.kustomizations.including:
            return []
        chains = []
        for chain in self.chains_above(path):
            if not chain or not isinstance(chain[0], DeployerStep) or chain[0].applies(path):
                chains.append(chain)
        return chains

    def chains_above(self, path: str, below: Chain = ()) -> list[Chain]:
        """Returns every way up from a file or folder. If nothing includes or deploys it, that is one empty chain."""
        including = [step for step in self.kustomizations.including.get(path, ()) if step not in below]
        chains: list[Chain] = []
        for step in including:
            chains += self.chains_above(posixpath.dirname(step.path), (*below, step))
            if len(chains) > MOST_CHAINS:
                raise DeclinedError(GraphDecline.TOO_MANY_WAYS, path=path, most=MOST_CHAINS)

        deployers = self._deployers_by_folder.get(path, [])
        if not deployers and not including:
            deployers = self._deployers_of_a_plain_parent(path)
        chains += [(*below, step) for step in deployers]
        return chains or [below]

    def serves_only(self, path: str, chain: Chain) -> bool:
        """Whether a file, or a kustomization's folder, serves one chain and no other environment."""
        if path not in self._serves_one:
            self._serves_one[path] = self._has_one_way_up(path)
        if not self._serves_one[path]:
            return False
        if any(isinstance(step, DeployerStep) and step.copies != 1 for step in chain):
            return False
        is_in_a_base = not BASE_FOLDERS.isdisjoint(path.split("/")[-3:])
        overlays = [step for step in chain if not isinstance(step, DeployerStep)]
        is_built_on = any(BASE_FOLDERS.isdisjoint(step.path.split("/")) for step in overlays)
        return not (is_in_a_base and is_built_on)

    def step_serves_only(self, step: Step, chain: Chain) -> bool:
        """Whether a step of a chain serves no other environment."""
        if isinstance(step, DeployerStep):
            return step.copies == 1 and step.is_in_git and not self.kustomizations.index.links.leading_to(step.path)
        return self.serves_only(posixpath.dirname(step.path), chain)

    def unfollowed_user(self, path: str, chain: Chain) -> str | None:
        """Returns a file that is not followed, and that may use a path or a folder on its one way up."""
        folders = [posixpath.dirname(step.path) for step in chain if not isinstance(step, DeployerStep)]
        *bases, top = dict.fromkeys([path, *folders])
        if of_a_base := self._mentions.of(bases):
            return of_a_base[0].path
        places = [top] if top in self.kustomizations.by_folder else list(folders_above(top))
        deployer = chain[-1] if chain else None
        if not isinstance(deployer, DeployerStep):
            return self._mentions.other_user(places, ())
        names = None if deployer.is_in_git else (deployer.name, deployer.default_namespace)
        return self._mentions.other_user(places, names)

    def _has_one_way_up(self, path: str) -> bool:
        """Whether one chain alone leads up from a path, and no link, remote base or unfollowed file adds another."""
        chains = self.chains_above(path)
        if len(chains) != 1 or self.unfollowed_user(path, chains[0]):
            return False
        kustomizations = [step.path for step in chains[0] if not isinstance(step, DeployerStep)]
        if path in self.kustomizations.by_folder:
            kustomizations.append(self.kustomizations.by_folder[path].path)
        if any(map(self.kustomizations.index.links.leading_to, [path, *kustomizations])):
            return False
        return self.kustomizations.remote_bases.keys().isdisjoint([path, *map(posixpath.dirname, kustomizations)])

    def _deployers_of_a_plain_parent(self, path: str) -> list[DeployerStep]:
        """Returns the nearest deployers of a folder above a path that has no kustomization, and so is applied whole."""
        folder = path
        while folder:
            folder = posixpath.dirname(folder)
            if folder in self.kustomizations.by_folder:
                break
            is_a_file_in_it = folder == posixpath.dirname(path) and path in self.kustomizations.index.texts
            steps = [step for step in self._deployers_by_folder.get(folder, ()) if step.recurses or is_a_file_in_it]
            if steps:
                return steps
        return []


def generator_files(generator: Any) -> dict[str, str]:
    """Returns the path of each file that a generator makes a key of, by that key. An entry is PATH or KEY=PATH."""
    files = {}
    for entry in list_at(generator, "files"):
        key, _, path = str(entry).rpartition("=")
        files[key or posixpath.basename(path)] = path
    return files


def file_of_entry(step: Step, entry: Any) -> str:
    """Returns the file that an entry of a kustomization's list names, whether as plain text or under `path`."""
    return beside(step.path, entry if isinstance(entry, str) else text_at(entry, "path"))


def _patch_and_generator_files(step: Step) -> Iterator[str]:
    for key in (*PATCH_KEYS, "replacements"):
        for entry in list_at(step.content, key):
            yield file_of_entry(step, entry)
    for generator in list_at(step.content, "configMapGenerator"):
        for path in [*list_at(generator, "envs"), *generator_files(generator).values()]:
            yield beside(step.path, str(path))
