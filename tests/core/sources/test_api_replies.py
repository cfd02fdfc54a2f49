"""What an API server may answer besides a whole list, and how its credentials are found and renewed."""

import os
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml
from kubernetes.config import incluster_config

from core.model.errors import GpuWasteError, UnavailableError
from core.sources.objects.api_server import ApiServer
from sandbox.loopback import Response, json_response, serving

PODS = "/api/v1/pods"


def write_kubeconfig(path, server, user=None):
    name = path.name
    content = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": server}}],
        "users": [{"name": name, "user": user or {"token": "first"}}],
    }
    path.write_text(yaml.safe_dump(content))
    return path


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It gives its `replies` in turn, and keeps what it was `asked` and how long its client `slept`."""

    class Server:
        replies, asked, slept = [], [], []

        def answer(self, request):
            self.asked.append(request)
            return self.replies.pop(0)

        def names(self):
            return [item["name"] for item in self.api.list(PODS)]

    server = Server()
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=server.slept.append))
    with serving(server.answer) as server.url:
        server.kubeconfig = write_kubeconfig(tmp_path / "ours", server.url)
        server.api = ApiServer(server.kubeconfig)
        yield server


def page(name, token=""):
    return json_response({"kind": "PodList", "metadata": {"continue": token}, "items": [{"name": name}]})


def test_a_list_goes_on_where_it_was_when_its_token_expires(server):
    server.replies = [
        page("a", "old"),
        json_response({"kind": "Status", "metadata": {"continue": "new"}}, 410),
        page("b"),
    ]
    assert server.names() == ["a", "b"]
    assert server.asked[-1].query["continue"] == "new"


@pytest.mark.parametrize(
    "replies",
    [
        [Response(b"<html>Sign in</html>")],
        [json_response({})],
        [Response(b'{"kind": "PodL', content_type="application/json")],
        [page("a", "more"), Response(b"<html>Sign in</html>")],
        [page("a", "more"), Response(status=404)],
        [page("a", "more"), json_response({"kind": "Status"}, 410)],
    ],
)
def test_a_list_is_whole_or_it_is_an_error(server, replies):
    server.replies = replies
    with pytest.raises(GpuWasteError):
        server.names()


def test_groups_that_cannot_be_discovered_are_not_taken_to_be_absent(server):
    server.replies = [Response(status=404)]
    with pytest.raises(GpuWasteError, match="does not answer like"):
        server.api.preferred_versions()


def test_an_owner_is_found_though_its_reference_names_a_version_that_is_gone(server):
    groups = [{"name": "ray.io", "preferredVersion": {"groupVersion": "ray.io/v1"}}]
    server.replies = [
        Response(status=404),
        json_response({"kind": "APIGroupList", "groups": groups}),
        json_response({"kind": "APIResourceList", "resources": [{"kind": "RayJob", "name": "rayjobs"}]}),
    ]
    assert server.api.path_of("ray.io/v1alpha1", "RayJob") == "/apis/ray.io/v1/rayjobs"


def test_a_busy_server_is_waited_for_but_not_for_hours(server):
    server.replies = [*[Response(status=429, headers={"Retry-After": "7200"})] * 3, page("a")]
    assert server.names() == ["a"]
    assert 0 < sum(server.slept) < 60


def test_credentials_that_have_expired_are_read_again(server):
    write_kubeconfig(server.kubeconfig, server.url, {"token": "second"})
    server.replies = [Response(status=401), page("a")]
    assert server.names() == ["a"]
    assert [request.token for request in server.asked] == ["first", "second"]


def test_reading_them_again_never_leads_to_another_cluster(server):
    write_kubeconfig(server.kubeconfig, f"{server.url}/another")
    server.replies = [Response(status=401), page("a")]
    with pytest.raises(GpuWasteError, match="refused the credentials"):
        server.names()


def test_a_token_file_may_end_in_a_line_break_and_a_broken_one_is_never_quoted(server, tmp_path):
    (token := tmp_path / "token").write_text("s3cret\n")
    write_kubeconfig(server.kubeconfig, server.url, {"tokenFile": str(token)})
    server.replies = [page("a")]
    assert ApiServer(server.kubeconfig).serves(PODS)
    token.write_text("s3cret\ns3cret")
    with pytest.raises(GpuWasteError, match="credentials") as refusal:
        ApiServer(server.kubeconfig).serves(PODS)
    assert "s3cret" not in str(refusal.value)


@pytest.fixture
def pods_token(server, tmp_path, monkeypatch):
    (token := tmp_path / "token").write_text("own")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(token))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", server.url.rpartition(":")[2])
    return token


def test_a_pods_token_that_cannot_be_renewed_is_an_error_that_may_pass(pods_token, monkeypatch):
    renewed_every_time = SimpleNamespace(datetime=datetime, timedelta=lambda **_: timedelta(0))
    monkeypatch.setattr(incluster_config, "datetime", renewed_every_time)
    api = ApiServer(None)
    pods_token.write_text("")
    with pytest.raises(UnavailableError, match="Token file exists but empty"):
        api.serves(PODS)


@pytest.mark.usefixtures("pods_token")
def test_the_first_file_in_kubeconfig_wins_as_it_does_for_kubectl(server, tmp_path, monkeypatch):
    other = write_kubeconfig(tmp_path / "other", f"{server.url}/another")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "missing", server.kubeconfig, other])))
    assert ApiServer(None).address == server.url


def test_a_login_that_fails_is_an_error_of_our_own(server):
    provider = {"name": "oidc", "config": {"id-token": "e30.eyJleHAiOjF9.e30", "idp-issuer-url": server.url}}
    server.replies = [None] * 9  # the issuer drops every connection
    with pytest.raises(GpuWasteError, match="cannot be used"):
        ApiServer(write_kubeconfig(server.kubeconfig, server.url, {"auth-provider": provider}))
