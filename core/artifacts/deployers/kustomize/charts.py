"""Makes a Helm release of each chart that a kustomization inflates through `helmCharts`."""

from typing import TYPE_CHECKING

from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.deployer import ANY_REPLICAS_KEY, Installer, Release
from core.artifacts.deployers.kustomize.graph import PATCH_KEYS, BuildGraph, file_of_entry
from core.artifacts.layers import Layered, Spot
from core.artifacts.paths import beside
from core.artifacts.steps import Chain, DeployerStep, Step, Unfollowed
from core.model.reasons import Reason
from core.model.trees import dig, list_at, mapping_at, text_at

if TYPE_CHECKING:
    from core.artifacts.repository import Repository


def inflated_release(repository: "Repository", graph: BuildGraph, chain: Chain, position: int) -> Release:
    """Returns one entry of the `helmCharts` of a chain's first step, as that chain's environment gets it."""
    step = chain[0]
    chart = mapping_at(step.content, "helmCharts", position)
    layers: list[str | Layered] = [beside(step.path, chart["valuesFile"])] if text_at(chart, "valuesFile") else []
    unfollowed = [_overrides_in(later, repository) for later in chain]
    if inline := mapping_at(chart, "valuesInline"):
        keys = (*step.keys, "helmCharts", position, "valuesInline")
        values = Layered(inline, (Spot(step.path, keys, graph.step_serves_only(step, chain)),))
        if text_at(chart, "valuesMerge") == "replace":
            layers.clear()
        layers.insert(0 if text_at(chart, "valuesMerge") == "merge" else len(layers), values)
    layers += [beside(step.path, str(file)) for file in list_at(chart, "additionalValuesFiles")]

    deployer = chain[-1] if isinstance(chain[-1], DeployerStep) else None
    namespaces = [deployer.default_namespace if deployer else "", text_at(chart, "namespace")]
    namespaces += [later.namespace for later in chain]
    definition = SourceDefinition(
        repository,
        Layered({}, ()),
        step.path,
        name=text_at(chart, "releaseName") or "release-name",
        namespace=next(filter(None, reversed(namespaces)), None),
        deployer=deployer.name if deployer else None,
        deployer_path=deployer.path if deployer else "",
        is_live=bool(deployer and deployer.is_live),
        applied_by=deployer.applied_by if deployer else None,
        installed_by=Reason(Installer.KUSTOMIZATION, path=step.path),
        paths=tuple(later.path for later in chain if later.is_in_git),
        unfollowed=tuple(unfollowed),
        cautions=deployer.cautions if deployer else (),
    )
    home = text_at(step.content, "helmGlobals", "chartHome") or "charts"
    folder = beside(step.path, f"{home}/{text_at(chart, 'name')}")
    return Release(definition, layers, folder if folder in repository.index.charts else None, text_at(chart, "name"))


def _overrides_in(step: Step, repository: "Repository") -> Unfollowed:
    """Returns what a step does to the objects that a chart has made, which could undo a change to its values."""
    entries = [entry for key in (*PATCH_KEYS, "replacements") for entry in list_at(step.content, key)]
    texts = [repository.index.texts.get(file_of_entry(step, entry), "") for entry in entries]
    text = " ".join([str(entries), *texts])
    if step.is_unreadable:
        return Unfollowed(step.path, "")
    return Unfollowed(
        step.path, text + ANY_REPLICAS_KEY if "replicas" in text or dig(step.content, "replicas") else text
    )
