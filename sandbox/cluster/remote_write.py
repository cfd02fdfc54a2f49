"""Send series to Prometheus by remote write.

The protobuf is assembled with numpy, since encoding millions of samples one by one would take minutes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import cramjam
import numpy as np
from numpy.typing import NDArray

from sandbox.cluster.activity import Floats
from sandbox.cluster.series import Series, Timeline
from sandbox.servers import ServerError, local_session

Identity = tuple[tuple[str, str], ...]

# The one NaN by which Prometheus marks the end of a series, so that queries stop seeing it at once.
STALE = np.frombuffer(bytes.fromhex("7ff0000000000002"), ">f8").astype(np.float64)[0]
REQUEST_BYTES = 2_000_000
HEADERS = {
    "Content-Type": "application/x-protobuf",
    "Content-Encoding": "snappy",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
}
# A Sample message with its framing. Six varint bytes hold milliseconds up to the year 2109.
TIME_BYTES = 6
SAMPLE = np.dtype([("head", "S3"), ("value", "<f8"), ("time_tag", "S1"), ("time", "u1", TIME_BYTES)])


def write(url: str, series: Iterable[Series], timeline: Timeline, were_live: set[Identity]) -> set[Identity]:
    """Stores the series, ends those of `were_live` that are gone, and returns the ones that are live now."""
    parts: dict[Identity, list[Series]] = defaultdict(list, {identity: [] for identity in were_live})
    for one in series:
        parts[one.identity].append(one)  # a pod that reuses a name can resume an earlier pod's series
    blank = _blank_samples(timeline.seconds)
    messages = (_encode(key, group, blank, key in were_live) for key, group in parts.items())
    with ThreadPoolExecutor(max_workers=2) as senders:
        list(senders.map(partial(_post, url), _requests(messages)))
    live = set()
    for identity, group in parts.items():
        if any(one.present[-1] for one in group):
            live.add(identity)
    return live


def _blank_samples(seconds: NDArray[np.int64]) -> NDArray[np.void]:
    """Returns an encoded Sample message for each moment, with its time filled in and its value left at zero."""
    samples = np.zeros(len(seconds), SAMPLE)
    samples["head"] = bytes([0x12, SAMPLE.itemsize - 2, 0x09])  # field 2, its length, then the value's tag
    samples["time_tag"] = b"\x10"
    samples["time"] = (seconds[:, None] * 1000 >> 7 * np.arange(TIME_BYTES)) & 0x7F
    samples["time"][:, :-1] |= 0x80
    return samples


def _encode(identity: Identity, parts: list[Series], blank: NDArray[np.void], was_live: bool) -> bytes:
    """Returns one TimeSeries message, with a stale marker after each run of samples."""
    values: Floats = np.full(len(blank), STALE)
    present = np.zeros(len(blank), dtype=bool)
    for part in parts:
        np.copyto(values, part.values, where=part.present)
        present |= part.present
    written = present | np.concatenate([[was_live], present[:-1]])
    if not written.any():
        return b""
    samples = blank.compress(written)
    samples["value"] = values[written]
    return _field(1, b"".join(map(_label, identity)) + samples.tobytes())


@lru_cache(maxsize=4096)
def _label(pair: tuple[str, str]) -> bytes:
    return _field(1, _field(1, pair[0].encode()) + _field(2, pair[1].encode()))


def _field(number: int, content: bytes) -> bytes:
    """Returns `content` as a length-delimited protobuf field with this number."""
    return _varint(number * 8 + 2) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    rest, low = divmod(number, 0x80)
    return bytes([low + 0x80]) + _varint(rest) if rest else bytes([low])


def _requests(messages: Iterable[bytes]) -> Iterator[bytes]:
    """Yields the messages in compressed request bodies, each of about REQUEST_BYTES before compression."""
    body = bytearray()
    for message in messages:
        body += message
        if len(body) >= REQUEST_BYTES:
            yield bytes(cramjam.snappy.compress_raw(body))
            body = bytearray()
    if body:
        yield bytes(cramjam.snappy.compress_raw(body))


def _post(url: str, body: bytes) -> None:
    with local_session() as session:
        reply = session.post(f"{url}/api/v1/write", data=body, headers=HEADERS, timeout=120)
    if not reply.ok:
        raise ServerError(f"Prometheus refused the samples: {reply.text.strip()}")
