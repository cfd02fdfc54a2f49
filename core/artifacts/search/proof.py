"""Says whether a definition is proved to be what a search is for, and puts the proof into words.

A deployer's chain proves it. So do its kind, name and namespace together, or a pool's name. A word in a path, or a
workload's name alone, proves nothing, and neither does anything that a tenant can write on a live object.
"""

import posixpath
import re

from core.actions.changes import Caution, Search
from core.actions.targets.stages import are_other_stages
from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.deployer import Installer
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.search.hints import is_archived, is_beside_a_live_environment, is_for_another_cluster, is_sample
from core.artifacts.steps import DeployerStep
from core.model.base import replace
from core.model.reasons import Reason, Wording
from core.model.trees import text_at

DEFAULT_NAMESPACE = "default"
NAMESPACE_LINE = re.compile(r"^ {0,4}namespace: *[\"']?([\w-]+)", re.MULTILINE)


class Doubt(Wording):
    """Why a definition that resembles the source is not proved to be it. Each can follow "but"."""

    NO_RELEASE = "no release is known to read it"
    NO_NAMESPACE = "it names no namespace, and nothing is known to apply it in {namespace}"
    NAMESAKE = "it names no namespace, and a workload of the same name runs in {namespace}"
    NAMESAKE_UNTRACKED = (
        "only a deployer that is not in Git puts it here, and it may also be for the one in {namespace}"
    )
    ARCHIVED = "it lies in an archive, and nothing applies it"
    NOT_A_CHART = "it is a plain manifest, and Helm installed the live one"
    OTHER_CLUSTER = "it lies with another cluster's files"
    OTHER_DESTINATION = "its deployer sends it to the cluster {cluster}"
    ONLY_ALIKE = "only a part of its name shows that"


class Proof(Wording):
    CHAIN = "Source: {applier}, which includes {path}."
    RELEASE = "Source: {installer} installs the release {release} with the values in {path}."
    RELEASE_IN_A_CHAIN = "Source: {applier}, which includes {installer}, whose values are in {path}."
    INSTALLED = "Source: {path}, through {installer}."
    ONLY_DEFINITION = "Source: {path} has the only definition of {name}."
    CHOSEN_DEFINITION = "Source: {path} defines {name}, and a hint chose it among {others:count definition}."
    VOUCHED_FOR = "Source: the sources setting vouches for {path}."


class ProofCaution(Wording):
    NOTHING_APPLIES = "No deployer is known to apply {path}, so a merge does nothing until someone does."
    APPLY_THE_DEPLOYER = "No deployer is known to apply {path}, so someone must apply it when this is merged."


def doubt_about(definition: SourceDefinition, search: Search, cluster: str) -> Reason | None:
    """Returns why a definition with the right kind and name is not proved to be the source, or None if it is."""
    if definition.is_loose:
        return Reason(Doubt.NO_RELEASE)
    if definition.doubt:
        return definition.doubt
    if is_archived(definition):
        return Reason(Doubt.ARCHIVED)
    if search.namespace and not definition.namespace and not _falls_to_default(definition, search):
        if search.namesakes:
            return Reason(Doubt.NAMESAKE, namespace=min(search.namesakes))
        return Reason(Doubt.NO_NAMESPACE, namespace=search.namespace)
    if rival := _rival_for_the_file(definition, search):
        return Reason(Doubt.NAMESAKE_UNTRACKED, namespace=rival)
    if search.origin.is_from_helm and not definition.installed_by:
        return Reason(Doubt.NOT_A_CHART)
    if are_other_stages(definition.destination, cluster):
        return Reason(Doubt.OTHER_DESTINATION, cluster=definition.destination)
    is_placed_by_the_cluster = definition.is_live or bool(search.origin.folders)
    if not is_placed_by_the_cluster and (
        is_for_another_cluster(definition, cluster) or is_beside_a_live_environment(definition)
    ):
        return Reason(Doubt.OTHER_CLUSTER)
    return None


def with_proof(chosen: SourceDefinition, search: Search, rivals: int, is_vouched_for: bool) -> SourceDefinition:
    """Returns a chosen definition with its proof in words, and a caution if nothing would apply an edit to it."""
    cautions = chosen.cautions
    is_applied = _is_applied(chosen) or search.origin.deployer
    if not is_applied and not search.is_applied_by_hand:
        cautions += (Caution(ProofCaution.NOTHING_APPLIES, path=chosen.top),)
    return replace(chosen, proof=_proof(chosen, search, rivals, is_vouched_for), cautions=cautions)


def cautions_for_editing_deployer(definition: SourceDefinition) -> tuple[Caution, ...]:
    """Returns the cautions for an edit to the file of a definition's deployer, which another deployer must apply."""
    path = definition.deployer_path
    chains = definition.repository.deployer(Kustomize).graph.chains_applying(path)
    parents = [step for chain in chains for step in chain if isinstance(step, DeployerStep)]
    if not parents:
        return (Caution(ProofCaution.APPLY_THE_DEPLOYER, path=path),)
    live_parents = [parent for parent in parents if parent.is_live]
    return tuple(caution for parent in live_parents or parents for caution in parent.cautions)


def _is_applied(definition: SourceDefinition) -> bool:
    """Whether the repository shows a way in which a definition reaches a cluster."""
    if definition.applied_by:
        return True
    if not definition.installed_by or is_sample(definition):
        return False
    # A HelmRelease installs nothing until it is applied itself.
    return definition.installed_by.kind is not Installer.OBJECT or bool(definition.deployer)


def _proof(chosen: SourceDefinition, search: Search, rivals: int, is_vouched_for: bool) -> Reason:
    if chosen.applied_by and chosen.installed_by and chosen.chart is not None:
        return Reason(
            Proof.RELEASE_IN_A_CHAIN, applier=chosen.applied_by, installer=chosen.installed_by, path=chosen.path
        )
    if chosen.installed_by and chosen.chart is not None:
        release = "/".join(filter(None, [chosen.namespace, chosen.name]))
        return Reason(Proof.RELEASE, installer=chosen.installed_by, release=release, path=chosen.path)
    if chosen.installed_by:
        return Reason(Proof.INSTALLED, installer=chosen.installed_by, path=chosen.path)
    if chosen.applied_by:
        return Reason(Proof.CHAIN, applier=chosen.applied_by, path=chosen.path)
    if is_vouched_for:
        return Reason(Proof.VOUCHED_FOR, path=chosen.top)
    if rivals:
        return Reason(Proof.CHOSEN_DEFINITION, path=chosen.top, name=search.name, others=rivals + 1)
    return Reason(Proof.ONLY_DEFINITION, path=chosen.top, name=search.name)


def _rival_for_the_file(definition: SourceDefinition, search: Search) -> str | None:
    """Returns another namespace that a file may be for, if only a deployer outside Git puts it in this one.

    A tenant may be allowed to make such a deployer, and could point it at a file that is applied by hand elsewhere.
    """
    if not definition.stages or definition.chain[-1].is_in_git or not search.namespace:
        return None
    namespaces = [step.namespace for step in definition.chain[:-1] if step.namespace]
    if not namespaces and definition.value.spots:
        first = definition.value.spots[0]
        namespaces = [text_at(definition.repository.index.load(first.path), *first.keys, "metadata", "namespace")]
    if namespaces and namespaces[-1] and "$" not in namespaces[-1]:
        return None if namespaces[-1] in (search.namespace, DEFAULT_NAMESPACE) else namespaces[-1]
    return next((other for other, origin in sorted(search.namesakes.items()) if not origin.deployer), None)


def _falls_to_default(definition: SourceDefinition, search: Search) -> bool:
    """Whether a definition with no namespace is in `default`, where Kubernetes puts such an object.

    It is not taken to be if a namesake runs elsewhere, if its namespace is a variable, or if a file beside it names
    another namespace.
    """
    if (
        search.namespace != DEFAULT_NAMESPACE
        or search.namesakes
        or text_at(definition.value.content, "metadata", "namespace")
    ):
        return False
    texts = definition.repository.index.texts
    folder = posixpath.dirname(definition.path)
    beside_it = [text for path, text in texts.items() if posixpath.dirname(path) == folder]
    return all(namespace == DEFAULT_NAMESPACE for text in beside_it for namespace in NAMESPACE_LINE.findall(text))
