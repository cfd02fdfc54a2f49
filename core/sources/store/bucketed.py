"""Asks for one value for each bucket of time, in batches, and caches the buckets that can no longer change.

A target is what is asked about, such as a GPU, a pod or a node. Each target has named rows of values.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from core.model.base import HOUR
from core.model.cache import Cache
from core.model.cluster.history import Buckets, Values
from core.sources.store.batching import batches, concurrently, in_parts
from core.sources.store.prometheus import Labels, Points, Prometheus

RowKey = tuple[str, str]
"""A target, and the name of one of its rows."""
Rows = dict[str, Values]
"""One target's arrays by row name. The last axis is the buckets, and NaN is no data."""
Fetch = Callable[[list[str], range], dict[RowKey, Values]]
"""A function that reads some targets' rows for a span of buckets."""

# Late samples, from a remote write that fell behind, arrive within this long.
SETTLING = HOUR


def per_bucket(
    prometheus: Prometheus,
    queries: Callable[[int], list[str]],
    key_of: Callable[[Labels], RowKey],
    buckets: Buckets,
    span: range,
) -> dict[RowKey, Values]:
    """Evaluates queries at the end of each bucket, and returns the largest answer for each key.

    `queries` is given the bucket's length in seconds, since the last bucket is usually shorter than the others.
    """
    found: dict[RowKey, Values] = {}
    for labels, points in _answers(prometheus, queries, buckets, span):
        times, texts = zip(*points, strict=True)
        positions = np.searchsorted(buckets.ends, times)
        # NaN stands for no answer here, so an answer of NaN becomes infinity, which is out of any range.
        answers = np.fmin(np.array(texts, dtype=np.float64), np.inf)
        row = found.setdefault(key_of(labels), np.full(len(buckets), np.nan))
        row[positions] = np.fmax(row[positions], answers)
    return found


def _answers(
    prometheus: Prometheus, queries: Callable[[int], list[str]], buckets: Buckets, span: range
) -> Iterator[tuple[Labels, Points]]:
    """Asks a range query for the whole buckets, and an instant query for a short last one."""
    end = float(buckets.ends[span[-1]])
    last_seconds = int(end - buckets.starts[span[-1]])
    last_is_short = last_seconds != buckets.step
    whole = span[:-1] if last_is_short else span
    if whole:
        for query in queries(buckets.step):
            yield from prometheus.range(query, buckets.ends[whole[0]], buckets.ends[whole[-1]], buckets.step)
    if last_is_short:
        for query in queries(last_seconds):
            for labels, value in prometheus.instant(query, end):
                yield labels, [(end, str(value))]


@dataclass(frozen=True)
class BucketReader:
    """Reads rows through the cache, so that a scan asks the store only for what is new since the last one."""

    buckets: Buckets
    cache: Cache | None
    cache_prefix: str
    advance: Callable[[int, int], None] | None = None
    """A function that is told how many targets of how many have been read."""

    def read_all(self, kind: str, targets: Iterable[str], fetch: Fetch) -> dict[str, Rows]:
        """Returns each target's rows for all buckets."""
        return self.read(kind, dict.fromkeys(targets, self.buckets.all), fetch)

    def read(self, kind: str, wanted: Mapping[str, range], fetch: Fetch) -> dict[str, Rows]:
        """Returns each target's rows for the span that is wanted of it. `kind` keeps different questions apart."""
        keys = {target: f"{self.cache_prefix}:{kind}:{target}" for target in wanted}
        entries = self.cache.get_many(list(keys.values())) if self.cache else [None] * len(keys)
        rows: dict[str, Rows] = {}
        missing: dict[str, range] = {}
        for (target, span), entry in zip(wanted.items(), entries, strict=True):
            rows[target], cached_buckets = self._unpack(entry, span)
            if span[cached_buckets:]:
                missing[target] = span[cached_buckets:]

        self._fetch_into(rows, missing, fetch)

        if self.cache:
            grown = [target for target, span in missing.items() if self._settled(span)]
            self.cache.set_many({keys[one]: self._pack(rows[one], self._settled(wanted[one])) for one in grown})
        return rows

    def _fetch_into(self, rows: dict[str, Rows], missing: dict[str, range], fetch: Fetch) -> None:
        """Fetches the missing span of each target, a few batches at once, and writes it into that target's rows."""

        def ask(targets: list[str]) -> tuple[list[str], dict[RowKey, Values]]:
            first = min(missing[target].start for target in targets)
            stop = max(missing[target].stop for target in targets)
            return targets, in_parts(lambda part: fetch(part, range(first, stop)), targets)

        done = 0
        for targets, answer in concurrently(ask, _batches_of_similar_spans(missing)):
            for (target, row), values in answer.items():
                if target in targets:  # a selector over namespaces and names also picks their other pairs
                    part = slice(missing[target].start, missing[target].stop)
                    rows[target].setdefault(row, np.full(values.shape, np.nan))[..., part] = values[..., part]
            done += len(targets)
            if self.advance:
                self.advance(done, len(missing))

    def _settled(self, span: range) -> range:
        """Returns the part of a span that is too old to get late samples."""
        settled = int(np.searchsorted(self.buckets.ends, self.buckets.ends[-1] - SETTLING, side="right"))
        return range(span.start, min(span.stop, settled))

    def _pack(self, rows: Rows, span: range) -> bytes:
        """Makes a cache entry: a line of JSON that describes the array, and then the array, compressed."""
        values = np.array([array[..., span.start : span.stop] for array in rows.values()])
        header = {
            "start": self.buckets.starts[span.start],
            "count": len(span),
            "rows": list(rows),
            "shape": values.shape,
        }
        return json.dumps(header).encode() + b"\n" + zlib.compress(values.tobytes(), 1)

    def _unpack(self, entry: bytes | None, span: range) -> tuple[Rows, int]:
        """Returns the rows in a cache entry, and how many buckets from the start of the span they fill."""
        if not entry:
            return {}, 0
        line, _, packed = entry.partition(b"\n")
        header = json.loads(line)
        outdated = int((self.buckets.starts[span.start] - header["start"]) // self.buckets.step)
        usable = min(header["count"] - outdated, len(self._settled(span)))
        if outdated < 0 or usable <= 0:
            return {}, 0

        arrays = np.frombuffer(zlib.decompress(packed)).reshape(header["shape"])
        rows = {}
        for row, values in zip(header["rows"], arrays, strict=True):
            rows[row] = np.full((*values.shape[:-1], len(self.buckets)), np.nan)
            rows[row][..., span.start : span.start + usable] = values[..., outdated : outdated + usable]
        return rows, usable


def _batches_of_similar_spans(missing: Mapping[str, range]) -> Iterator[list[str]]:
    """Batches targets whose missing spans are about as long.

    A batch reads as far back as its neediest target, so one new GPU must not join fifty cached ones.
    """
    by_magnitude: dict[int, list[str]] = defaultdict(list)
    for target in sorted(missing, key=lambda target: (missing[target].start, target)):
        by_magnitude[len(missing[target]).bit_length() // 2].append(target)
    for targets in by_magnitude.values():
        yield from batches(targets)
