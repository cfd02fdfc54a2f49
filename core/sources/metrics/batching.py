"""A large question is asked in parts that a proxy lets through and the store can bear, a few at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from urllib.parse import quote

from core.sources.metrics.prometheus import TooManySamplesError
from core.sources.metrics.promql import literal

Item = TypeVar("Item")
Result = TypeVar("Result")

# Queries travel in the URL, proxies stop at 8 kB, and one query may repeat its selector.
SELECTOR_CHARS = 2000
# A default Prometheus runs 20 queries at once, and others need it too.
CONCURRENCY = 4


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


def concurrently(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order. The first failure cancels what has not started."""
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        yield from pool.map(work, items)


def in_parts(ask: Callable[[list[str]], dict[Item, Result]], targets: list[str]) -> dict[Item, Result]:
    """Asks for half of the targets at a time wherever all of them are over the store's sample limit."""
    try:
        return ask(targets)
    except TooManySamplesError:
        if not (half := len(targets) // 2):
            raise
        return in_parts(ask, targets[:half]) | in_parts(ask, targets[half:])
