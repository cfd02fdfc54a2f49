"""Ask for only the GPUs that a workload's pods use."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from core.actions.action import Action
from core.actions.changes import GPU, Change, DeclinedError, Definition, Set, Sources, plain_number
from core.actions.helm_values import component_of
from core.model.cluster.inventory import Inventory, Workload, WorkloadClass
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import Keys, dig, text_at, walk
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import count

ARGUMENTS = {"args", "command", "extraArgs", "extraArguments", "cmd"}
# In the names of arguments, variables and Helm values that tell a program how many GPUs it has.
COUNTING = re.compile(r"gpu|parallel|nproc|world.?size|shard|devices|(?<![a-z])[tpd]p(?![a-z])", re.IGNORECASE)
# The count may also be the product of several of these, or come through a variable.
COUNT_FLAG = re.compile(
    r"""(parallel[-_]size|nproc[-_]per[-_]node|num[-_](gpus|shards?)|-[tpd]p(-size)?)["'=,\s]+([2-9]|\d\d|\$)""",
    re.IGNORECASE,
)
RESTART = "Its pods restart, and a program that names its GPUs by number may look for one that has gone."
# These stop a pod before they start its replacement.
STOPS_FIRST = ("StatefulSet", "Notebook", "Workspace", "Pod")


class ShrinkGpuRequest(Action):
    purpose = "an oversized workload"

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.OVERSIZED

    def refusal(self, target: Subject, scan_result: ScanResult) -> str | None:
        workload, needed = (
            scan_result.inventory.workloads[target.key],
            scan_result.usage[target.key].gpus_needed_per_pod,
        )
        if workload.category is WorkloadClass.BATCH:
            return "a running job's GPU count cannot change"
        if not all(pod.exact for pod in workload.pods):
            return "DCGM does not say which GPUs each pod uses"
        if all(pod.units == 1 for pod in workload.pods):
            return "the spare GPUs are whole replicas, which may be standbys"
        if not 0 < needed < min(pod.units for pod in workload.pods):
            return "in some pod every GPU has worked or holds memory"
        return None

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        needed = scan_result.usage[target.key].gpus_needed_per_pod
        surge = f"A rolling update needs {count(needed, 'GPU')} free for its first new pod, or the strategy Recreate."
        return Advice(
            title=f"Shrink {target.name} to {count(needed, 'GPU')} a pod",
            how=f"Set its GPU request and limit to {needed}, and any argument that repeats the count.",
            risks=(RESTART,) if target.object_kind in STOPS_FIRST else (RESTART, surge),
            sizes={"gpus": needed},
        )

    def frees(self, remedy: Remedy, inventory: Inventory) -> list[tuple[str, dict[str, float]]]:
        if remedy.target.object_kind not in STOPS_FIRST:
            return []  # in a full pool, its rollout would wait beside the job
        pods, needed = inventory.workloads[remedy.target.key].pods, remedy.advice.sizes["gpus"]
        return [(pod.node, {resource: n - needed for resource, n in pod.request.gpus.items()}) for pod in pods]

    def snippet(self, remedy: Remedy, scan_result: ScanResult) -> list[dict[str, Any]]:
        return [{"resources": {side: {GPU: remedy.advice.sizes["gpus"]} for side in ("requests", "limits")}}]

    def changes(self, remedy: Remedy, sources: Sources, scan_result: ScanResult) -> Iterator[Change]:
        workload, needed = scan_result.inventory.workloads[remedy.target.key], remedy.advice.sizes["gpus"]
        if workload.hub:
            raise DeclinedError("its GPUs come from a profile that the hub's other users share")
        source = sources.workload(workload)
        places = [keys for keys, _ in walk(source.content) if keys[-2:] in (("limits", GPU), ("requests", GPU))]
        if source.chart is not None and (component := component_of(workload, source)):
            places = [keys for keys in places if component.replace("-", "") in str(keys).lower().replace("-", "")]
        if len({keys[:-2] for keys in places}) != 1:
            raise DeclinedError(f"{source.path} does not ask for {GPU} in exactly one place")
        written = {plain_number(text_at(source.content, *keys), "the GPU count", source) for keys in places}
        running = max(pod.units for pod in workload.pods)
        if not written <= {running, needed}:
            raise DeclinedError(f"{source.path} asks for {max(written)} GPUs, while its pods have {running}")
        for path, content in _all_that_it_reads(source, sources):
            if name := next(_repeats(content, running), None):
                raise DeclinedError(f"in {path}, {name} may repeat the GPU count, and would have to change too")
        yield from (Set(source, keys, needed) for keys in places)


def _all_that_it_reads(source: Definition, sources: Sources) -> Iterator[tuple[str, Any]]:
    yield source.path, source.content
    names = {str(value) for keys, value in walk(source.content) if keys[-1] == "name" and "configMap" in str(keys[-2:])}
    yield from (
        (one.path, {"data": dig(one.content, "data")}) for one in sources.objects("ConfigMap") if one.name in names
    )
    for template in source.chart.templates if source.chart else ():
        yield "its chart's templates", {"args": [line for line in template.splitlines() if COUNT_FLAG.search(line)]}


def _repeats(content: Any, gpus: int) -> Iterator[str]:
    """Names alone, since a value may be a secret."""
    figure = re.compile(rf"(?<![\w./:-]){gpus}(?![\w./:-])")
    for keys, value in walk(content):
        if keys[-1] in ARGUMENTS and isinstance(value, list) and COUNT_FLAG.search(" ".join(map(str, value))):
            yield "an argument"
        if not isinstance(value, str) or keys[-1] == GPU or keys[0] == "metadata":
            continue
        name = _name_of(content, keys)
        lists_devices = re.search(r"\d,\s*\d|\$", value) and not re.search("capabilit|librar", name, re.IGNORECASE)
        if ARGUMENTS & set(keys) and (figure.search(value) or re.search(rf"-[tpd]p{gpus}\b|DEVICES=\d,", value)):
            yield "an argument"
        elif COUNT_FLAG.search(value) or (COUNTING.search(name) and (figure.search(value) or lists_devices)):
            yield name[:80]


def _name_of(content: Any, keys: Keys) -> str:
    is_variable = keys[-1] == "value" and text_at(content, *keys[:-1], "name")
    return str(dig(content, *keys[:-1], "name") if is_variable else keys[-1])


ACTION = ShrinkGpuRequest()
