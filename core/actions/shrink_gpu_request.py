"""Lowers a workload's GPU request to the number that its pods use.

A program is often told its number of GPUs a second time, in an argument or a variable. Then no edit is made, since
the program would fail on fewer.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from core.actions.action import Action, Freed
from core.actions.changes import Change, DeclinedError, Definition, DefinitionFinder, SetField, plain_number
from core.actions.targets.gpus import gpu_resource_of
from core.actions.targets.helm_values import component_of, known_keys, own_scope
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import Keys, dig, text_at, walk
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.waste.sharing import takes_one_gpu_a_pod
from core.model.words import count

ARGUMENT_KEYS = {"args", "command", "extraArgs", "extraArguments", "cmd"}
# The names of arguments, variables and Helm values that may tell a program how many GPUs it has.
COUNTING_NAME = re.compile(r"gpu|parallel|nproc|world.?size|shard|devices|(?<![a-z])[tpd]p(?![a-z])", re.IGNORECASE)
# A flag that counts GPUs, with any value over one or a variable. The count may be the product of several of these.
COUNT_FLAG = re.compile(
    r"""(parallel[-_]size|nproc[-_]per[-_]node|num[-_](gpus|shards?)|-[tpd]p(-size)?)["'=,\s]+([2-9]|\d\d|\$)""",
    re.IGNORECASE,
)
GPU_COUNT_KEY = re.compile(r"(request|num)_?gpus?|gpus?(\.|_)?(count|number)?", re.IGNORECASE)


class ShrinkRefusal(Wording):
    RUNNING_JOB = "a running job's GPU count cannot change"
    GPUS_NOT_TOLD_APART = "the metrics do not say which GPUs each pod uses"
    WHOLE_REPLICAS = "the spare GPUs are whole replicas, which may be standbys"
    ALL_USED = "in some pod every GPU has worked or holds memory"


class ShrinkRisk(Wording):
    RESTART = "Its pods restart, and a program that names its GPUs by number may look for one that has gone."
    NEEDS_FREE_GPUS = "A rolling update needs {gpus:count GPU} free for its first new pod, or the strategy Recreate."


class ShrinkDecline(Wording):
    HUB_PROFILE = "its GPUs come from a profile that the hub's other users share"
    NOT_IN_ONE_PLACE = "{path} does not ask for {resource} in exactly one place"
    OTHER_COUNT = "{path} asks for {written} GPUs, while its pods have {running}"
    COUNT_IS_REPEATED = "in {path}, {name} may repeat the GPU count, and would have to change too"


class ShrinkGpuRequest(Action):
    purpose = "an oversized workload"

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.OVERSIZED

    def refusal(self, target: Subject, scan_result: ScanResult) -> Reason | None:
        workload = scan_result.inventory.workloads[target.key]
        needed = scan_result.usage[target.key].gpus_needed_per_pod
        if workload.category is WorkloadClass.BATCH:
            return Reason(ShrinkRefusal.RUNNING_JOB)
        if not all(pod.exact for pod in workload.pods):
            return Reason(ShrinkRefusal.GPUS_NOT_TOLD_APART)
        if takes_one_gpu_a_pod(workload):
            return Reason(ShrinkRefusal.WHOLE_REPLICAS)
        if not 0 < needed < min(pod.units for pod in workload.pods):
            return Reason(ShrinkRefusal.ALL_USED)
        return None

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        needed = scan_result.usage[target.key].gpus_needed_per_pod
        workload = scan_result.inventory.workloads[target.key]
        today = count(workload.gpus / len(workload.pods), "GPU")
        risks = [Reason(ShrinkRisk.RESTART)]
        if not workload.kind_traits.stops_before_replacing:
            risks.append(Reason(ShrinkRisk.NEEDS_FREE_GPUS, gpus=needed))
        return Advice(
            title=f"Shrink {target.name} to {count(needed, 'GPU')} a pod",
            how=f"Set its GPU request and limit to {needed}, and any argument that repeats the count.",
            risks=tuple(risks),
            sizes={"gpus": needed},
            what=f"This takes each pod of {target.label} from {today} to {needed}, because none has used more.",
        )

    def frees(self, remedy: Remedy, inventory: Inventory) -> Freed:
        workload = inventory.workloads[remedy.target.key]
        if not workload.kind_traits.stops_before_replacing:
            return []  # in a full pool, its rollout would wait beside the job
        needed = remedy.advice.sizes["gpus"]
        freed = []
        for pod in workload.pods:
            freed.append((pod.node, {resource: units - needed for resource, units in pod.request.gpus.items()}))
        return freed

    def snippet(self, remedy: Remedy, inventory: Inventory) -> list[dict[str, Any]]:
        workload = inventory.workloads[remedy.target.key]
        if workload.origin.is_from_helm:
            return []
        resource = gpu_resource_of(workload, inventory)
        gpus = {resource: remedy.advice.sizes["gpus"]}
        return [{"resources": {"requests": gpus, "limits": gpus}}]

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        workload = inventory.workloads[remedy.target.key]
        if workload.hub:
            raise DeclinedError(ShrinkDecline.HUB_PROFILE).advising("Ask its owner to start it with a smaller profile.")
        source = finder.workload(workload)
        resource = gpu_resource_of(workload, inventory)
        places = _counts_in_values(source, workload, resource, finder) or _gpu_request_and_limit(
            source, workload, resource
        )

        needed = remedy.advice.sizes["gpus"]
        running = max(pod.units for pod in workload.pods)
        written = {plain_number(text_at(source.content, *keys), "the GPU count", source) for keys in places}
        if not written <= {running, needed}:
            raise DeclinedError(ShrinkDecline.OTHER_COUNT, path=source.path, written=max(written), running=running)
        for path, content in _configuration_of(source, finder):
            if name := _what_repeats_the_count(content, running, resource, places):
                raise DeclinedError(ShrinkDecline.COUNT_IS_REPEATED, path=path, name=name)
        for keys in places:
            yield SetField(source, keys, needed)


def _counts_in_values(source: Definition, workload: Workload, resource: str, finder: DefinitionFinder) -> list[Keys]:
    """Returns the one Helm value that holds a workload's GPU count, in a chart that spells the resource itself."""
    if source.chart is None or any(keys[-1] == resource for keys, _ in walk(source.content)):
        return []
    if known := known_keys(finder, source, workload, "gpus"):
        return [known]
    is_its_own = own_scope(workload, source)
    found = []
    for keys, _ in walk(source.content):
        for length in (1, 2):
            parents = tuple(key for key in keys[:-length] if key not in ("resources", "limits"))
            if (
                len(keys) >= length
                and GPU_COUNT_KEY.fullmatch(".".join(map(str, keys[-length:])))
                and is_its_own(parents)
            ):
                found.append(keys)
    found = [keys for keys in found if text_at(source.content, *keys)]
    return found if len(found) == 1 else []


def _gpu_request_and_limit(source: Definition, workload: Workload, resource: str) -> list[Keys]:
    """Returns where a workload's GPUs are asked for. Declines unless that is in exactly one `resources` block."""
    endings = (("limits", resource), ("requests", resource))
    places = [keys for keys, _ in walk(source.content) if keys[-2:] in endings]
    component = component_of(workload, source) if source.chart is not None else None
    if component:
        places = [keys for keys in places if component.replace("-", "") in str(keys).lower().replace("-", "")]
    if len({keys[:-2] for keys in places}) != 1:
        raise DeclinedError(ShrinkDecline.NOT_IN_ONE_PLACE, path=source.path, resource=resource)
    return places


def _configuration_of(source: Definition, finder: DefinitionFinder) -> Iterator[tuple[str, Any]]:
    """Yields all that configures a workload, each with where it is: itself, its ConfigMaps, and its chart's flags."""
    yield source.path, source.content
    names = {str(value) for keys, value in walk(source.content) if keys[-1] == "name" and "configMap" in str(keys[-2:])}
    for name in sorted(names):
        for config_map in finder.named("ConfigMap", name):
            yield config_map.path, {"data": dig(config_map.content, "data")}
    for template in source.chart.templates if source.chart else ():
        yield "its chart's templates", {"args": [line for line in template.splitlines() if COUNT_FLAG.search(line)]}


def _what_repeats_the_count(content: Any, gpus: int, resource: str, counts: list[Keys]) -> str | None:
    """Names the first setting that may depend on the number of GPUs. It never quotes a value, which may be a secret."""
    the_count = re.compile(rf"(?<![\w./:-]){gpus}(?![\w./:-])")
    for keys, value in walk(content):
        # A flag and its value may be two items of the list.
        if keys[-1] in ARGUMENT_KEYS and isinstance(value, list) and COUNT_FLAG.search(" ".join(map(str, value))):
            return "an argument"
        if not isinstance(value, str) or keys[-1] == resource or keys in counts or keys[0] == "metadata":
            continue

        is_an_argument = not ARGUMENT_KEYS.isdisjoint(keys)
        if is_an_argument and (the_count.search(value) or re.search(rf"-[tpd]p{gpus}\b|DEVICES=\d,", value)):
            return "an argument"
        name = _setting_name(content, keys)
        lists_devices = re.search(r"\d,\s*\d|\$", value) and not re.search("capabilit|librar", name, re.IGNORECASE)
        if COUNT_FLAG.search(value) or (COUNTING_NAME.search(name) and (the_count.search(value) or lists_devices)):
            return name[:80]
    return None


def _setting_name(content: Any, keys: Keys) -> str:
    """Returns a value's key, or for an environment variable, that variable's name."""
    variable = text_at(content, *keys[:-1], "name") if keys[-1] == "value" else ""
    return variable or str(keys[-1])


ACTION = ShrinkGpuRequest()
