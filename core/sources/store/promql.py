"""Writes pieces of PromQL. Names from the cluster go into a query only through here, so that they stay text."""

import json
import re
from collections.abc import Iterable

SPECIAL = re.compile(r"([\\.+*?()|\[\]{}^$])")


def literal(text: str) -> str:
    """Returns a pattern that matches just this text. Python's own escaping also escapes what RE2 refuses to."""
    return SPECIAL.sub(r"\\\1", text) if SPECIAL.search(text) else text


def matches(label: str, patterns: Iterable[str]) -> str:
    """Returns a matcher for a label that fits any of some patterns."""
    return f"{label}=~{json.dumps('|'.join(sorted(set(patterns))), ensure_ascii=False)}"


def one_of(label: str, values: Iterable[str]) -> str:
    """Returns a matcher for a label that has any of some values."""
    return matches(label, map(literal, values))


def in_pods(pods: Iterable[str], namespace_label: str = "namespace", pod_label: str = "pod") -> str:
    """Returns matchers for some "namespace/pod" names. They also match any of those names in the other namespaces."""
    namespaces, names = zip(*(pod.split("/", 1) for pod in pods), strict=True)
    return f"{one_of(namespace_label, namespaces)},{one_of(pod_label, names)}"


def sampled(query: str, seconds: int, step: int) -> str:
    """Returns a subquery that evaluates a query every `step` seconds over the last `seconds`.

    It is a millisecond short, which leaves out the left edge as only Prometheus 3 does by itself.
    """
    return f"({query})[{seconds * 1000 - 1}ms:{step}s]"
