"""Which kustomizations, Flux Kustomizations and Argo CD Applications lead from a file to a cluster."""

import fnmatch
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from core.actions.changes import DeclinedError
from core.artifacts.gitops import pinned, sources_of, suspended
from core.artifacts.index import Index, beside, within
from core.model.cluster.inventory import repo_named
from core.model.trees import Keys, dig, flag_at, list_at, mapping_at, text_at

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
PATCH_KEYS = ("patchesStrategicMerge", "patches", "patchesJson6902")
# By convention these are for others to build on, even while only one does.
BASES = {"base", "bases", "_base", "upstream"}
# Folders that include each other in a diamond multiply the ways through them.
MOST_CHAINS = 2000


@dataclass(eq=False)
class Step:
    """A kustomization, or a deployer, which can do the same things to what it applies."""

    path: str
    keys: Keys
    content: dict[str, Any]
    namespace: str = ""
    deployer: str | None = None
    default_namespace: str = ""
    recurses: bool = False
    can_patch: bool = True
    copies: int = 1
    """How many environments share this deployer."""
    application: dict[str, Any] = field(default_factory=dict)
    folder: str = ""
    """What a deployer applies."""
    directory: dict[str, Any] = field(default_factory=dict)
    cautions: tuple[str, ...] = ()

    def applies(self, path: str) -> bool:
        """Whether Argo CD's include and exclude let a file of its folder through."""
        name = posixpath.relpath(path, self.folder or ".")
        include, exclude = (text_at(self.directory, key).strip("{}").split(",") for key in ("include", "exclude"))
        is_in = not any(include) or any(fnmatch.fnmatchcase(name, glob.strip()) for glob in include)
        return is_in and not any(fnmatch.fnmatchcase(name, glob.strip()) for glob in exclude)

    @property
    def components(self) -> list[str]:
        if self.deployer:
            return [within(self.folder, str(entry)) for entry in list_at(self.content, "components")]
        return list(self.files("components"))

    def files(self, *keys: str) -> Iterator[str]:
        return (beside(self.path, str(entry)) for key in keys for entry in list_at(self.content, key))


Chain = tuple[Step, ...]
"""From the step that reads a file to the one that nothing includes."""


class Builds:
    def __init__(self, index: Index, repo: str | None) -> None:
        self.index, self.repo = index, repo
        self.kustomizations = {
            posixpath.dirname(path): Step(path, (0,), content, text_at(content, "namespace"))
            for path in index.texts
            if posixpath.basename(path) in KUSTOMIZATIONS and (content := mapping_at(index.load(path), 0))
        }
        self._parents: dict[str, list[Step]] = defaultdict(list)
        self.uses: Counter[str] = Counter()
        """How many kustomizations use each patch, component or generator's file."""
        for step in self.kustomizations.values():
            for target in dict.fromkeys(step.files("resources", "bases", "components")):
                self._parents[target].append(step)
            self.uses.update([*step.files("components"), *_other_files(step)])
        self._deployers: dict[str, list[Step]] = defaultdict(list)
        # Counted before any is added, so that a deployer that applies itself is no second copy.
        for folder, step in list(self._find_deployers()):
            self._deployers[folder].append(step)

    def chains(self, path: str) -> list[Chain]:
        """Every way that a file is applied. None for a patch, or a file that its folder's kustomization leaves out."""
        left_out = posixpath.dirname(path) in self.kustomizations or self.uses[path]
        chains = [] if left_out and path not in self._parents else self.above(path)
        return [chain for chain in chains if not chain or chain[0].applies(path)]

    def owns(self, path: str, chain: Chain) -> bool:
        """Whether a file, or a kustomization's folder, serves this one chain alone."""
        in_base = any(part in BASES for part in path.split("/")[-3:])
        built_on = in_base and any(not s.deployer and not set(s.path.split("/")) & BASES for s in chain)
        return len(self.above(path)) == 1 and not built_on and all(step.copies == 1 for step in chain)

    def owns_step(self, step: Step, chain: Chain) -> bool:
        return step.copies == 1 if step.deployer else self.owns(posixpath.dirname(step.path), chain)

    def above(self, path: str, below: Chain = ()) -> list[Chain]:
        chains: list[Chain] = []
        included = [step for step in self._parents.get(path, ()) if step not in below]
        for step in included:
            chains += self.above(posixpath.dirname(step.path), (*below, step))
            if len(chains) > MOST_CHAINS:
                raise DeclinedError(f"{path} is included in over {MOST_CHAINS:,} ways")
        deployers = self._deployers.get(path) or ([] if included else self._covering(path))
        return [*chains, *((*below, step) for step in deployers)] or [below]

    def _covering(self, path: str) -> list[Step]:
        """The nearest deployers of a folder that has no kustomization, and so is applied whole."""
        folder = path
        while folder:
            folder = posixpath.dirname(folder)
            if folder in self.kustomizations:
                break
            is_direct = folder == posixpath.dirname(path) and path in self.index.texts
            if steps := [step for step in self._deployers.get(folder, ()) if step.recurses or is_direct]:
                return steps
        return []

    def _find_deployers(self) -> Iterator[tuple[str, Step]]:
        urls = {
            text_at(one, "metadata", "name"): text_at(one, "spec", "url")
            for *_, one in self.index.documents("GitRepository")
        }
        for path, keys, content in self.index.documents("Kustomization"):
            if text_at(content, "apiVersion").startswith("kustomize.toolkit.fluxcd.io/") and not self.uses[path]:
                spec = mapping_at(content, "spec")
                folder, source = within("", text_at(spec, "path")), text_at(spec, "sourceRef", "name")
                # The root of a source that is unknown here is likelier a tenant's repository than this one.
                if self.is_here({"repoURL": urls[source]}) if source in urls else folder or source == "flux-system":
                    step = Step(path, (*keys, "spec"), spec, text_at(spec, "targetNamespace"), recurses=True)
                    step.cautions = tuple(suspended(spec))
                    yield folder, self._deploying(step, content, folder)
        for path, at, content in self.index.documents("Application"):
            for keys, source in sources_of(content) if not self.uses[path] else ():
                folder = within("", text_at(source, "path"))
                if dig(source, "path") and self.is_here(source) and folder not in self.index.charts:
                    yield folder, self._deploying(self._argo(path, (*at, *keys), source, content), content, folder)

    def _argo(self, path: str, keys: Keys, source: Any, application: dict[str, Any]) -> Step:
        return Step(
            path,
            (*keys, "kustomize"),
            mapping_at(source, "kustomize"),
            text_at(source, "kustomize", "namespace"),
            default_namespace=text_at(application, "spec", "destination", "namespace"),
            recurses=bool(flag_at(source, "directory", "recurse")),
            can_patch=within("", text_at(source, "path")) in self.kustomizations,
            application=application,
            directory=mapping_at(source, "directory"),
            cautions=tuple(pinned(source)),
        )

    def _deploying(self, step: Step, content: dict[str, Any], folder: str) -> Step:
        step.folder = folder
        step.deployer, step.copies = text_at(content, "metadata", "name") or "?", len(self.above(step.path))
        return step

    def is_here(self, source: Any) -> bool:
        """Whether an Application's source is this repository. A local checkout may be any."""
        return self.repo is None or repo_named(text_at(source, "repoURL")) in (None, self.repo.lower())


def generator_files(generator: Any) -> dict[str, str]:
    """The path of each file that becomes a key of a ConfigMap, by that key."""
    pairs = (str(entry).rpartition("=") for entry in list_at(generator, "files"))
    return {key or posixpath.basename(path): path for key, _, path in pairs}


def _other_files(step: Step) -> Iterator[str]:
    for entry in (entry for key in (*PATCH_KEYS, "replacements") for entry in list_at(step.content, key)):
        yield beside(step.path, entry if isinstance(entry, str) else text_at(entry, "path"))
    for generator in list_at(step.content, "configMapGenerator"):
        for path in [*list_at(generator, "envs"), *generator_files(generator).values()]:
            yield beside(step.path, str(path))
