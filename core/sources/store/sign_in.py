"""Puts credentials on each request to the store: fixed ones, a token from a file, or a cloud's own.

A cloud's library finds the credentials in its usual places. Each is an extra, and is imported only when it is needed.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from requests import PreparedRequest
from requests.auth import AuthBase, HTTPBasicAuth

from core.model.errors import GpuWasteError, UnavailableError, root_cause
from core.model.words import printable
from core.sources.settings import SourceSettings
from core.sources.store.hosted import match_host, provider_of

# A token is renewed this many seconds before it ends, so that it outlasts the slowest query.
RENEWAL_MARGIN = 300


class FixedHeader(AuthBase):
    """Sends one Authorization header. With no `auth` of its own, a session would replace that from ~/.netrc."""

    def __init__(self, value: str) -> None:
        self._value = value

    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        request.headers["Authorization"] = self._value
        return request


class TokenFile(AuthBase):
    """Reads a bearer token for every request, since the kubelet replaces a projected token before it ends."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        try:
            token = self._path.read_bytes().strip().decode("latin-1")
        except OSError as error:
            raise GpuWasteError(f"Cannot read prometheus_token_file {self._path} ({root_cause(error)}).") from None
        if not (token and token.isascii() and token.isprintable()):
            raise GpuWasteError(f"prometheus_token_file {self._path} must hold one line, which is the token.")
        request.headers["Authorization"] = f"Bearer {token}"
        return request


class CloudSignIn(AuthBase, ABC):
    """Signs requests through a cloud's own library, whose errors it turns into ours."""

    cloud: str
    permission: str
    """What the identity needs in order to query the store."""

    def __init__(self) -> None:
        # Queries run side by side, and one renewal will do for them all.
        self._lock = threading.Lock()

    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        with self._lock:
            self._sign(request)
        return request

    @abstractmethod
    def _sign(self, request: PreparedRequest) -> None:
        """Adds the cloud's headers to a request, and renews the credentials first if they are about to end."""

    def _failure(self, cause: object, *, may_pass: bool = False) -> GpuWasteError:
        said = " ".join(printable(str(cause)).split())[:300]
        kind = UnavailableError if may_pass else GpuWasteError
        return kind(
            f"Cannot sign in to {self.cloud} ({said}). Give gpuwaste an identity that has {self.permission}, "
            "or set prometheus_sign_in to none."
        )


class GoogleSignIn(CloudSignIn):
    """Sends an OAuth token for Google's application default credentials."""

    cloud = "Google Cloud"
    permission = "roles/monitoring.viewer"

    def __init__(self, settings: SourceSettings) -> None:
        from google.auth.credentials import Credentials
        from google.auth.transport.requests import Request

        super().__init__()
        self._transport = Request()
        self._credentials: Credentials | None = None

    def _sign(self, request: PreparedRequest) -> None:
        import google.auth
        from google.auth.exceptions import GoogleAuthError, TransportError

        try:
            if self._credentials is None:
                self._credentials, _ = google.auth.default(["https://www.googleapis.com/auth/monitoring.read"])
            if not self._credentials.valid:
                self._credentials.refresh(self._transport)
            self._credentials.apply(request.headers)
        except GoogleAuthError as error:
            raise self._failure(error, may_pass=isinstance(error, TransportError) or error.retryable) from None
        except (OSError, TypeError, ValueError) as error:  # a key of the wrong kind, or a reply that is no token
            raise self._failure(error) from None


class AzureSignIn(CloudSignIn):
    """Sends an Entra token for the first identity that Azure's default chain finds."""

    cloud = "Azure"
    permission = "the role Monitoring Data Reader"

    def __init__(self, settings: SourceSettings) -> None:
        from azure.core.credentials import AccessToken
        from azure.identity import DefaultAzureCredential

        super().__init__()
        host = match_host("azure", settings)
        self._scope = f"https://{host['audience'] if host else 'prometheus.monitor.azure.com'}/.default"
        self._credential: DefaultAzureCredential | None = None
        # The token is kept here, since the library would run the `az` command again for each request.
        self._token = AccessToken("", expires_on=0)

    def _sign(self, request: PreparedRequest) -> None:
        from azure.core.exceptions import AzureError
        from azure.identity import DefaultAzureCredential

        if self._token.expires_on - time.time() < RENEWAL_MARGIN:
            try:
                self._credential = self._credential or DefaultAzureCredential()
                self._token = self._credential.get_token(self._scope)
            except (AzureError, OSError, ValueError) as error:
                # The chain gives every failure the same type. One that follows a success is likely to pass.
                raise self._failure(error, may_pass=bool(self._token.token)) from None
        request.headers["Authorization"] = f"Bearer {self._token.token}"


class AmazonSignIn(CloudSignIn):
    """Signs each request with Signature Version 4, for the first identity that botocore finds."""

    cloud = "AWS"
    permission = "the policy AmazonPrometheusQueryAccess"

    def __init__(self, settings: SourceSettings) -> None:
        from botocore.session import Session

        super().__init__()
        self._session = Session()
        host = match_host("amazon", settings)
        self._region = host["region"] if host else None

    def _sign(self, request: PreparedRequest) -> None:
        from botocore import exceptions
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        try:
            region = self._region or self._session.get_config_variable("region")
            if not region:
                raise GpuWasteError("The address of Prometheus names no AWS region. Set AWS_DEFAULT_REGION.")
            credentials = self._session.get_credentials()
            if credentials is None:
                raise self._failure("no credentials were found")
            keys = credentials.get_frozen_credentials()
        except (exceptions.BotoCoreError, exceptions.ClientError, OSError, RuntimeError) as error:
            raise self._failure(error, may_pass=isinstance(error, exceptions.ConnectionError)) from None

        # AWS checks the signature with each space as %20, where requests has written a plus.
        url = urlsplit(request.url or "")
        query = urlencode(parse_qsl(url.query, keep_blank_values=True), quote_via=quote)
        request.url = url._replace(query=query).geturl()
        signed = AWSRequest(request.method, request.url, data=request.body)
        SigV4Auth(keys, "aps", region).add_auth(signed)
        request.headers.update(signed.headers.items())


# Each key is also the name of the extra that installs the library.
SIGN_INS: dict[str, Callable[[SourceSettings], CloudSignIn]] = {
    "google": GoogleSignIn,
    "azure": AzureSignIn,
    "amazon": AmazonSignIn,
}


def authentication(settings: SourceSettings) -> AuthBase | None:
    """Returns what puts the credentials on each request. A password in the address needs nothing."""
    if provider := cloud_to_sign_in_to(settings):
        try:
            return SIGN_INS[provider](settings)
        except ImportError:
            raise GpuWasteError(
                f"Signing in to this store needs an extra. Install gpuwaste[{provider}], "
                "or set prometheus_sign_in to none."
            ) from None
    if settings.prometheus_token_file:
        return TokenFile(settings.prometheus_token_file)
    if settings.prometheus_user:
        password = settings.prometheus_password.get_secret_value()
        return HTTPBasicAuth(settings.prometheus_user.encode(), password.encode())
    if settings.prometheus_token:
        return FixedHeader(f"Bearer {settings.prometheus_token.get_secret_value()}")
    if header := _authorization_header(settings):
        return FixedHeader(header)
    return None


def cloud_to_sign_in_to(settings: SourceSettings) -> str | None:
    """Returns the cloud whose library is to sign in, if any.

    Unless the settings name one, that is the cloud whose store it is, over TLS and with no other credential set.
    """
    if settings.prometheus_sign_in == "none":
        return None
    if settings.prometheus_sign_in != "auto":
        return settings.prometheus_sign_in
    url = settings.prometheus
    if url is None or url.scheme != "https":
        return None
    other_credentials = (
        settings.prometheus_token,
        settings.prometheus_token_file,
        settings.prometheus_user,
        settings.prometheus_cert_file,
        _authorization_header(settings),
        url.username,
    )
    return None if any(other_credentials) else provider_of(settings)


def _authorization_header(settings: SourceSettings) -> str | None:
    for name, value in settings.prometheus_headers.items():
        if name.lower() == "authorization":
            return value.get_secret_value()
    return None
