"""Reads what a hint, or a definition's own path, says about whose that definition is.

A hint is PATH or OWNER/NAME:PATH, from an annotation, a deployer or the `sources` setting.
"""

import re
from typing import NamedTuple

from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.deployers.kustomize.graph import BASE_FOLDERS
from core.artifacts.paths import is_under, within
from core.artifacts.steps import DeployerStep

SHARED_FOLDERS = {*BASE_FOLDERS, "common", "shared", "all"}
SAMPLE_FOLDERS = {"docs", "doc", "examples", "example", "samples", "testdata"}
ARCHIVE_FOLDER = re.compile(
    r"[._]?(archived?|archives|attic|deprecated|disabled|graveyard|old|retired|unused)", re.IGNORECASE
)
# The folders in one of these are environments, of which a cluster runs one.
ENVIRONMENT_FOLDERS = {"clusters", "environments", "envs", "overlays"}
MENTIONS_GPUS = re.compile(r"gpu|nvidia\.com/|amd\.com/", re.IGNORECASE)


class Hint(NamedTuple):
    repo: str | None
    path: str

    @classmethod
    def parse(cls, text: str) -> "Hint":
        repo, _, path = text.strip().rpartition(":")
        return cls(repo.lower() or None, within("", path.replace("\\", "/")))


def is_at(definition: SourceDefinition, *hints: str) -> bool:
    """Whether any file that a definition is built from lies where any of some hints point."""
    for hint in map(Hint.parse, hints):
        is_this_repo = hint.repo is None or definition.repository.may_be(hint.repo)
        if is_this_repo and any(is_under(path, hint.path) for path in definition.paths):
            return True
    return False


def path_words(definition: SourceDefinition) -> set[str]:
    """Returns the names of the folders and files that a definition is built from, without suffixes or "values"."""
    paths = (definition.path,) if definition.is_loose else definition.paths
    return {re.sub("^values-|-values$", "", word) for path in paths for word in re.split(r"[/.]", path)}


def path_spells(definition: SourceDefinition, name: str | None) -> bool:
    """Whether a definition's paths spell a name, whole or in parts, as workshop/prod.yaml does workshop-prod."""
    if not name:
        return False
    words = path_words(definition) | set(definition.environment)
    return name in words or set(name.split("-")) <= words


def is_sample(definition: SourceDefinition) -> bool:
    """Whether nothing deploys a definition, and it lies in a folder of examples or documentation."""
    return not definition.deployer and not SAMPLE_FOLDERS.isdisjoint(definition.top.split("/"))


def is_a_charts_defaults(definition: SourceDefinition) -> bool:
    """Whether some values are only their chart's own, which every release of it starts from."""
    chart = definition.chart
    return chart is not None and chart.folder is not None and definition.path == within(chart.folder, "values.yaml")


def is_a_values_file(definition: SourceDefinition) -> bool:
    """Whether a plain YAML file is meant for Helm: its path says so, or it fits a chart in the repository."""
    fits_a_chart = definition.chart is not None and definition.chart.folder is not None
    return fits_a_chart or "values" in definition.path


def mentions_gpus(definition: SourceDefinition) -> bool:
    """Whether the text of a definition's own file mentions GPUs."""
    return bool(MENTIONS_GPUS.search(definition.repository.index.texts.get(definition.path, "")))


def is_archived(definition: SourceDefinition) -> bool:
    """Whether nothing deploys a definition, and it lies in a folder for what has been retired."""
    return not definition.deployer and any(map(ARCHIVE_FOLDER.fullmatch, definition.top.split("/")[:-1]))


def is_beside_a_live_environment(definition: SourceDefinition) -> bool:
    """Whether the cluster is seen to run another environment than a definition's, and not that one."""
    if definition.is_live:
        return False
    for step in definition.repository.deployer(Kustomize).graph.live_steps:
        if step.name == definition.deployer:
            return True
        parent, _, environment = step.folder.rpartition("/")
        is_among_environments = parent.rpartition("/")[2] in ENVIRONMENT_FOLDERS and is_under(definition.top, parent)
        own_folder = definition.top.removeprefix(f"{parent}/").partition("/")[0]
        if is_among_environments and own_folder not in (environment, *SHARED_FOLDERS):
            return True
    return False


def has_a_live_parent(definition: SourceDefinition) -> bool:
    """Whether a deployer that the cluster runs applies the file of this definition's own deployer."""
    chains = definition.repository.deployer(Kustomize).graph.chains_above(definition.deployer_path)
    return any(isinstance(step, DeployerStep) and step.is_live for chain in chains for step in chain)


def is_for_another_cluster(definition: SourceDefinition, cluster: str) -> bool:
    """Whether a definition lies in a folder beside one with this cluster's name, as clusters/prod does to
    clusters/test.
    """
    if cluster == "default" or path_spells(definition, cluster):
        return False
    folders = definition.top.split("/")[:-1]
    for depth in range(1, len(folders)):
        sibling = "/".join([*folders[:depth], cluster])
        if folders[depth] not in SHARED_FOLDERS and sibling in definition.repository.index.folders:
            return True
    return False
