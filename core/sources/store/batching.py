"""Splits a large question into parts that a proxy lets through and the store can bear, and asks a few at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from urllib.parse import quote

from core.sources.store.prometheus import CONCURRENCY, TooManySamplesError
from core.sources.store.promql import literal

Item = TypeVar("Item")
Result = TypeVar("Result")

# Queries travel in the URL, proxies stop at 8 kB, and one query may repeat its selector.
SELECTOR_CHARS = 2000
# For a query that has its selector only once.
LONE_SELECTOR_CHARS = 2 * SELECTOR_CHARS


def batches(names: Sequence[str], chars: int = SELECTOR_CHARS) -> Iterator[list[str]]:
    """Splits names into runs that are each short enough for one selector."""
    batch: list[str] = []
    length = 0
    for name in names:
        # A name is measured as it is in a URL, where one escaped dot takes seven characters.
        size = len(quote(literal(name).replace("\\", "\\\\")))
        if batch and length + size > chars:
            yield batch
            batch = []
            length = 0
        batch.append(name)
        length += size + len(quote("|"))
    if batch:
        yield batch


def concurrently(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Does some work on a few items at once, and yields the results in order.

    A failure cancels what has not started.
    """
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        yield from pool.map(work, items)


def in_parts(ask: Callable[[list[str]], dict[Item, Result]], targets: list[str]) -> dict[Item, Result]:
    """Asks about some targets, and splits them in half for as long as the store says that is too many samples."""
    try:
        return ask(targets)
    except TooManySamplesError:
        if len(targets) < 2:
            raise
        half = len(targets) // 2
        return in_parts(ask, targets[:half]) | in_parts(ask, targets[half:])
