"""Rotating tokens, and signing in through each cloud's real library. Every server here is on loopback."""

import hashlib
import hmac
import json
import socket
import ssl
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, quote

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from core.model.errors import GpuWasteError
from core.sources.settings import SourceSettings
from core.sources.store.hosted import match_host
from core.sources.store.prometheus import Prometheus
from core.sources.store.sign_in import cloud_to_sign_in_to
from sandbox.loopback import HOST, Response, json_response, serving
from tests.support.gateway import self_signed

QUERY = 'sum by (pod) (up{job=~"a b+c.*|d/e"})'
GOOGLE = "https://monitoring.googleapis.com/v1/projects/acme/location/global/prometheus"


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    """Each library is told to leave its metadata service alone, and could not look any other host up if it tried."""
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "WorkloadIdentityCredential")
    look_up, others = socket.getaddrinfo, []

    def only_loopback(host, *arguments, **options):
        if host != HOST:
            others.append(host)
            raise OSError(f"{host} is not loopback")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    yield
    assert others == []


class Server:
    """It keeps what it was `asked`, and answers with its `refusal` if it has one."""

    def __init__(self, reply):
        self.reply, self.refusal, self.asked = reply, None, []

    def __call__(self, request):
        self.asked.append(request)
        return self.refusal or self.reply()

    @property
    def form(self):
        return dict(parse_qsl(self.asked[-1].body.decode()))


@pytest.fixture
def store():
    store = Server(lambda: json_response({"status": "success", "data": {"result": []}}))
    with serving(store) as url:
        store.client = lambda **settings: Prometheus(SourceSettings(prometheus=f"{url}/workspaces/ws-1", **settings))
        yield store


@pytest.fixture
def issuer():
    """An OAuth server, whose tokens are numbered and last for its `seconds`."""

    def token():
        return json_response({"access_token": f"token-{len(issuer.asked)}", "expires_in": issuer.seconds})

    issuer = Server(token)
    issuer.seconds = 3600
    return issuer


@pytest.fixture
def google(issuer, tmp_path, monkeypatch):
    key = rsa.generate_private_key(65537, 2048).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    with serving(issuer) as url:
        account = {"type": "service_account", "project_id": "acme", "client_email": "bot@example.com"}
        (tmp_path / "account.json").write_text(json.dumps(account | {"private_key": key.decode(), "token_uri": url}))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
        yield


@pytest.fixture
def azure(issuer, tmp_path, monkeypatch):
    """As AKS gives a pod its workload identity."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(self_signed(tmp_path / "entra.pem"))
    (tmp_path / "projected").write_text("the-pods-token")
    with serving(issuer, tls=tls) as url:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "entra.pem"))
        monkeypatch.setenv("AZURE_AUTHORITY_HOST", url)
        monkeypatch.setenv("AZURE_TENANT_ID", "acme")
        monkeypatch.setenv("AZURE_CLIENT_ID", "bot")
        monkeypatch.setenv("AZURE_FEDERATED_TOKEN_FILE", str(tmp_path / "projected"))
        yield


@pytest.fixture
def amazon(issuer, tmp_path, monkeypatch):
    """As EKS gives a pod its role."""

    def keys():
        ends = datetime.now(UTC) + timedelta(seconds=issuer.seconds)
        return Response(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>"
            "<AccessKeyId>key</AccessKeyId><SecretAccessKey>s3cret</SecretAccessKey>"
            f"<SessionToken>token-{len(issuer.asked)}</SessionToken><Expiration>{ends.isoformat()}</Expiration>"
            "</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>".encode()
        )

    issuer.reply = keys
    (tmp_path / "projected").write_text("the-pods-token")
    with serving(issuer) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", url)
        monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
        monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/gpuwaste")
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "projected"))
        yield


@pytest.fixture(params=["google", "azure", "amazon"])
def cloud(request):
    request.getfixturevalue(request.param)
    return request.param


def tokens(store):
    return [request.headers["X-Amz-Security-Token"] or request.token for request in store.asked]


def test_a_token_file_is_read_again_for_each_request(store, tmp_path):
    client = store.client(prometheus_token_file=tmp_path / "token", prometheus_token="fixed")
    for token in ("first", "second"):
        (tmp_path / "token").write_text(f"{token}\n")
        client.instant(QUERY, 0)
    assert tokens(store) == ["first", "second"]


@pytest.mark.parametrize("content", [None, b"", b"s3cret\nmore", b"s3cret\xff"])
def test_a_token_file_that_is_no_use_is_named_and_not_quoted(store, tmp_path, content):
    if content is not None:
        (tmp_path / "token").write_bytes(content)
    with pytest.raises(GpuWasteError, match="prometheus_token_file") as error:
        store.client(prometheus_token_file=tmp_path / "token").instant(QUERY, 0)
    assert "s3cret" not in str(error.value)
    assert store.asked == []


def test_one_token_serves_many_queries(store, cloud):
    client = store.client(prometheus_sign_in=cloud)
    client.instant(QUERY, 0)
    client.range(QUERY, 0, 60, 60)
    assert tokens(store) == ["token-1", "token-1"]
    assert set(store.asked[0].query) == {"query", "time"}


def test_a_token_that_is_ending_is_renewed(store, issuer, cloud):
    issuer.seconds = 5
    client = store.client(prometheus_sign_in=cloud)
    client.instant(QUERY, 0)
    client.instant(QUERY, 0)
    assert len(set(tokens(store))) == 2


def test_a_refused_sign_in_is_one_line_of_our_own(store, issuer, cloud):
    issuer.refusal = json_response({"error": "invalid_grant", "error_description": "no\nsuch identity"}, 400)
    if cloud == "amazon":
        issuer.refusal = Response(b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", 403)
    with pytest.raises(GpuWasteError, match=r"^Cannot sign in to .*prometheus_sign_in to none\.$"):
        store.client(prometheus_sign_in=cloud).instant(QUERY, 0)
    assert issuer.asked
    assert store.asked == []


@pytest.mark.usefixtures("google")
def test_google_is_asked_only_for_reading_and_a_missing_role_is_named(store, issuer):
    store.refusal = json_response({"error": {"message": "denied"}}, 403)
    with pytest.raises(GpuWasteError, match=r"403.*roles/monitoring\.viewer"):
        store.client(prometheus_sign_in="google").instant(QUERY, 0)
    claims = jwt.decode(issuer.form["assertion"], options={"verify_signature": False})
    assert claims["scope"] == "https://www.googleapis.com/auth/monitoring.read"


@pytest.mark.usefixtures("azure")
def test_azure_is_asked_for_a_token_for_its_prometheus(store, issuer):
    store.client(prometheus_sign_in="azure").instant(QUERY, 0)
    assert issuer.form["scope"] == "https://prometheus.monitor.azure.com/.default"
    assert issuer.form["client_assertion"] == "the-pods-token"


@pytest.mark.usefixtures("amazon")
def test_amazons_signature_holds_for_the_request_as_a_server_reads_it(store):
    store.client(prometheus_sign_in="amazon").instant(QUERY, 0)
    (request,) = store.asked
    said = dict(part.split("=") for part in request.token.split(", "))
    scope = said["Credential"].removeprefix("key/")
    assert scope.split("/")[1:] == ["eu-west-1", "aps", "aws4_request"]
    assert request.query["query"] == QUERY

    query = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(request.query.items()))
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in said["SignedHeaders"].split(";"))
    canonical = "\n".join(["GET", request.path, query, headers, said["SignedHeaders"], hashlib.sha256().hexdigest()])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    key = b"AWS4s3cret"
    for text in [*scope.split("/"), "\n".join(["AWS4-HMAC-SHA256", request.headers["X-Amz-Date"], scope, digest])]:
        key = hmac.digest(key, text.encode(), "sha256")
    assert said["Signature"] == key.hex()


def test_amazon_says_what_is_missing(store, monkeypatch):
    with pytest.raises(GpuWasteError, match="AWS_DEFAULT_REGION"):
        store.client(prometheus_sign_in="amazon").instant(QUERY, 0)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    with pytest.raises(GpuWasteError, match="no credentials were found"):
        store.client(prometheus_sign_in="amazon").instant(QUERY, 0)


@pytest.mark.parametrize(
    ("extra", "module"),
    [("google", "google.auth.credentials"), ("azure", "azure.identity"), ("amazon", "botocore.session")],
)
def test_a_missing_extra_is_named(store, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(GpuWasteError, match=rf"Install gpuwaste\[{extra}\]"):
        store.client(prometheus_sign_in=extra)


@pytest.mark.parametrize(
    ("url", "provider"),
    [
        (GOOGLE, "google"),
        ("https://acme-x1y2.eastus.prometheus.monitor.azure.com", "azure"),
        ("https://aps-workspaces.us-east-1.amazonaws.com/workspaces/ws-1", "amazon"),
        ("https://monitoring.googleapis.com.example.com", None),
        ("https://aps-workspaces.s3.amazonaws.com", None),
        ("https://example.com/monitoring.googleapis.com", None),
        (GOOGLE.replace("https", "http"), None),
        (GOOGLE.replace("//", "//me:s3cret@"), None),
    ],
)
def test_the_host_chooses_the_cloud(url, provider):
    assert cloud_to_sign_in_to(SourceSettings(prometheus=url)) == provider


@pytest.mark.parametrize(
    "other",
    [
        {"prometheus_token": "s3cret"},
        {"prometheus_token_file": "token"},
        {"prometheus_user": "me"},
        {"prometheus_headers": {"authorization": "Bearer s3cret"}},
        {"prometheus_sign_in": "none"},
    ],
)
def test_any_other_credential_wins_over_the_host(other):
    assert cloud_to_sign_in_to(SourceSettings(prometheus=GOOGLE, **other)) is None


def test_the_host_gives_amazons_region_and_azures_audience():
    private = SourceSettings(prometheus="https://vpce-0a1b.aps-workspaces.us-gov-west-1.vpce.amazonaws.com")
    assert match_host("amazon", private)["region"] == "us-gov-west-1"
    national = SourceSettings(prometheus="https://acme.chinaeast2.prometheus.monitor.azure.cn")
    assert match_host("azure", national)["audience"] == "prometheus.monitor.azure.cn"
