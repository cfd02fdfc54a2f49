"""Names from the cluster go into PromQL through here, so that they stay text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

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
        size = len(quote(literal(name).replace("\\", "\\\\")))  # as it is in a URL, where one dot takes seven
        if batch and length + size > chars:
            yield batch
            batch, length = [], 0
        batch.append(name)
        length += size + len(quote("|"))
    if batch:
        yield batch
