"""Asks for one value a bucket, in batches, and remembers the buckets that can no longer change."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from core.model.base import HOUR
from core.model.cache import Cache
from core.model.cluster.history import Buckets, Values
from core.sources.metrics.batching import batches, concurrently, in_parts
from core.sources.metrics.prometheus import Labels, Points, Prometheus
from core.sources.metrics.scopes import Key

Rows = dict[str, Values]
"""One target's arrays by row name. The last axis is the buckets, and NaN is no data."""
Fetch = Callable[[list[str], range], dict[Key, Values]]

# Late samples, from a remote write that fell behind, arrive within this long.
SETTLING = HOUR


def per_bucket(
    prometheus: Prometheus,
    queries: Callable[[int], list[str]],
    key_of: Callable[[Labels], Key],
    buckets: Buckets,
    span: range,
) -> dict[Key, Values]:
    """The largest answer for each key and bucket. `queries` is given a bucket's length in seconds."""
    found: dict[Key, Values] = {}
    for labels, points in _answers(prometheus, queries, buckets, span):
        times, texts = zip(*points, strict=True)
        values, where = (
            found.setdefault(key_of(labels), np.full(len(buckets), np.nan)),
            np.searchsorted(buckets.ends, times),
        )
        # NaN stands for no answer here, so an answer of NaN becomes infinity, which is out of range.
        values[where] = np.fmax(values[where], np.fmin(np.array(texts, dtype=np.float64), np.inf))
    return found


def _answers(
    prometheus: Prometheus, queries: Callable[[int], list[str]], buckets: Buckets, span: range
) -> Iterator[tuple[Labels, Points]]:
    end = float(buckets.ends[span[-1]])
    tail = int(end - buckets.starts[span[-1]])
    whole = span if tail == buckets.step else span[:-1]
    for query in queries(buckets.step) if whole else ():
        yield from prometheus.range(query, buckets.ends[whole[0]], buckets.ends[whole[-1]], buckets.step)
    for query in queries(tail) if whole != span else ():
        yield from ((labels, [(end, str(value))]) for labels, value in prometheus.instant(query, end))


@dataclass(frozen=True)
class BucketReader:
    buckets: Buckets
    cache: Cache | None
    cache_prefix: str
    advance: Callable[[int, int], None]
    """Told how many targets of how many have been read."""

    def read(self, kind: str, wanted: Mapping[str, range], fetch: Fetch) -> dict[str, Rows]:
        keys = {target: f"{self.cache_prefix}:{kind}:{target}" for target in wanted}
        stored = self.cache.get_many(list(keys.values())) if self.cache else [None] * len(keys)
        rows: dict[str, Rows] = {}
        missing: dict[str, range] = {}
        for (target, span), entry in zip(wanted.items(), stored, strict=True):
            rows[target], known = self._unpack(entry, span) if entry else ({}, 0)
            if span[known:]:
                missing[target] = span[known:]
        self._fetch_into(rows, missing, fetch)
        if self.cache:
            grown = [target for target, span in missing.items() if self._settled(span)]
            self.cache.set_many({keys[t]: self._pack(rows[t], self._settled(wanted[t])) for t in grown})
        return rows

    def _fetch_into(self, rows: dict[str, Rows], missing: dict[str, range], fetch: Fetch) -> None:
        def ask(targets: list[str]) -> tuple[list[str], dict[Key, Values]]:
            spans = [missing[target] for target in targets]
            span = range(min(s.start for s in spans), max(s.stop for s in spans))
            return targets, in_parts(lambda part: fetch(part, span), targets)

        done = 0
        for targets, answer in concurrently(ask, _similar_spans(missing)):
            for (target, row), values in answer.items():
                if target in targets:  # a selector over namespaces and names also picks their other pairs
                    part = slice(missing[target].start, missing[target].stop)
                    rows[target].setdefault(row, np.full(values.shape, np.nan))[..., part] = values[..., part]
            done += len(targets)
            self.advance(done, len(missing))

    def _settled(self, span: range) -> range:
        settled = int(np.searchsorted(self.buckets.ends, self.buckets.ends[-1] - SETTLING, side="right"))
        return range(span.start, min(span.stop, settled))

    def _pack(self, rows: Rows, span: range) -> bytes:
        values = np.array([array[..., span.start : span.stop] for array in rows.values()])
        header = {
            "start": self.buckets.starts[span.start],
            "count": len(span),
            "rows": list(rows),
            "shape": values.shape,
        }
        return json.dumps(header).encode() + b"\n" + zlib.compress(values.tobytes(), 1)

    def _unpack(self, entry: bytes, span: range) -> tuple[Rows, int]:
        """The rows, and how many buckets from the start of the span they fill."""
        line, _, packed = entry.partition(b"\n")
        header = json.loads(line)
        skip = int((self.buckets.starts[span.start] - header["start"]) // self.buckets.step)
        known = min(header["count"] - skip, len(self._settled(span)))
        if skip < 0 or known <= 0:
            return {}, 0
        rows = {}
        for row, values in zip(
            header["rows"], np.frombuffer(zlib.decompress(packed)).reshape(header["shape"]), strict=True
        ):
            rows[row] = np.full((*values.shape[:-1], len(self.buckets)), np.nan)
            rows[row][..., span.start : span.start + known] = values[..., skip : skip + known]
        return rows, known


def _similar_spans(missing: Mapping[str, range]) -> Iterator[list[str]]:
    """A batch reads as far back as its neediest target, so one new GPU must not join fifty cached ones."""
    by_size: dict[int, list[str]] = defaultdict(list)
    for target in sorted(missing, key=lambda target: (missing[target].start, target)):
        by_size[len(missing[target]).bit_length() // 2].append(target)
    for targets in by_size.values():
        yield from batches(targets)
