"""The one client of the metrics store. An answer is whole or it is an error, since missing samples could hide work."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import requests
from prometheus_api_client import PrometheusConnect
from prometheus_api_client.exceptions import PrometheusApiClientException
from requests.auth import HTTPBasicAuth
from urllib3.util import Retry

from core.model.errors import GpuWasteError, UnavailableError, root_cause
from core.model.words import printable
from core.sources.settings import SourceSettings

Labels = dict[str, str]
Points = list[tuple[float, str]]
"""The samples of one series: each a time, and the value as text."""

# A little over the server's own default limit, so that its message comes first.
TIMEOUT = (5, 130)
# Not 503, which is how a query times out. Left alone, urllib3 would obey a Retry-After of up to six hours.
RETRY = Retry(2, backoff_factor=0.3, status_forcelist=(429, 502, 504), raise_on_status=False, retry_after_max=10)
# Thanos and VictoriaMetrics answer in part unless told not to; other stores ignore these.
WHOLE_ANSWERS = {"partial_response": "false", "deny_partial_response": "1"}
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


class Prometheus:
    """Queries any store with Prometheus' HTTP API. Times are Unix seconds."""

    def __init__(self, settings: SourceSettings) -> None:
        url = settings.prometheus
        if not url:
            raise GpuWasteError("No Prometheus is set. Pass --prometheus URL or set GPUWASTE_PROMETHEUS.")
        path = (url.path or "").rstrip("/")
        self.address = f"{url.scheme}://{url.host}:{url.port}{path}"  # without any password, for messages
        self._selector = settings.selector
        session = _session(settings)
        session.hooks["response"].append(self._require_whole_answer)
        self._client = PrometheusConnect(str(url).rstrip("/"), session=session, retry=RETRY, timeout=TIMEOUT)

    def select(self, metric: str, *matchers: str) -> str:
        """Writes a selector. Every selector is made here, so that none can miss the setting that picks the cluster."""
        inner = ",".join(filter(None, [*matchers, self._selector]))
        return f"{metric}{{{inner}}}" if inner else metric

    def instant(self, query: str, at: float) -> list[tuple[Labels, float]]:
        """Returns each series of a query at one time, with its value."""
        with self._own_errors():
            rows = self._client.custom_query(query, {"time": at, **WHOLE_ANSWERS})
            return [(row["metric"], float(row["value"][1])) for row in rows or ()]

    def range(self, query: str, start: float, end: float, step: int) -> list[tuple[Labels, Points]]:
        """Returns each series of a query over a period.

        A period that is too much for the store is asked for in halves, so one series may come in several parts.
        """
        try:
            with self._own_errors():
                rows = self._client.custom_query_range(query, _time(start), _time(end), f"{step}s", WHOLE_ANSWERS)
                return [(row["metric"], row["values"]) for row in rows or ()]
        except TooManySamplesError:
            if start + step > end:
                raise
            middle = start + (end - start) // step // 2 * step
            return self.range(query, start, middle, step) + self.range(query, middle + step, end, step)

    def series(self, selector: str, start: float, end: float) -> list[Labels]:
        """Returns the labels of each series that a selector matched in a period. It reads no samples."""
        with self._own_errors():
            rows = self._client.get_series(_time(start), _time(end), {"match[]": selector, **WHOLE_ANSWERS})
            return list(rows or ())

    def label_values(self, label: str, selectors: list[str], start: float, end: float) -> set[str]:
        with self._own_errors():
            return set(self._client.get_label_values(label, _lookup(selectors, start, end)) or ())

    def label_names(self, selectors: list[str], start: float, end: float) -> set[str]:
        with self._own_errors():
            return set(self._client.get_label_names(_lookup(selectors, start, end)) or ())

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        """Turns whatever the client raises into one of our own errors."""
        try:
            yield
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
        if not response.ok:
            raise self._refusal(response)
        if b'"warnings"' in response.content or b'"isPartial"' in response.content:
            body = response.json()
            # Prometheus 3 also warns about the query itself, which loses no data.
            warnings = [text for text in body.get("warnings") or () if not text.startswith("PromQL ")]
            if warnings or body.get("isPartial"):
                raise UnavailableError(
                    f"{self.address} gave a partial answer ({next(iter(warnings), 'a storage node is missing')}). "
                    "Missing samples could hide work, so nothing was judged. Scan again when it is whole."
                )

    def _refusal(self, response: requests.Response) -> GpuWasteError:
        """Returns the error for a status that is not a success, with the setting to check."""
        status = response.status_code
        said = " ".join(printable(_reason(response)).split())
        cause = f"Prometheus at {self.address} answered {status} ({said[-300:]})."
        if status in (401, 403):
            return GpuWasteError(
                f"{cause} Set GPUWASTE_PROMETHEUS_TOKEN, or prometheus_user and prometheus_password; "
                "a tenant goes in prometheus_headers."
            )
        # "Rate limit exceeded" is about too many queries, and splitting would make more.
        if status != 429 and any(sign in said.lower() for sign in SAMPLE_LIMITS):
            return TooManySamplesError(f"{cause} Raise its limit on samples per query.")
        if status in (408, 429) or status >= 500:
            return UnavailableError(f"{cause} Check that it is healthy, and scan again.")
        return GpuWasteError(f"{cause} Check --prometheus, its path prefix and the selector setting.")


def _reason(response: requests.Response) -> str:
    """Returns what the server said was wrong.

    A store gives it as JSON, and a query frontend as plain text. A proxy's page is not worth quoting.
    """
    with suppress(ValueError, LookupError, TypeError):
        return str(response.json()["error"])
    is_plain = response.headers.get("Content-Type", "").startswith("text/plain")
    return (is_plain and response.text.strip()) or response.reason


def _session(settings: SourceSettings) -> requests.Session:
    """Returns an HTTP session with the headers, credentials and certificates from the settings."""
    session = requests.Session()
    session.headers.update({name: value.get_secret_value() for name, value in settings.prometheus_headers.items()})
    if settings.prometheus_token:
        session.headers["Authorization"] = f"Bearer {settings.prometheus_token.get_secret_value()}"
    if "Authorization" in session.headers:
        session.auth = lambda request: request  # with none, requests would replace the header from ~/.netrc
    if settings.prometheus_user:
        session.auth = HTTPBasicAuth(
            settings.prometheus_user.encode(), settings.prometheus_password.get_secret_value().encode()
        )
    if settings.prometheus_ca_file:
        session.verify = str(settings.prometheus_ca_file)
    if cert := settings.prometheus_cert_file:
        session.cert = (str(cert), str(settings.prometheus_key_file or cert))
    return session


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _lookup(selectors: list[str], start: float, end: float) -> dict[str, Any]:
    return {"match[]": selectors, "start": start, "end": end, **WHOLE_ANSWERS}
