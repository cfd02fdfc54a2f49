"""Reads what Argo CD and Flux say in the cluster about where the objects that they track come from in Git."""

import posixpath
from collections.abc import Callable, Collection, Mapping

from core.model.cluster.inventory import Origin, repo_named
from core.model.trees import dig, list_at, text_at
from core.sources.objects.manifests import identity
from core.sources.objects.types import DeployerKey, Json, LiveDeployer, Meta, Ref, Tags

SOURCE_ANNOTATION = "gpu-waste/source"
ARGO_TRACKING_ID = "argocd.argoproj.io/tracking-id"
HELM_RELEASE = "meta.helm.sh/release-name"
INSTANCE = "app.kubernetes.io/instance"
# The prefix of the labels that each of Flux's kinds puts on what it applies.
FLUX_LABELS = {"Kustomization": "kustomize.toolkit.fluxcd.io", "HelmRelease": "helm.toolkit.fluxcd.io"}

Lister = Callable[[str], list[Json]]
"""A function that lists a resource by its plural name."""


def read_deployers(owners: Collection[Meta], list_all: Lister) -> dict[DeployerKey, LiveDeployer]:
    """Lists the deployers, but only of the tools that have left their marks on something that holds a GPU."""
    deployers = {}
    if any(_has_argo_marks(meta) for meta in owners):
        for application in list_all("applications"):
            namespace, name = identity(application)
            deployer = LiveDeployer(name, _argo_folders(application))
            deployers[DeployerKey("Application", namespace, name)] = deployer
            # A tracking id leaves out Argo CD's own namespace.
            deployers[DeployerKey("Application", "", name)] = deployer
    if any(_flux_key(meta.labels, kind) for meta in owners for kind in FLUX_LABELS):
        deployers |= _flux_deployers(list_all)
    return deployers


def origin_of(top: Ref, namespace: str, metas: list[Meta], deployers: Mapping[DeployerKey, LiveDeployer]) -> Origin:
    """Gathers the hints at where a workload is defined. `metas` has its topmost owner first, and its namespace last."""
    labels = metas[0].labels
    annotations = metas[0].annotations or Tags()
    key = (
        _argo_key(annotations, top, namespace) or _flux_key(labels, "Kustomization") or _flux_key(labels, "HelmRelease")
    )
    deployer = None
    if key:
        deployer = deployers.get(key)
    elif not annotations.get(HELM_RELEASE):
        # Before 3.0, Argo CD tracked by a label that Helm charts set too.
        deployer = deployers.get(DeployerKey("Application", "", labels.get(INSTANCE) or ""))

    deployer_name = None
    if deployer:
        deployer_name = deployer.name
    elif key and key.kind != "HelmRelease":
        deployer_name = key.name
    sources = (meta.annotations.get(SOURCE_ANNOTATION) for meta in metas if meta.annotations)
    return Origin(
        source=next(filter(None, sources), None),
        deployer=deployer_name,
        folders=deployer.folders if deployer else (),
        release=annotations.get(HELM_RELEASE) or labels.get(INSTANCE),
        is_from_helm=bool(annotations.get(HELM_RELEASE)),
    )


def _has_argo_marks(meta: Meta) -> bool:
    return bool(meta.labels.get(INSTANCE) or (meta.annotations and meta.annotations.get(ARGO_TRACKING_ID)))


def _argo_key(annotations: Tags, top: Ref, namespace: str) -> DeployerKey | None:
    """Returns the Application in an object's tracking id. An id that names another object was only copied from it."""
    application, _, tracked = (annotations.get(ARGO_TRACKING_ID) or "").partition(":")
    if not tracked.endswith(f"/{top.kind}:{namespace}/{top.name}"):
        return None
    application_namespace, _, name = application.rpartition("_")
    return DeployerKey("Application", application_namespace, name)


def _argo_folders(application: Json) -> tuple[str, ...]:
    """Returns the folders that an Application applies, and then its last values file, which is the one that wins."""
    sources = list_at(application, "spec", "sources") or [dig(application, "spec", "source")]
    places = [_place(text_at(source, "repoURL"), source["path"]) for source in sources if text_at(source, "path")]
    values_files = [(source, str(file)) for source in sources for file in list_at(source, "helm", "valueFiles")]
    if values_files:
        source, file = values_files[-1]
        urls = {f"${text_at(other, 'ref')}": text_at(other, "repoURL") for other in sources}
        ref, _, path = file.partition("/")
        if ref in urls:
            places.append(_place(urls[ref], path))
        elif text_at(source, "path"):
            places.append(_place(text_at(source, "repoURL"), posixpath.join(source["path"], file)))
    return tuple(places)


def _flux_deployers(list_all: Lister) -> dict[DeployerKey, LiveDeployer]:
    """Returns each Kustomization with its folder. A HelmRelease gets the Kustomization that applied it."""
    urls = {identity(repository): text_at(repository, "spec", "url") for repository in list_all("gitrepositories")}
    deployers = {}
    for kustomization in list_all("kustomizations"):
        namespace, name = identity(kustomization)
        source = dig(kustomization, "spec", "sourceRef")
        url = urls.get((text_at(source, "namespace") or namespace, text_at(source, "name")), "")
        folder = _place(url, text_at(kustomization, "spec", "path"))
        deployers[DeployerKey("Kustomization", namespace, name)] = LiveDeployer(name, (folder,))
    for release in list_all("helmreleases"):
        applied_by = _flux_key(Tags(release["metadata"].get("labels")), "Kustomization")
        if applied_by and applied_by in deployers:
            deployers[DeployerKey("HelmRelease", *identity(release))] = deployers[applied_by]
    return deployers


def _flux_key(labels: Tags, kind: str) -> DeployerKey | None:
    """Returns the Flux object of some kind that an object's labels name."""
    name = labels.get(f"{FLUX_LABELS[kind]}/name")
    return DeployerKey(kind, labels.get(f"{FLUX_LABELS[kind]}/namespace") or "", name) if name else None


def _place(url: str, path: str) -> str:
    """Writes a place in Git as OWNER/NAME:PATH, or as PATH alone if the repository is not known."""
    repo = repo_named(url)
    return f"{repo}:{path or '.'}" if repo else path or "."
