"""What a deployer's module may say. It answers only the questions that apply to its tool."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from core.actions.changes import AddItem, Caution
from core.artifacts.definition import SourceDefinition
from core.artifacts.layers import Layered
from core.artifacts.steps import DeployerStep
from core.model.cluster.inventory import Workload
from core.model.reasons import Reason, Wording
from core.model.trees import Keys

if TYPE_CHECKING:
    from core.artifacts.repository import Repository

# What a chart may call its replicas. Instructions that may change a release's replicas count as naming them all.
ANY_REPLICAS_KEY = " replicas replicaCount minReplicas minReplicaCount"


class Installer(Wording):
    """What installs a Helm release, or applies an object, as part of a proof of source."""

    OBJECT = "the {kind} {name}"
    KUSTOMIZATION = "an entry of helmCharts in {path}"
    HELMFILE = "the helmfile {path}"
    TERRAFORM = "Terraform's {address} in {folder}"
    CHART = "the chart {folder}, which {installer} installs"


class Applier(Wording):
    APPLIES = "the {kind} {name} applies {folder} at {revision}"


class RevisionCaution(Wording):
    PINNED = "{tool} follows {revision}, so a merge changes nothing until that has this commit."


@dataclass
class Release:
    """A Helm release, and where it takes its values from."""

    definition: SourceDefinition
    """Its name, namespace and deployer. The values are laid in later."""
    layers: list[str | Layered]
    """Its values from the lowest up: each the path of a file, or what is written in the deployer itself."""
    chart_folder: str | None = None
    """Where its chart is, if that is in this repository."""
    chart_name: str = ""
    room_for_values: Layered | None = None
    """An empty layer in the deployer, where values of its own could be added."""
    parameters: Sequence[tuple[Keys, Layered]] = ()
    """Single values that overrule all layers."""


class Deployer:
    """One tool's view of one commit."""

    def __init__(self, repository: "Repository") -> None:
        self.repository = repository
        self.index = repository.index

    def objects(self, kind: str) -> Sequence[SourceDefinition]:
        """Returns the objects of a kind that the tool itself builds."""
        return ()

    def objects_like(self, kind: str, name: str) -> Sequence[SourceDefinition]:
        """Returns at least those of them that ever have a name.

        A tool with many objects can spare building the rest.
        """
        return self.objects(kind)

    def values(self, words: tuple[str, ...]) -> Sequence[SourceDefinition]:
        """Returns the sets of Helm values that the tool itself builds."""
        return ()

    def steps(self) -> Iterable[DeployerStep]:
        """Returns each object through which the tool has a cluster apply a folder of this repository."""
        return ()

    def releases(self) -> Iterable[Release]:
        """Returns the Helm releases that the tool declares."""
        return ()

    def ignore_replicas(self, source: SourceDefinition, workload: Workload) -> list[AddItem | Caution] | None:
        """Returns what makes the tool leave a workload's replicas as they are, or None if it cannot be told to."""
        return None

    def why_shared(self, path: str) -> Reason | None:
        """Says so if the tool gives a file to several environments in a way that is not followed."""
        return None


def parameter_keys(name: str) -> Keys:
    """Splits the name of a Helm parameter, such as models[0].replicas, into keys."""
    keys: list[str | int] = []
    for part in re.split(r"(?<!\\)\.", name) if name else ():
        keys.append(part.partition("[")[0].replace("\\.", "."))
        keys += map(int, re.findall(r"\[(\d{1,9})\]", part))
    return tuple(keys)
