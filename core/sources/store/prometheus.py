"""The one client of the metrics store. An answer is whole or it is an error, since missing samples could hide work."""

import copy
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

import requests
from prometheus_api_client import PrometheusConnect
from prometheus_api_client.exceptions import PrometheusApiClientException
from requests.utils import get_netrc_auth
from urllib3.util import Retry

from core.model.base import DAY, HOUR
from core.model.errors import GpuWasteError, UnavailableError, root_cause
from core.model.words import printable
from core.sources.settings import SourceSettings
from core.sources.store.deadline import at_the_deadline, within
from core.sources.store.hosted import provider_of
from core.sources.store.sign_in import CloudSignIn, authentication

Labels = dict[str, str]
Points = list[tuple[float, str]]
"""The samples of one series: each a time, and the value as text."""
Answer = TypeVar("Answer")

# A little over the server's own default limit, so that its message comes first.
TIMEOUT = (5, 130)
# For a query as a whole, with its retries.
QUERY_SECONDS = 150.0
# A default Prometheus runs 20 queries at once, and others need it too.
CONCURRENCY = 4
# Not 503, which is how a query times out. Left alone, urllib3 would obey a Retry-After of up to six hours.
RETRY = Retry(2, backoff_factor=0.3, status_forcelist=(429, 502, 504), raise_on_status=False, retry_after_max=10)
# Thanos and VictoriaMetrics answer in part unless told not to; other stores ignore these.
WHOLE_ANSWERS = {"partial_response": "false", "deny_partial_response": "1"}
# Thanos may otherwise answer from five-minute or hourly averages, in which a burst of work is lost.
RAW_SAMPLES = {"max_source_resolution": "0s"}
DOWNSAMPLED = {"max_source_resolution": "1h"}
# These stores refuse much of what is asked of an index. Azure's also cuts /series to 12 hours, and does not say so.
WITHOUT_WHOLE_INDEX = ("google", "azure")
# Azure's store refuses a query over more than 32 days, in which it counts the query's own ranges.
LONGEST_QUERY = 31 * DAY
# A query sees a series for this long after its last sample.
LOOKBACK = 300
# How Prometheus, VictoriaMetrics, Mimir and Thanos say that a query asks for too much.
SAMPLE_LIMITS = (
    "too many samples",
    "too many points",
    "maximum resolution",
    "maxsamplesper",
    "maximum number of",
    "exceeded chunks",
    "limit exceeded",
)


class TooManySamplesError(GpuWasteError):
    """The store refused a query as too large. The same question may succeed when asked in parts."""


class RefusedError(GpuWasteError):
    """The store does not take this kind of request. The same question may succeed when asked in another way."""


@dataclass
class _Index:
    """What has been learnt about a store's index."""

    is_whole: bool | None


class Prometheus:
    """Queries any store with Prometheus' HTTP API. Times are Unix seconds."""

    def __init__(self, settings: SourceSettings) -> None:
        url = settings.prometheus
        if not url:
            raise GpuWasteError("No Prometheus is set. Pass --prometheus URL or set GPUWASTE_PROMETHEUS.")
        path = (url.path or "").rstrip("/")
        self.address = f"{url.scheme}://{url.host}:{url.port}{path}"  # without any password, for messages
        self._selector = settings.selector
        provider = provider_of(settings)
        # A cloud's own store has no use for the parameters of Thanos and VictoriaMetrics, and need not tolerate them.
        self._parameters = {} if provider else WHOLE_ANSWERS | RAW_SAMPLES
        self._index = _Index(False if provider in WITHOUT_WHOLE_INDEX else None)
        self._turns = threading.Semaphore(CONCURRENCY)
        self._deadline = math.inf
        self._time_limit = math.inf
        session = _session(str(url), settings)
        self._authentication = session.auth
        session.hooks["response"].append(self._require_whole_answer)
        self._client = PrometheusConnect(str(url).rstrip("/"), session=session, retry=RETRY, timeout=TIMEOUT)

    def for_at_most(self, seconds: float) -> "Prometheus":
        """Returns a client for one piece of work, such as a scan, which asks nothing more after so many seconds."""
        limited = copy.copy(self)
        limited._turns = threading.Semaphore(CONCURRENCY)
        limited._time_limit = seconds
        limited._deadline = time.monotonic() + seconds
        return limited

    def only(self, matcher: str) -> "Prometheus":
        """Returns a client that sees only the series which fit a further matcher."""
        narrowed = copy.copy(self)
        narrowed._selector = ",".join(filter(None, [self._selector, matcher]))
        return narrowed

    @property
    def lacks_an_index(self) -> bool:
        """Whether it is known that looking up series means reading their samples."""
        return self._index.is_whole is False

    def now(self) -> float:
        """Returns the time by the store's own clock."""
        return self._ask(lambda: float(self._client.custom_query("vector(time())", self._parameters)[0]["value"][1]))

    def select(self, metric: str, *matchers: str) -> str:
        """Writes a selector. Every selector is made here, so that none can miss the setting that picks the cluster."""
        inner = ",".join(filter(None, [*matchers, self._selector]))
        return f"{metric}{{{inner}}}" if inner else metric

    def instant(self, query: str, at: float) -> list[tuple[Labels, float]]:
        """Returns each series of a query at one time, with its value."""

        def request() -> list[tuple[Labels, float]]:
            rows = self._client.custom_query(query, {"time": at, **self._parameters})
            return [(row["metric"], float(row["value"][1])) for row in rows or ()]

        return self._ask(request)

    def range(
        self, query: str, start: float, end: float, step: int, *, downsampled: bool = False
    ) -> list[tuple[Labels, Points]]:
        """Returns each series of a query over a period. With `downsampled`, Thanos may answer from its averages.

        A period that is too much for the store is asked for in halves, so one series may come in several parts.
        """
        parameters = self._parameters | DOWNSAMPLED if downsampled and self._parameters else self._parameters

        def request() -> list[tuple[Labels, Points]]:
            rows = self._client.custom_query_range(query, _time(start), _time(end), f"{step}s", parameters)
            return [(row["metric"], row["values"]) for row in rows or ()]

        is_one_step = start + step > end
        if is_one_step or end - start <= LONGEST_QUERY:
            try:
                return self._ask(request)
            except TooManySamplesError:
                if is_one_step:
                    raise
        middle = start + (end - start) // step // 2 * step
        earlier = self.range(query, start, middle, step, downsampled=downsampled)
        return earlier + self.range(query, middle + step, end, step, downsampled=downsampled)

    def series(self, selector: str, start: float, end: float) -> list[Labels]:
        """Returns the labels of each series that a selector matched in a period."""

        def in_samples() -> list[Labels]:
            rows = self._labels_over(lambda seconds: f"last_over_time({selector}[{seconds}s])", start, end)
            return list({frozenset(labels.items()): labels for labels in rows}.values())

        return self._look_up(lambda: self._indexed_series(selector, start, end), in_samples, end)

    def label_values(self, label: str, selectors: list[str], start: float, end: float) -> set[str]:
        """Returns the values that a label had in a period, on the series of some selectors or else on any."""

        def in_index() -> set[str]:
            lookup = self._lookup(selectors, start, end)
            return self._ask(lambda: set(self._client.get_label_values(label, lookup) or ()))

        def of_selector(selector: str) -> list[Labels]:
            grouped = f"group by ({label})"
            return self._labels_over(lambda seconds: f"{grouped} (last_over_time({selector}[{seconds}s]))", start, end)

        def in_samples() -> set[str]:
            return {labels[label] for selector in selectors for labels in of_selector(selector) if label in labels}

        # Only the metrics' names are asked for with no selector. No query could find them, and every store lists them.
        if not selectors:
            return in_index()
        return self._look_up(in_index, in_samples, end)

    def label_names(self, selectors: list[str], start: float, end: float) -> set[str]:
        """Returns the names of the labels on some selectors' series in a period.

        Without an index, all but the last hour is looked at only once an hour, since a month of samples is too much.
        """

        def in_index() -> set[str]:
            return self._ask(lambda: set(self._client.get_label_names(self._lookup(selectors, start, end)) or ()))

        def of_selector(selector: str) -> list[Labels]:
            hourly = self._labels_over(lambda seconds: f"last_over_time({selector}[{seconds}s:1h])", start, end)
            return hourly + self.series(selector, max(start, end - HOUR), end)

        def in_samples() -> set[str]:
            return {name for selector in selectors for labels in of_selector(selector) for name in labels}

        return self._look_up(in_index, in_samples, end)

    def _look_up(self, in_index: Callable[[], Answer], in_samples: Callable[[], Answer], at: float) -> Answer:
        """Answers from the store's index, which is fast, or from its samples once it has refused to use the index."""
        with suppress(RefusedError):
            if self._index.is_whole is None:
                # Behind a proxy, Azure's store shows itself only by refusing a pattern. This one matches nothing.
                self._indexed_series(self.select("up", 'job=~"gpuwaste-index-check"'), at, at)
                self._index.is_whole = True
            if self._index.is_whole:
                return in_index()
        answer = in_samples()
        # This comes last, since a store that refuses queries too has said nothing about its index.
        self._index.is_whole = False
        return answer

    def _indexed_series(self, selector: str, start: float, end: float) -> list[Labels]:
        parameters = {"match[]": selector, **self._parameters}
        return self._ask(lambda: list(self._client.get_series(_time(start), _time(end), parameters) or ()))

    def _lookup(self, selectors: list[str], start: float, end: float) -> dict[str, Any]:
        return {"match[]": selectors, "start": start, "end": end, **self._parameters}

    def _labels_over(self, query: Callable[[int], str], start: float, end: float) -> list[Labels]:
        """Returns the labels in the answer to a query that looks back over a period, whose seconds it is given.

        A period that is too much for the store is asked for in halves, so one series may come more than once.
        """
        seconds = math.ceil(end - start) + LOOKBACK
        if seconds <= LONGEST_QUERY:
            try:
                return [labels for labels, _ in self.instant(query(seconds), end)]
            except TooManySamplesError:
                if seconds <= HOUR:
                    raise
        middle = (start + end) / 2
        return self._labels_over(query, start, middle) + self._labels_over(query, middle, end)

    def _ask(self, request: Callable[[], Answer]) -> Answer:
        """Makes a request within the deadlines, and turns whatever the client raises into one of our own errors."""
        if time.monotonic() >= self._deadline:
            raise UnavailableError(
                f"Reading from Prometheus at {self.address} took over {self._time_limit / 60:.0f} minutes, and was "
                "given up. Check that it is healthy, or shorten lookback."
            )
        try:
            with self._turns:
                return within(QUERY_SECONDS, f"Prometheus at {self.address}", request)
        except (PrometheusApiClientException, OSError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> GpuWasteError:
        if isinstance(error, requests.exceptions.SSLError):
            return GpuWasteError(
                f"TLS with {self.address} failed ({root_cause(error)}). "
                "Check prometheus_ca_file, and prometheus_cert_file if it wants a client certificate."
            )
        # Every error of requests' own is an OSError, and so is a certificate file that has gone.
        if isinstance(error, OSError) and not isinstance(error, requests.JSONDecodeError):
            return UnavailableError(
                f"Cannot reach Prometheus at {self.address} ({root_cause(error)}). "
                "Check --prometheus, and any port-forward."
            )
        return GpuWasteError(f"{self.address} does not answer like Prometheus. Check --prometheus and its path prefix.")

    def _require_whole_answer(self, response: requests.Response, **_: object) -> None:
        """Raises for a refusal or a partial answer. The client would drop the warnings and the server's own words."""
        at_the_deadline(response.raw.shutdown)
        if not response.ok:
            raise self._refusal(response)
        if any(word in response.content for word in (b'"error"', b'"warnings"', b'"isPartial"')):
            body = response.json()
            if body.get("status") == "error":  # from a proxy that had sent its 200 before the store failed
                raise self._refusal(response)
            # Prometheus 3 also warns about the query itself, which loses no data.
            warnings = [text for text in body.get("warnings") or () if not text.startswith("PromQL ")]
            if warnings or body.get("isPartial"):
                raise UnavailableError(
                    f"{self.address} gave a partial answer ({next(iter(warnings), 'a storage node is missing')}). "
                    "Missing samples could hide work, so nothing was judged. Scan again when it is whole."
                )

    def _refusal(self, response: requests.Response) -> GpuWasteError:
        """Returns the error for an answer that is not a success, with the setting to check."""
        status = response.status_code
        said = " ".join(printable(_reason(response)).split())
        cause = f"Prometheus at {self.address} answered {status} ({said[-300:]})."
        if status == 401:
            return GpuWasteError(f"{cause} {self._how_to_get_in()}")
        if status == 403:
            return RefusedError(f"{cause} {self._how_to_get_in()}")
        # "Rate limit exceeded" is about too many queries, and splitting would make more.
        if status != 429 and any(sign in said.lower() for sign in SAMPLE_LIMITS):
            return TooManySamplesError(f"{cause} Raise its limit on samples per query.")
        if response.ok or status in (408, 429) or (status >= 500 and status != 501):
            return UnavailableError(f"{cause} Check that it is healthy, and scan again.")
        return RefusedError(f"{cause} Check --prometheus, its path prefix and the selector setting.")

    def _how_to_get_in(self) -> str:
        if isinstance(self._authentication, CloudSignIn):
            return f"The identity that signed in needs {self._authentication.permission}."
        return (
            "Set GPUWASTE_PROMETHEUS_TOKEN, prometheus_token_file, prometheus_sign_in, or prometheus_user and "
            "prometheus_password; a tenant goes in prometheus_headers."
        )


def _reason(response: requests.Response) -> str:
    """Returns what the server said was wrong.

    A store gives it as JSON, and a query frontend as plain text. A proxy's page is not worth quoting.
    """
    with suppress(ValueError, LookupError, TypeError):
        return str(response.json()["error"])
    is_plain = response.headers.get("Content-Type", "").startswith("text/plain")
    return (is_plain and response.text.strip()) or response.reason


def _session(url: str, settings: SourceSettings) -> requests.Session:
    """Returns an HTTP session with the headers, credentials and certificates from the settings."""
    session = requests.Session()
    session.headers.update({name: value.get_secret_value() for name, value in settings.prometheus_headers.items()})
    session.auth = authentication(settings) or get_netrc_auth(url)
    # Left to itself, requests reads the whole environment again for each query.
    from_environment = session.merge_environment_settings(url, {}, None, None, None)
    session.trust_env = False
    session.proxies = from_environment["proxies"]
    session.verify = str(settings.prometheus_ca_file) if settings.prometheus_ca_file else from_environment["verify"]
    if cert := settings.prometheus_cert_file:
        session.cert = (str(cert), str(settings.prometheus_key_file or cert))
    return session


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
