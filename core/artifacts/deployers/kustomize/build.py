"""Takes one object up one chain of kustomizations, and does to it what Kustomize would at each step."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from core.artifacts.definition import SourceDefinition, Stage
from core.artifacts.deployers.kustomize.generators import generated_config_map
from core.artifacts.deployers.kustomize.graph import BuildGraph, Kustomizations, file_of_entry
from core.artifacts.deployers.kustomize.patches import patches_for
from core.artifacts.layers import Layered, Spot
from core.artifacts.steps import Chain, DeployerStep, Step, Unfollowed
from core.model.trees import dig, list_at, text_at

if TYPE_CHECKING:
    from core.artifacts.repository import Repository

# The kinds that a kustomization's `replicas` field reaches.
SCALED_KINDS = ("Deployment", "StatefulSet")


@dataclass
class ObjectBuild:
    """One object on its way up one chain. In its methods, `own` says whether a step serves this chain alone."""

    graph: BuildGraph
    chain: Chain
    path: str
    value: Layered
    is_generated: bool = False
    is_deleted: bool = False
    names: set[str] = field(default_factory=set)
    """Every name that it has had, since a patch may name an object as it was in any earlier step."""
    namespaces: set[str] = field(default_factory=set)
    unfollowed: list[Unfollowed] = field(default_factory=list)

    def run(self, repository: "Repository") -> SourceDefinition | None:
        """Returns the object as the cluster gets it, or None if a patch deletes it."""
        stages = []
        for depth, step in enumerate(self.chain):
            own = self.graph.step_serves_only(step, self.chain)
            stages.append(Stage(step, own, self._metadata("name")))
            self._apply(step, own, depth, self.chain)
        if self.is_deleted:
            return None

        deployer = self.chain[-1] if self.chain and isinstance(self.chain[-1], DeployerStep) else None
        namespace = self._metadata("namespace") or (deployer.default_namespace if deployer else "")
        name = self._metadata("name")
        for variable, value in deployer.variables.items() if deployer else ():
            name = name.replace(f"${{{variable}}}", value)
            namespace = namespace.replace(f"${{{variable}}}", value)
        return SourceDefinition(
            repository=repository,
            value=self.value,
            path=self.path,
            name=name,
            namespace=namespace if namespace and "$" not in namespace else None,  # an unset variable could be any
            stages=tuple(stages),
            deployer=deployer.name if deployer else None,
            deployer_path=deployer.path if deployer else "",
            is_live=bool(deployer and deployer.is_live),
            applied_by=deployer.applied_by if deployer else None,
            destination=deployer.destination if deployer else "",
            paths=(self.path, *(step.path for step in self.chain if step.is_in_git)),
            is_generated=self.is_generated,
            unfollowed=tuple(self.unfollowed),
            cautions=deployer.cautions if deployer else (),
        )

    @property
    def _kustomizations(self) -> Kustomizations:
        return self.graph.kustomizations

    def _metadata(self, key: str) -> str:
        return text_at(self.value.content, "metadata", key)

    def _apply(self, step: Step, own: bool, depth: int, seen: Chain) -> None:
        """Applies one step and its components, in Kustomize's order.

        `seen` keeps a loop of components from recursing.
        """
        self.names.add(self._metadata("name"))
        self.namespaces.add(self._metadata("namespace"))
        self._merge_generators(step, own, depth)
        for folder in step.components:
            component = self._kustomizations.by_folder.get(folder)
            if component and component not in seen:
                self._apply(component, own and self._kustomizations.uses[folder] == 1, depth, (*seen, component))
        self._patch(step, own, depth, late=False)
        self._rename(step)
        self._patch(step, own, depth + 1, late=True)
        self._set_replicas(step, own, depth)
        self._note_unfollowed(step)

    def _merge_generators(self, step: Step, own: bool, depth: int) -> None:
        """Applies the generators of a step that merge into this ConfigMap, or replace its data."""
        if self.value.content["kind"] != "ConfigMap":
            return
        for position, generator in enumerate(list_at(step.content, "configMapGenerator")):
            behavior = text_at(generator, "behavior")
            if behavior not in ("merge", "replace") or generator.get("name") not in self.names:
                continue
            if behavior == "replace":
                self.value = self.value.with_value(("data",), None)
            data = generated_config_map(step, position, self._kustomizations, own, depth).find("data")
            self.value = self.value.under(Layered.joined({"data": data} if data else {}, ()))

    def _patch(self, step: Step, own: bool, depth: int, late: bool) -> None:
        """Applies those of a step's patches that come before its renaming, or with `late`, those that come after."""
        for patch in patches_for(self.names, step, self._kustomizations):
            if patch.is_late != late:
                continue
            selects = patch.selects(self.value.content, self.names, self.namespaces)
            if selects and dig(patch.content, "$patch") == "delete":
                self.is_deleted = True
            elif selects:
                spot = patch.spot._replace(own=own and patch.spot.own and patch.is_for_one_object, depth=depth)
                self.value = patch.applied_to(self.value, spot)
                self.names.add(self._metadata("name"))
            if selects is None or (selects and not patch.can_be_followed):
                self.unfollowed.append(Unfollowed(patch.spot.path, str(patch.content or "")))

    def _rename(self, step: Step) -> None:
        name = text_at(step.content, "namePrefix") + self._metadata("name") + text_at(step.content, "nameSuffix")
        for key, value in (("name", name), ("namespace", step.namespace)):
            if value and value != self._metadata(key):
                self.value = self.value.with_value(("metadata", key), Layered(value, ()))
        self.names.add(name)

    def _set_replicas(self, step: Step, own: bool, depth: int) -> None:
        if self.value.content["kind"] not in SCALED_KINDS:
            return
        for position in sorted(step.replica_entries[name] for name in self.names if name in step.replica_entries):
            keys = ("replicas", position, "count")
            spot = Spot(step.path, (*step.keys, *keys), own, depth)
            self.value = self.value.with_value(("spec", "replicas"), Layered(dig(step.content, *keys), (spot,)))

    def _note_unfollowed(self, step: Step) -> None:
        """Notes a step's replacements and plug-ins. They are not followed, so a field they mention is not touched."""
        if isinstance(step, DeployerStep):
            self.unfollowed += step.unfollowed
        if step.is_unreadable:
            self.unfollowed.append(Unfollowed(step.path, ""))
        texts = self._kustomizations.index.texts
        for entry in [*list_at(step.content, "replacements"), *list_at(step.content, "transformers")]:
            is_inline = not isinstance(entry, str) and not text_at(entry, "path")
            files = [] if is_inline else [file_of_entry(step, entry)]
            if files and files[0] in self._kustomizations.by_folder:
                files += self._kustomizations.by_folder[files[0]].files("resources")
            where = files[0] if files and files[0] in texts else step.path
            self.unfollowed.append(Unfollowed(where, " ".join([str(entry), *(texts.get(file, "") for file in files)])))
