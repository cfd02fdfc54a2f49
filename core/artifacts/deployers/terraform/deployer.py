"""Makes definitions of Terraform's resources: each under its own type, and as the Kubernetes
objects that it applies.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from core.actions.changes import Caution
from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.deployer import Deployer, Installer, Release, parameter_keys
from core.artifacts.deployers.terraform.environments import Code
from core.artifacts.deployers.terraform.ownership import Ownership
from core.artifacts.deployers.terraform.resources import Expansion, Resource
from core.artifacts.deployers.terraform.scope import ROOT
from core.artifacts.formats.format import is_computed
from core.artifacts.layers import Layered
from core.artifacts.paths import within
from core.model.base import replace
from core.model.reasons import Reason, Wording
from core.model.trees import Keys, text_at

# The Kubernetes provider's own resources for workloads. Each has a twin that ends in "_v1".
WORKLOAD_TYPES = {"kubernetes_deployment": "Deployment", "kubernetes_stateful_set": "StatefulSet"}
MANIFEST_ARGUMENTS = {"kubernetes_manifest": "manifest", "kubectl_manifest": "yaml_body"}
# These are read to find Helm's releases, which is never worth expanding all Terraform for.
NOT_LOOKED_FOR = ("Application", "ApplicationSet", "Kustomization", "OCIRepository")
APPLIES_OBJECTS = re.compile(r'"(kubernetes_(deployment|stateful_set|manifest)|kubectl_manifest)')


class TerraformNote(Wording):
    APPLY_IT = (
        "After the merge, someone must apply {where} with Terraform or OpenTofu. "
        "A -var flag or a TF_VAR_ variable may overrule the files."
    )
    UNCALLED = "it lies in a module that nothing in the repository calls"
    COUNT_IS_ZERO = "its count is 0, going by the files"


class Terraform(Deployer):
    def objects(self, kind: str) -> list[SourceDefinition]:
        """Returns the resources of a type, such as "aws_eks_node_group" or "module", or the objects of a kind."""
        if kind.islower():
            off = [self._definition(resource) for resource in self._expansion.switched_off if resource.type == kind]
            return [*self._applied(kind), *(one.doubted(Reason(TerraformNote.COUNT_IS_ZERO)) for one in off)]
        return [] if kind in NOT_LOOKED_FOR else self._kubernetes_objects.get(kind, [])

    def releases(self) -> Iterator[Release]:
        if any('"helm_release"' in text for text in self._texts):
            yield from map(self._release, self._applied("helm_release"))

    def _applied(self, resource_type: str) -> list[SourceDefinition]:
        return [self._definition(one) for one in self._expansion.resources if one.type == resource_type]

    @cached_property
    def _texts(self) -> list[str]:
        return [text for path, text in self.index.texts.items() if path.endswith((".tf", ".tofu"))]

    @cached_property
    def _expansion(self) -> Expansion:
        return Expansion(Code(self.repository)).run()

    def _definition(self, resource: Resource) -> SourceDefinition:
        environment = resource.environment
        folder = environment.root or "the top folder"
        where = f"{folder} for {environment.own_file}" if environment.own_file else folder
        value = Ownership(self._expansion).layered(resource)
        is_a_library = "modules" in environment.root.split("/") and not environment.files
        return SourceDefinition(
            self.repository,
            value,
            path=environment.own_file or resource.paths[0],
            name=text_at(value.content, "name"),
            namespace=None,
            installed_by=Reason(Installer.TERRAFORM, address=resource.address, folder=folder),
            environment=(environment.root,),
            doubt=Reason(TerraformNote.UNCALLED) if is_a_library else None,
            paths=(*resource.paths, *environment.files),
            cautions=(Caution(TerraformNote.APPLY_IT, where=where),),
        )

    @cached_property
    def _kubernetes_objects(self) -> dict[str, list[SourceDefinition]]:
        by_kind = defaultdict(list)
        for resource in self._expansion.resources if any(map(APPLIES_OBJECTS.search, self._texts)) else ():
            if resource.type.removesuffix("_v1") not in (*WORKLOAD_TYPES, *MANIFEST_ARGUMENTS):
                continue
            definition = self._definition(resource)
            if manifest := _manifest_in(definition.value, resource.type):
                name = text_at(manifest.content, "metadata", "name")
                namespace = _namespace(text_at(manifest.content, "metadata", "namespace"))
                found = replace(definition, value=manifest, name=name, namespace=namespace)
                by_kind[text_at(manifest.content, "kind")].append(found)
        return by_kind

    def _release(self, resource: SourceDefinition) -> Release:
        layers: list[str | Layered] = []
        unread = []
        values = resource.value.find("values") or Layered([], ())
        for entry in values.children().values() if isinstance(values.content, list) else [values]:
            spot = entry.spots[-1]
            if not spot.keys and spot.path in self.index.texts and entry.content == self.index.texts[spot.path]:
                layers.append(spot.path)
            elif parsed := _parsed(entry):
                layers.append(parsed)
            else:
                unread.append("an expression in its Terraform")
        namespace = _namespace(text_at(resource.content, "namespace"))
        chart = text_at(resource.content, "chart")
        folder = (
            within("", chart.removeprefix(ROOT)) if chart.startswith(ROOT) else within(resource.environment[0], chart)
        )
        return Release(
            replace(resource, namespace=namespace, unread_layers=tuple(unread)),
            layers,
            chart_folder=folder if folder in self.index.charts else None,
            chart_name=posixpath.basename(chart),
            parameters=list(_parameters(resource.value)),
        )


def _namespace(written: str) -> str | None:
    """Returns a resource's namespace. The providers put one that names none in `default`."""
    return None if is_computed(written) else written or "default"


def _parsed(value: Layered) -> Layered | None:
    """Returns a map as it is, or the YAML in a string."""
    parsed = value if isinstance(value.content, dict) else value.parsed_as_yaml()
    return parsed if parsed and isinstance(parsed.content, dict) else None


def _manifest_in(arguments: Layered, resource_type: str) -> Layered | None:
    if kind := WORKLOAD_TYPES.get(resource_type.removesuffix("_v1")):
        header = Layered({"apiVersion": "apps/v1", "kind": kind}, ())
        return Layered.joined(arguments.children() | header.children(), arguments.spots)
    manifest = arguments.find(MANIFEST_ARGUMENTS.get(resource_type, ""))
    return _parsed(manifest) if manifest else None


def _parameters(release: Layered) -> Iterator[tuple[Keys, Layered]]:
    """Yields each `set` of a helm_release, whether it has one block, several, or a list."""
    entries = release.find("set") or Layered([], ())
    for entry in entries.children().values() if isinstance(entries.content, list) else [entries]:
        value = entry.find("value")
        if value and (keys := parameter_keys(text_at(entry.content, "name"))):
            yield keys, value
