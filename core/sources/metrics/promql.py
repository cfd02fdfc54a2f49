"""Pieces of PromQL. Names from the cluster go in through here, so that they stay text."""

import json
import re
from collections.abc import Iterable


def literal(text: str) -> str:
    """A pattern for just this text. Python's own escaping also escapes what RE2 refuses to."""
    return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text)


def matches(label: str, patterns: Iterable[str]) -> str:
    return f"{label}=~{json.dumps('|'.join(sorted(set(patterns))), ensure_ascii=False)}"


def one_of(label: str, values: Iterable[str]) -> str:
    return matches(label, map(literal, values))


def sampled(query: str, seconds: int, step: int) -> str:
    """A subquery. A millisecond less leaves out the left edge, as only Prometheus 3 does by itself."""
    return f"({query})[{seconds * 1000 - 1}ms:{step}s]"
