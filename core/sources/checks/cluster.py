"""The cluster as a scan joins it: whether each GPU has a holder, and each holder a team, a channel and a pool."""

from collections.abc import Iterator

from core.model.checks import Check, gap, ok
from core.model.words import count, listing, lower_first
from core.sources.checks import OPERATOR, SETTINGS, STACK
from core.sources.checks.access import ROLE, rule
from core.sources.hardware import POOL_LABELS, PRODUCT, pool_named
from core.sources.inventory import InventoryBuilder
from core.sources.objects.types import KEEP

TOLERATE_ALL = "daemonsets:\n  tolerations:\n    - operator: Exists"
DISCOVER_FEATURES = "gfd:\n  enabled: true"
NAME_HOLDERS = """\
dcgmExporter:
  env:
    - name: DCGM_EXPORTER_KUBERNETES
      value: "true"
    # Only with GKE's own device plugin:
    - name: DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE
      value: device-name"""
NAME_SHARERS = 'dcgmExporter:\n  env:\n    - name: KUBERNETES_VIRTUAL_GPUS\n      value: "true"'
ANNOTATED = ("pods", "namespaces", "deployments", "statefulsets", "daemonsets", "jobs", "cronjobs")


def check_cluster(census: InventoryBuilder) -> Iterator[Check]:
    yield _exporters(census)
    yield from _holders(census)
    yield from _opt_outs(census)
    if census.objects.from_api or any(node.labels.by_key for node in census.objects.nodes.values()):
        yield _pools(census)
    else:
        yield _export_labels("node", "Each GPU model stands for a node pool, and MIG is inferred.", "nodes=[*]")
    if census.objects.from_api or any(meta.labels.by_key for meta in census.objects.namespaces.values()):
        yield from _teams(census)
    else:
        keys = f"namespaces=[{census.settings.team_label},{census.settings.channel_label}]"
        yield _export_labels("namespace", "Every card goes to the platform channel.", keys)
    if not (census.objects.from_api or all(pod.meta.labels.by_key for pod in census.objects.pods if pod.meta.owner)):
        yield _export_labels("pod", "No service is scaled to zero, and notebooks are told by name alone.", "pods=[*]")


def _exporters(census: InventoryBuilder) -> Check:
    used = {pod.node for workload in census.inventory.workloads.values() for pod in workload.pods}
    # An empty node's GPUs name no pod, so they may report without being placed.
    silent = sorted(name for name in used if not census.hardware[name].all_devices_report)
    if not silent:
        return ok("Every GPU node that runs a GPU pod has all of its GPUs in DCGM")
    if all(census.hardware[name].sharing_is_guessed for name in silent):
        return gap(
            f"DCGM shows fewer GPUs than are advertised on {listing(silent)}, and no node label says why",
            "It is taken to be time-slicing, and pods that DCGM does not name are not judged.",
            OPERATOR,
            DISCOVER_FEATURES,
        )
    return gap(
        f"Not every GPU reports on {listing(silent)}",
        "Pods on the silent GPUs are not judged.",
        f"If dcgm-exporter is kept off them by a taint, {lower_first(OPERATOR)}",
        TOLERATE_ALL,
    )


def _holders(census: InventoryBuilder) -> Iterator[Check]:
    named = {name for hardware in census.hardware.values() for device in hardware.devices for name in device.holders}
    workloads = census.inventory.workloads.values()
    vague = [pod for w in workloads for pod in w.pods if pod.devices and (w.namespace, pod.name) not in named]
    lost = (
        "Each is judged by the busiest GPU that may be its own, so a busy neighbour hides its waste. "
        "The history of ended pods is lost with their node."
    )
    sharers = [pod for pod in vague if census.hardware[pod.node].time_sliced]
    if others := len(vague) - len(sharers):
        yield gap(f"DCGM does not say which GPUs {count(others, 'pod')} use", lost, OPERATOR, NAME_HOLDERS)
    if sharers:
        yield gap(f"DCGM does not name {count(len(sharers), 'pod')} on shared cards", lost, OPERATOR, NAME_SHARERS)
    if not vague:
        yield ok("Each reporting GPU's holder is known")


def _opt_outs(census: InventoryBuilder) -> Iterator[Check]:
    lost = "Findings are reported, but nothing is proposed and no owner is told."
    unknown = sorted({w.kind for w in census.inventory.workloads.values() if w.keep_unknown})
    if not census.objects.keep_visible:
        keys = [*(f"{kind}=[{KEEP}]" for kind in ANNOTATED[1:]), f"pods=[{KEEP},hub.jupyter.org/username]"]
        yield gap(
            f"kube-state-metrics shows no {KEEP} annotation",
            lost,
            f"{STACK}; then set keep_annotation_exported: true in gpuwaste's settings",
            _allow("metricAnnotationsAllowList", keys),
        )
    elif forbidden := census.objects.forbidden_owners:
        rules = "\n".join(rule(group, [resource]) for group, resource in sorted(forbidden))
        yield gap(f"Keep annotations are invisible on {listing(sorted(r for _, r in forbidden))}", lost, ROLE, rules)
    elif unknown:
        seen = f"kube-state-metrics does not show the annotations of every {listing(unknown)}"
        yield gap(seen, lost, SETTINGS, "kubeconfig: ~/.kube/config")
    else:
        yield ok(f"{KEEP} annotations are visible")


def _pools(census: InventoryBuilder) -> Check:
    labels = {name: hardware.raw.labels for name, hardware in census.hardware.items()}
    if loose := sorted(name for name in labels if not pool_named(labels[name], census.settings.pool_label)):
        return gap(
            f"No label such as {POOL_LABELS[0]} names the pool of {listing(loose)}",
            "Their GPU model stands for a pool, on cards and for sharing.",
            SETTINGS,
            "pool_label: node.kubernetes.io/instance-type  # or whichever label names the pool",
        )
    if unknown := sorted(name for name, hardware in census.hardware.items() if hardware.model == "GPU"):
        lost = "Their price is a placeholder, and MIG is not proposed."
        return gap(f"Neither DCGM nor {PRODUCT} names the GPU of {listing(unknown)}", lost, OPERATOR, DISCOVER_FEATURES)
    return ok(f"Every GPU node has a pool and a model ({count(len(labels), 'node')})")


def _teams(census: InventoryBuilder) -> Iterator[Check]:
    settings, workloads = census.settings, census.inventory.workloads.values()
    labelled = {name for name, meta in census.objects.namespaces.items() if meta.labels.get(settings.team_label)}
    if nameless := sorted({w.namespace for w in workloads if w.team == w.namespace} - labelled):
        yield gap(
            f"No {settings.team_label} label is on {listing(nameless)}",
            "Each such namespace counts as a team of its own.",
            "Run this for each, or name another label in team_label",
            f"kubectl label namespace {nameless[0]} {settings.team_label}=TEAM",
        )
    else:
        yield ok("Every GPU workload has a team")
    if unrouted := sorted({w.team for w in workloads if not w.channel}):
        yield gap(
            f"No Slack channel is known for {listing(unrouted)}",
            "Their cards go to the platform channel.",
            f"Label a namespace of each {settings.channel_label}=CHANNEL, or in gpuwaste's settings",
            "team_channels:" + "".join(f'\n  "{team}": CHANNEL' for team in unrouted[:3]),
        )
    else:
        yield ok("Every team has a Slack channel")


def _export_labels(kind: str, lost: str, *keys: str) -> Check:
    return gap(
        f"kube-state-metrics exports no {kind} labels",
        lost,
        f"{STACK}, beside any other entries",
        _allow("metricLabelsAllowlist", list(keys)),
    )


def _allow(value: str, keys: list[str]) -> str:
    return f"kube-state-metrics:\n  {value}:" + "".join(f"\n    - {key}" for key in keys)
