"""Asks for one value for each bucket of time, in batches, and caches the buckets that can no longer change.

A target is what is asked about, such as a GPU, a pod or a node. Each target has named rows of values.

A store can answer short and not say so, as a replica with a new disk does. So a hole in an answer is not believed for
good: an entry notes the store's gaps, and is read again when one fills. Every entry is also read afresh about daily.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.model.base import DAY, HOUR
from core.model.cache import Cache
from core.model.cluster.history import Buckets, Mask, Values, first_to_last, runs
from core.sources.store.batching import SELECTOR_CHARS, batches, concurrently, in_parts
from core.sources.store.prometheus import Labels, Points, Prometheus

RowKey = tuple[str, str]
"""A target, and the name of one of its rows."""
Rows = dict[str, Values]
"""One target's arrays by row name. The last axis is the buckets, and NaN is no data."""
Fetch = Callable[[list[str], range], dict[RowKey, Values]]
"""A function that reads some targets' rows for a span of buckets."""

# Late samples, from a remote write that fell behind, arrive within this long.
SETTLING = HOUR
# Rows that show their own holes need not wait that out, since a hole is asked for again.
BRIEF_SETTLING = 600
# An entry is read afresh up to a day after it is this old. Each has its own time, so that no scan rereads them all.
TRUSTED_FOR = 12 * HOUR
# Spans that end further apart than so many buckets are not asked for together.
NEARBY_BUCKETS = 24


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
class _Cached:
    """What a cache entry has for a span."""

    rows: Rows
    count: int
    """How many buckets it fills, from the start of the span."""
    first_read_at: float


@dataclass(frozen=True)
class BucketReader:
    """Reads rows through the cache, so that a scan asks the store only for what is new since the last one."""

    buckets: Buckets
    cache: Cache | None
    cache_prefix: str
    find_gaps: Callable[[Buckets], Mask]
    """A function that asks the store which buckets it has no samples for."""
    advance: Callable[[int, int], None] | None = None
    """A function that is told how many targets of how many have been read."""

    def read_all(self, kind: str, targets: Iterable[str], fetch: Fetch) -> dict[str, Rows]:
        """Returns each target's rows for all buckets."""
        return self.read(kind, dict.fromkeys(targets, self.buckets.all), fetch)

    def read(
        self,
        kind: str,
        wanted: Mapping[str, range],
        fetch: Fetch,
        is_whole: Callable[[Values], Mask] | None = None,
        must_have_rows: Container[str] = (),
        batch_chars: int = SELECTOR_CHARS,
    ) -> dict[str, Rows]:
        """Returns each target's rows for the span that is wanted of it. `kind` keeps different questions apart.

        For targets that should have samples throughout, `is_whole` says in which buckets a row has them all. The
        other buckets are asked for again each time. So is a target of `must_have_rows` that has none.
        `batch_chars` limits the length of the names that `fetch` is given at once.
        """
        if not (self.cache and wanted):
            rows: dict[str, Rows] = {target: {} for target in wanted}
            self._fetch_into(rows, {target: span for target, span in wanted.items() if span}, fetch, batch_chars)
            return rows

        settled = self._settled_buckets(BRIEF_SETTLING if is_whole else SETTLING)
        gaps = self._gaps  # before the samples, so that a store which heals meanwhile is not taken to have been whole
        keys = {target: f"{self.cache_prefix}:{kind}:{target}" for target in wanted}
        entries = self.cache.get_many(list(keys.values()))
        cached: dict[str, _Cached] = {}
        missing: dict[str, range] = {}
        holes: dict[str, range] = {}
        for (target, span), entry in zip(wanted.items(), entries, strict=True):
            cached[target] = found = self._unpack(entry, target, _part_before(settled, span))
            if span[found.count :]:
                missing[target] = span[found.count :]
            # The first bucket is left out, since a target may have come into being during it.
            if is_whole and (hole := self._hole(found.rows, span[1 : found.count], is_whole)):
                holes[target] = hole

        rows = {target: found.rows for target, found in cached.items()}
        self._fetch_into(rows, holes, fetch, batch_chars)
        self._fetch_into(rows, missing, fetch, batch_chars)

        packed = {}
        for target in holes.keys() | {target for target, span in missing.items() if _part_before(settled, span)}:
            if rows[target] or target not in must_have_rows:
                packed[keys[target]] = self._pack(cached[target], _part_before(settled, wanted[target]), gaps)
        self.cache.set_many(packed)
        return rows

    @cached_property
    def _gaps(self) -> Mask:
        return self.find_gaps(self.buckets)

    def _hole(self, rows: Rows, span: range, is_whole: Callable[[Values], Mask]) -> range:
        """Returns the part of a span from a target's first hole to its last, apart from the gaps of the whole store."""
        whole = np.any([np.zeros(len(self.buckets), bool), *map(is_whole, rows.values())], axis=0)
        # A gap at the end of one bucket reaches into the next.
        explained = whole | self._gaps | np.roll(self._gaps, 1)
        hole = first_to_last(~explained[span.start : span.stop])
        return span[hole.start : hole.stop]

    def _fetch_into(self, rows: dict[str, Rows], missing: dict[str, range], fetch: Fetch, batch_chars: int) -> None:
        """Fetches the missing span of each target, a few batches at once, and writes it into that target's rows."""

        def ask(targets: list[str]) -> tuple[list[str], dict[RowKey, Values]]:
            first = min(missing[target].start for target in targets)
            stop = max(missing[target].stop for target in targets)
            return targets, in_parts(lambda part: fetch(part, range(first, stop)), targets)

        done = 0
        for targets, answer in concurrently(ask, _batches_of_similar_spans(missing, batch_chars)):
            for (target, row), values in answer.items():
                if target in targets:  # a selector over namespaces and names also picks their other pairs
                    part = slice(missing[target].start, missing[target].stop)
                    rows[target].setdefault(row, np.full(values.shape, np.nan))[..., part] = values[..., part]
            done += len(targets)
            if self.advance:
                self.advance(done, len(missing))

    def _settled_buckets(self, settling: int) -> int:
        """Returns how many buckets ended at least so many seconds ago."""
        return int(np.searchsorted(self.buckets.ends, self.buckets.ends[-1] - settling, side="right"))

    def _pack(self, cached: _Cached, span: range, gaps: Mask) -> bytes:
        """Makes a cache entry: a line of JSON that describes the array, and then the array, compressed."""
        values = np.array([array[..., span.start : span.stop] for array in cached.rows.values()])
        header = {
            "start": self.buckets.starts[span.start],
            "count": len(span),
            "rows": list(cached.rows),
            "shape": values.shape,
            "gaps": [(int(run.start), int(run.stop)) for run in runs(gaps[span.start : span.stop])],
            "first_read_at": cached.first_read_at,
        }
        return json.dumps(header).encode() + b"\n" + zlib.compress(values.tobytes(), 1)

    def _unpack(self, entry: bytes | None, target: str, span: range) -> _Cached:
        """Returns as much of a settled span as a cache entry has, and can still be believed about."""
        now = float(self.buckets.ends[-1])
        nothing = _Cached({}, 0, now)
        if not (entry and span):
            return nothing
        line, _, packed = entry.partition(b"\n")
        header = json.loads(line)
        if now - header.get("first_read_at", 0) > TRUSTED_FOR + zlib.crc32(target.encode()) % DAY:
            return nothing
        outdated = int((self.buckets.starts[span.start] - header["start"]) // self.buckets.step)
        usable = min(header["count"] - outdated, len(span))
        if outdated < 0 or usable <= 0:
            return nothing

        was_a_gap = np.zeros(header["count"], bool)
        for start, stop in header["gaps"]:
            was_a_gap[start:stop] = True
        has_filled = was_a_gap[outdated : outdated + usable] & ~self._gaps[span.start : span.start + usable]
        if has_filled.any():
            return nothing

        arrays = np.frombuffer(zlib.decompress(packed)).reshape(header["shape"])
        rows = {}
        for row, values in zip(header["rows"], arrays, strict=True):
            rows[row] = np.full((*values.shape[:-1], len(self.buckets)), np.nan)
            rows[row][..., span.start : span.start + usable] = values[..., outdated : outdated + usable]
        return _Cached(rows, usable, header["first_read_at"])


def _part_before(stop: int, span: range) -> range:
    return range(span.start, min(span.stop, stop))


def _batches_of_similar_spans(missing: Mapping[str, range], chars: int) -> Iterator[list[str]]:
    """Batches targets whose missing spans are about as long, and end at about the same time.

    A batch reads as far back as its neediest target, so one new GPU must not join fifty cached ones.
    """
    alike: dict[tuple[int, int], list[str]] = defaultdict(list)
    for target in sorted(missing, key=lambda target: (missing[target].start, target)):
        span = missing[target]
        alike[len(span).bit_length() // 2, span.stop // NEARBY_BUCKETS].append(target)
    for targets in alike.values():
        yield from batches(targets, chars)
