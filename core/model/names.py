"""The names by which people know a workload, so that whatever gpuwaste shows can be typed back into any command."""

import difflib
import re
from collections.abc import Collection, Iterable

from core.model.cluster.gpu_models import is_model
from core.model.waste.findings import Finding, FindingKind, Subject
from core.model.words import listing

# The team that decides on what is no one team's.
PLATFORM = "platform"
# What reports and bills call the GPUs that no pod has asked for.
NOBODYS = "unallocated"
# What Kubernetes adds to a workload's name to name its pods: hashes, with no vowels or in hex, or an ordinal.
_HASH = "(?:[bcdfghjklmnpqrstvwxz2456789]{{{0}}}|[0-9a-f]{{{0}}})"
HASH_SUFFIX = re.compile(rf"(-{_HASH.format('6,10')})?-{_HASH.format(5)}$")
POD_SUFFIX = re.compile(rf"{HASH_SUFFIX.pattern}|-\d+$")


def shown_name(subject: Subject, user: str | None) -> str:
    """Returns the name that Slack shows. For a hub's notebook that is its user, after whom the pod is named."""
    is_on_a_hub = subject.object_kind == "Pod" and subject.name.startswith("jupyter-")
    return user if user and is_on_a_hub else subject.label


def own_names(subject: Subject, user: str | None) -> set[str]:
    """Returns the names of one workload or node: long, short, and its owner's."""
    return set(filter(None, [subject.key, subject.label, subject.name, user]))


def as_model(typed: str, models: Iterable[str | None]) -> set[str]:
    """Returns what someone typed as one more name, if it fits any of some GPU models, and otherwise no name.

    A model has too many spellings to list. A bare number is none of them, since it may be a pull request's.
    """
    fits = any(is_model(typed, model) for model in models if model)
    return {typed.upper()} if fits and any(map(str.isalpha, typed)) else set()


def all_names(finding: Finding, typed: str) -> set[str]:
    """Returns a finding's own names, and those of its team, its namespace, its pool and its idle GPUs' nodes.

    What someone `typed` is among them if it fits its GPUs' model.
    """
    groups = [finding.team or PLATFORM, finding.namespace, finding.node_pool, *finding.idle_gpus_by_node]
    if finding.kind is FindingKind.UNALLOCATED:
        groups.append(NOBODYS)
    return own_names(finding, finding.user) | set(filter(None, groups)) | as_model(typed, [finding.gpu_model])


def known_as(typed: str, known: Iterable[str], subjects: Iterable[Subject] = ()) -> str | None:
    """Returns the known name that someone meant, in whatever case they typed it.

    A name that is not known, but could be that of a pod of one of `subjects`, means that workload.
    """
    by_lower_case = {name.lower(): name for name in sorted(known)}
    name = typed.lower()
    if name in by_lower_case:
        return by_lower_case[name]
    for subject in subjects:
        # Nodes have no pods of their own, and a Deployment's are never numbered.
        suffix = HASH_SUFFIX if subject.object_kind == "Deployment" else POD_SUFFIX
        stem = suffix.sub("", name)
        if subject.namespace and stem in (subject.name, subject.label):
            return stem
    return None


def suggestion(typed: str, known: Collection[str]) -> str:
    """Returns a sentence that offers the known name nearest to one that matched nothing, or else a few of them."""
    by_lower_case = {name.lower(): name for name in sorted(known)}
    nearest = difflib.get_close_matches(typed.lower(), by_lower_case, 1)
    nearest = nearest or sorted((name for name in by_lower_case if typed.lower() in name), key=len)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    short = [name for name in by_lower_case.values() if "/" not in name]
    return f"Try {listing(short, 10)}." if short else ""
