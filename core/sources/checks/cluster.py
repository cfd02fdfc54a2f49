"""Checks for `doctor` that each GPU has a known holder, and each holder a team, a channel and a pool."""

from collections import defaultdict
from collections.abc import Iterator

from core.model.checks import Check, gap, ok
from core.model.cluster.inventory import Pod, Workload
from core.model.reasons import Reason, Wording
from core.model.words import count, listing, lower_first
from core.sources.allocators.allocator import Allocator
from core.sources.allocators.node_labels import PRODUCT_LABEL
from core.sources.attribution import Blind
from core.sources.checks import IN_OPERATOR_VALUES, IN_ROLE, IN_SETTINGS, IN_STACK_VALUES
from core.sources.checks.access import role_rule
from core.sources.hardware import POOL_LABELS, UNNAMED_MODEL, pool_named
from core.sources.inventory import InventoryBuilder
from core.sources.objects.types import KEEP
from core.sources.out_of_reach import unknown_resources_note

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
# The kinds, besides pods, on which a keep annotation is looked for.
ANNOTATED_KINDS = ("namespaces", "deployments", "statefulsets", "daemonsets", "jobs", "cronjobs")


def check_cluster(builder: InventoryBuilder) -> Iterator[Check]:
    objects = builder.objects
    yield from _check_every_gpu_reports(builder)
    yield from _check_out_of_reach(builder)
    yield from _check_holders_are_named(builder)
    yield _check_keep_is_visible(builder)

    if objects.from_api or any(node.labels.by_key for node in objects.nodes.values()):
        yield _check_pools_and_models(builder)
    else:
        yield _labels_not_exported("node", "Each GPU model stands for a node pool, and MIG is inferred.", "nodes=[*]")

    if objects.from_api or any(meta.labels.by_key for meta in objects.namespaces.values()):
        yield _check_teams(builder)
        yield _check_channels(builder)
    else:
        entry = f"namespaces=[{builder.settings.team_label},{builder.settings.channel_label}]"
        yield _labels_not_exported("namespace", "Every card goes to the platform channel.", entry)

    if not objects.from_api and not all(pod.meta.labels.by_key for pod in objects.pods if pod.meta.owner):
        lost = "No service is scaled to zero, and notebooks are told by name alone."
        yield _labels_not_exported("pod", lost, "pods=[*]")


def _check_every_gpu_reports(builder: InventoryBuilder) -> Iterator[Check]:
    """Yields a gap for each reason why some pods' GPUs cannot be seen, with the mend that fits that reason."""
    nodes_by_cause: dict[tuple[Wording, str], set[str]] = defaultdict(set)
    for workload in builder.inventory.workloads.values():
        for pod in workload.pods:
            if pod.blind_because:
                nodes_by_cause[pod.blind_because.kind, builder.hardware[pod.node].exporter].add(pod.node)
    if not nodes_by_cause:
        yield ok("Every GPU pod's GPUs report")
    for (cause, exporter), nodes in nodes_by_cause.items():
        yield _gap_in_samples(cause, exporter, listing(sorted(nodes)))


def _gap_in_samples(cause: Wording, exporter: str, nodes: str) -> Check:
    lost = "The pods on those GPUs are not judged."
    if cause is Blind.NOT_PLACED:
        return gap(f"No GPU's metrics name {nodes}", lost, IN_OPERATOR_VALUES, NAME_HOLDERS)
    if cause is Blind.NO_SLICE_SAMPLES:
        mend = f"Have {exporter} run on them, with its profiling metrics on"
        return gap(f"The slices of {nodes} have no samples that are true for a slice", lost, "On those nodes", mend)
    if cause is Blind.GPUS_NOT_COUNTED:
        seen = f"Fewer GPUs report than are advertised on {nodes}, and no node label says why"
        return gap(seen, f"They are taken to be shared. {lost}", IN_OPERATOR_VALUES, DISCOVER_FEATURES)
    if cause is Blind.SOME_SILENT:
        return gap(f"Not every GPU reports on {nodes}", lost, "On those nodes", f"Read the log of {exporter}")
    if exporter != Allocator.exporter:
        return gap(f"No GPU reports on {nodes}", lost, "In the cluster", f"Install {exporter}, and have it scraped")
    where = f"If {exporter} is kept off them by a taint, {lower_first(IN_OPERATOR_VALUES)}"
    return gap(f"No GPU reports on {nodes}", lost, where, TOLERATE_ALL)


def _check_out_of_reach(builder: InventoryBuilder) -> Iterator[Check]:
    """Yields a gap for each reason why accelerators cannot be judged, with the nodes that have them."""
    nodes_by_reason: dict[Reason, list[str]] = defaultdict(list)
    for unreached in builder.inventory.out_of_reach:
        nodes_by_reason[unreached.why].append(unreached.node.name)
    for reason, nodes in nodes_by_reason.items():
        lost = "Waste there is not counted, and such a node is never called empty."
        yield gap(f"On {listing(nodes)}: {reason}", lost, "To look closer", f"kubectl describe node {nodes[0]}")
    listed = {unreached.node.name for unreached in builder.inventory.out_of_reach}
    others = {name: raw for name, raw in builder.objects.nodes.items() if name not in listed}
    if nodes := sorted(name for name, raw in others.items() if unknown_resources_note([raw])):
        note = unknown_resources_note(others.values())
        yield gap(
            f"On {listing(nodes)}: unknown resources", str(note), "To look closer", f"kubectl describe node {nodes[0]}"
        )


def _check_holders_are_named(builder: InventoryBuilder) -> Iterator[Check]:
    named: set[tuple[str, str]] = set()
    for hardware in builder.hardware.values():
        for device in hardware.devices:
            named |= device.holders
    unnamed = []
    for workload in builder.inventory.workloads.values():
        unnamed += [pod for pod in workload.pods if pod.devices and not _is_known(pod, workload, named)]
    if not unnamed:
        yield ok("Each reporting GPU's holder is known")

    lost = (
        "Each is judged by the busiest GPU that may be its own, so a busy neighbour hides its waste. "
        "The history of ended pods is lost with their node."
    )
    sharers = len([pod for pod in unnamed if builder.hardware[pod.node].time_sliced])
    others = len(unnamed) - sharers
    if others:
        yield gap(
            f"The GPU exporter does not say which GPUs {count(others, 'pod')} use",
            lost,
            IN_OPERATOR_VALUES,
            NAME_HOLDERS,
        )
    if sharers:
        yield gap(
            f"The GPU exporter does not name {count(sharers, 'pod')} on shared GPUs",
            lost,
            IN_OPERATOR_VALUES,
            NAME_SHARERS,
        )


def _is_known(pod: Pod, workload: Workload, named: set[tuple[str, str]]) -> bool:
    """Whether the metrics name a pod, or whether it is known which part of which GPU its own scheduler gave it."""
    has_a_fraction = not pod.request.gpus and pod.takes_turns and pod.exact
    return has_a_fraction or (workload.namespace, pod.name) in named


def _check_keep_is_visible(builder: InventoryBuilder) -> Check:
    lost = "Findings are reported, but nothing is proposed and no owner is told."
    if not builder.objects.keep_is_readable:
        entries = [*(f"{kind}=[{KEEP}]" for kind in ANNOTATED_KINDS), f"pods=[{KEEP},hub.jupyter.org/username]"]
        return gap(
            f"kube-state-metrics shows no {KEEP} annotation",
            lost,
            f"{IN_STACK_VALUES}; then set keep_annotation_exported: true in gpuwaste's settings",
            _allow_list("metricAnnotationsAllowList", entries),
        )
    if forbidden := sorted(builder.objects.forbidden_owners):
        resources = sorted(resource for _, resource in forbidden)
        rules = "\n".join(role_rule(group, [resource]) for group, resource in forbidden)
        return gap(f"Keep annotations are invisible on {listing(resources)}", lost, IN_ROLE, rules)
    if kinds := sorted({workload.kind for workload in builder.inventory.workloads.values() if workload.keep_unknown}):
        seen = f"kube-state-metrics does not show the annotations of every {listing(kinds)}"
        return gap(seen, lost, IN_SETTINGS, "kubeconfig: ~/.kube/config")
    return ok(f"{KEEP} annotations are visible")


def _check_pools_and_models(builder: InventoryBuilder) -> Check:
    nodes = sorted(builder.hardware.items())
    poolless = [name for name, hardware in nodes if not pool_named(hardware.raw.labels, builder.settings.pool_label)]
    if poolless:
        return gap(
            f"No label such as {POOL_LABELS[0]} names the pool of {listing(poolless)}",
            "Their GPU model stands for a pool, on cards and for sharing.",
            IN_SETTINGS,
            "pool_label: node.kubernetes.io/instance-type  # or whichever label names the pool",
        )
    unnamed = [name for name, hardware in nodes if hardware.model == UNNAMED_MODEL]
    if unnamed:
        return gap(
            f"Neither DCGM nor {PRODUCT_LABEL} names the GPU of {listing(unnamed)}",
            "Their price is a placeholder, and MIG is not proposed.",
            IN_OPERATOR_VALUES,
            DISCOVER_FEATURES,
        )
    return ok(f"Every GPU node has a pool and a model ({count(len(nodes), 'node')})")


def _check_teams(builder: InventoryBuilder) -> Check:
    team_label = builder.settings.team_label
    labelled = {name for name, meta in builder.objects.namespaces.items() if meta.labels.get(team_label)}
    own_teams = {one.namespace for one in builder.inventory.workloads.values() if one.team == one.namespace}
    unlabelled = sorted(own_teams - labelled)
    if not unlabelled:
        return ok("Every GPU workload has a team")
    return gap(
        f"No {team_label} label is on {listing(unlabelled)}",
        "Each such namespace counts as a team of its own.",
        "Run this for each, or name another label in team_label",
        f"kubectl label namespace {unlabelled[0]} {team_label}=TEAM",
    )


def _check_channels(builder: InventoryBuilder) -> Check:
    teams = sorted({workload.team for workload in builder.inventory.workloads.values() if not workload.channel})
    if not teams:
        return ok("Every team has a Slack channel")
    return gap(
        f"No Slack channel is known for {listing(teams)}",
        "Their cards go to the platform channel.",
        f"Label a namespace of each {builder.settings.channel_label}=CHANNEL, or in gpuwaste's settings",
        "team_channels:" + "".join(f'\n  "{team}": CHANNEL' for team in teams[:3]),
    )


def _labels_not_exported(kind: str, lost: str, allow_list_entry: str) -> Check:
    return gap(
        f"kube-state-metrics exports no {kind} labels",
        lost,
        f"{IN_STACK_VALUES}, beside any other entries",
        _allow_list("metricLabelsAllowlist", [allow_list_entry]),
    )


def _allow_list(key: str, entries: list[str]) -> str:
    """Returns the Helm values that put some entries on one of kube-state-metrics' allow-lists."""
    return f"kube-state-metrics:\n  {key}:" + "".join(f"\n    - {entry}" for entry in entries)
