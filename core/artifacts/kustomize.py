"""Works out what Kustomize would make of one object, without running it or anything else in the repository."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from core.artifacts.builds import Builds, Chain, Step
from core.artifacts.definition import SourceDefinition, Stage
from core.artifacts.generators import generated
from core.artifacts.gitops import argo_overrides
from core.artifacts.index import beside
from core.artifacts.layers import Layered, Spot
from core.artifacts.patches import Patch, patches_of
from core.model.trees import dig, list_at, text_at

SCALED = ("Deployment", "StatefulSet")


@dataclass
class BuiltObjects:
    """Every object of one commit, once for each environment that gets it."""

    builds: Builds
    _by_kind: dict[str, list[SourceDefinition]] = field(default_factory=dict)
    _patches: dict[Step, list[Patch]] = field(default_factory=dict)

    def of_kind(self, kind: str) -> list[SourceDefinition]:
        if kind not in self._by_kind:
            ways = [*self._written(kind), *(self._generated() if kind == "ConfigMap" else ())]
            self._by_kind[kind] = [defined for way in ways if (defined := way.follow())]
        return self._by_kind[kind]

    def patches(self, step: Step) -> list[Patch]:
        if step not in self._patches:
            self._patches[step] = list(patches_of(step, self.builds))
        return self._patches[step]

    def _written(self, kind: str) -> Iterator["_Way"]:
        for path, keys, content in self.builds.index.documents(kind):
            for chain in self.builds.chains(path):
                spot = Spot(path, keys, self.builds.owns(path, chain))
                yield _Way(self, chain, path, Layered(content, (spot,)))

    def _generated(self) -> Iterator["_Way"]:
        for folder, step in self.builds.kustomizations.items():
            for n, generator in enumerate(list_at(step.content, "configMapGenerator")):
                for above in self.builds.above(folder) if dig(generator, "behavior") in (None, "create") else ():
                    chain = (step, *above)
                    value = generated(step, n, self.builds, self.builds.owns_step(step, chain), 0)
                    yield _Way(self, chain, step.path, value, is_generated=True)


@dataclass
class _Way:
    """One object on its way up one chain."""

    objects: BuiltObjects
    chain: Chain
    path: str
    value: Layered
    is_generated: bool = False
    deleted: bool = False
    names: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    unfollowed: list[tuple[str, str]] = field(default_factory=list)

    def follow(self) -> SourceDefinition | None:
        stages = []
        for depth, step in enumerate(self.chain):
            stages.append(Stage(step, self.builds.owns_step(step, self.chain), self._metadata("name")))
            self._transform(step, stages[-1].own, depth, self.chain)
        top = self.chain[-1] if self.chain else None
        namespace = self._metadata("namespace") or (top.default_namespace if top else "")
        defined = SourceDefinition(
            builds=self.builds,
            value=self.value,
            path=self.path,
            name=self._metadata("name"),
            namespace=namespace if namespace and "$" not in namespace else None,  # a variable could be any
            stages=tuple(stages),
            deployer=top.deployer if top else None,
            paths=(self.path, *(step.path for step in self.chain)),
            is_generated=self.is_generated,
            unfollowed=tuple(self.unfollowed),
            cautions=top.cautions if top else (),
        )
        return None if self.deleted else defined

    @property
    def builds(self) -> Builds:
        return self.objects.builds

    def _metadata(self, key: str) -> str:
        return text_at(self.value.content, "metadata", key)

    def _transform(self, step: Step, own: bool, depth: int, seen: Chain) -> None:
        """A patch may name an object as it is, or as it was in any earlier step."""
        self.names.add(self._metadata("name"))
        self.namespaces.add(self._metadata("namespace"))
        self._merge_generators(step, own, depth)
        for folder in step.components:
            if (component := self.builds.kustomizations.get(folder)) and component not in seen:
                self._transform(component, own and self.builds.uses[folder] == 1, depth, (*seen, component))
        self._patch(step, own, depth, late=False)
        self._rename(step)
        self._patch(step, own, depth + 1, late=True)
        self._scale(step, own, depth)
        self._note_the_rest(step)

    def _merge_generators(self, step: Step, own: bool, depth: int) -> None:
        generators = list_at(step.content, "configMapGenerator") if self.value.content["kind"] == "ConfigMap" else ()
        for n, generator in enumerate(generators):
            if (how := text_at(generator, "behavior")) in ("merge", "replace") and generator.get("name") in self.names:
                data = generated(step, n, self.builds, own, depth).find("data")
                upper = Layered.joined({"data": data} if data else {}, ())
                self.value = (self.value if how == "merge" else self.value.with_value(("data",), None)).under(upper)

    def _patch(self, step: Step, own: bool, depth: int, late: bool) -> None:
        for patch in self.objects.patches(step):
            selects = patch.is_late == late and patch.selects(self.value.content, self.names, self.namespaces)
            if selects and dig(patch.content, "$patch") == "delete":
                self.deleted = True
            elif selects:
                spot = patch.spot._replace(own=own and patch.spot.own and patch.is_for_one, depth=depth)
                self.value = patch.applied_to(self.value, spot)
                self.names.add(self._metadata("name"))
            if selects is None or (selects and not patch.is_simple):
                self.unfollowed.append((patch.spot.path, str(patch.content or "")))

    def _rename(self, step: Step) -> None:
        name = text_at(step.content, "namePrefix") + self._metadata("name") + text_at(step.content, "nameSuffix")
        for key, value in (("name", name), ("namespace", step.namespace)):
            if value and value != self._metadata(key):
                self.value = self.value.with_value(("metadata", key), Layered(value, ()))
        self.names.add(name)

    def _scale(self, step: Step, own: bool, depth: int) -> None:
        for n, entry in enumerate(list_at(step.content, "replicas") if self.value.content["kind"] in SCALED else ()):
            if text_at(entry, "name") in self.names:
                spot = Spot(step.path, (*step.keys, "replicas", n, "count"), own, depth)
                self.value = self.value.with_value(("spec", "replicas"), Layered(entry.get("count"), (spot,)))

    def _note_the_rest(self, step: Step) -> None:
        """Replacements and plug-ins are not followed, so a field that they mention is not touched."""
        index = self.builds.index
        self.unfollowed += argo_overrides(index, step.folder, step.deployer or "") if step.application else ()
        for entry in (entry for key in ("replacements", "transformers") for entry in list_at(step.content, key)):
            path = beside(step.path, entry if isinstance(entry, str) else text_at(entry, "path") or "?")
            inside = self.builds.kustomizations.get(path)
            files = [path, *(inside.files("resources") if inside else ())]
            where = path if path in index.texts else step.path
            self.unfollowed.append((where, " ".join([str(entry), *(index.texts.get(file, "") for file in files)])))
