"""Works out which kustomizations and deployers lead from a file to a cluster, and so who else would get an edit."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from core.actions.changes import DeclinedError
from core.artifacts.index import Index
from core.artifacts.paths import beside
from core.artifacts.steps import Chain, DeployerStep, Step
from core.model.reasons import Wording
from core.model.trees import list_at, mapping_at, text_at

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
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

    def __init__(self, index: Index) -> None:
        self.index = index
        self.by_folder: dict[str, Step] = {}
        self.including: dict[str, list[Step]] = defaultdict(list)
        """The kustomizations that include each file or folder."""
        self.uses: Counter[str] = Counter()
        """How many kustomizations use each patch, component or generator's file."""
        for path in index.texts:
            if posixpath.basename(path) in KUSTOMIZATION_FILES and (content := mapping_at(index.load(path), 0)):
                self.by_folder[posixpath.dirname(path)] = Step(path, (0,), content, text_at(content, "namespace"))
        for step in self.by_folder.values():
            for included in dict.fromkeys(step.files("resources", "bases", "components")):
                self.including[included].append(step)
            self.uses.update([*step.files("components"), *_patch_and_generator_files(step)])


class BuildGraph:
    """The kustomizations of a commit, with the deployers that apply their folders."""

    def __init__(self, kustomizations: Kustomizations, deployer_steps: Sequence[DeployerStep]) -> None:
        self.kustomizations = kustomizations
        self._deployers_by_folder: dict[str, list[DeployerStep]] = defaultdict(list)
        # Copies are counted before any deployer is added, so that one that applies itself is no second copy.
        for step in deployer_steps:
            step.copies = len(self.chains_above(step.path))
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
        if len(self.chains_above(path)) != 1:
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
            return step.copies == 1
        return self.serves_only(posixpath.dirname(step.path), chain)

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
