"""Names from the cluster go into PromQL through here, so that they stay text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

# Queries travel in the URL, proxies stop at 8 kB, and one query may repeat its selector.
SELECTOR_CHARS = 2000


def literal(text: str) -> str:
    """A pattern for just this text. Python's own escaping also escapes what RE2 refuses to."""
    return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text)


def matches(label: str, patterns: Iterable[str]) -> str:
    return f"{label}=~{json.dumps('|'.join(sorted(set(patterns))), ensure_ascii=False)}"


def one_of(label: str, values: Iterable[str]) -> str:
    return matches(label, map(literal, values))


def batches(names: Sequence[str], chars: int = SELECTOR_CHARS) -> Iterator[list[str]]:
    """Runs of names, each short enough for one selector."""
    batch: list[str] = []
    length = 0
    for name in names:
        if batch and length + len(name) > chars:
            yield batch
            batch, length = [], 0
        batch.append(name)
        length += len(name) + 3  # the separator, URL-encoded
    if batch:
        yield batch
