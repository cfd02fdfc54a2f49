"""Shared metrics stores: getting in, picking one cluster, and never judging from half an answer."""

from datetime import datetime

import pytest

from core.miner.mine import HistoryNote
from core.model.errors import GpuWasteError
from sandbox.cluster import Cluster, Node, busy, faulty, quiet
from tests.support import Loaded, loaded, one_idle_one_busy, replica
from tests.support.gateway import gateway, mutual_tls, self_signed

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store():
    with loaded(one_idle_one_busy(), with_api=False) as store:
        yield store


def idle(report):
    return {finding.label: round(finding.wasted_gpu_hours) for finding in report.findings if finding.kind == "idle"}


@pytest.mark.parametrize(
    ("headers", "settings"),
    [
        ({"Authorization": "Bearer s3cret"}, {"prometheus_token": "s3cret"}),
        ({"Authorization": "Basic bWU6czNjcmV0"}, {"prometheus_user": "me", "prometheus_password": "s3cret"}),
        ({"X-Scope-OrgID": "research"}, {"prometheus_headers": {"X-Scope-OrgID": "research"}}),
    ],
)
def test_credentials_and_tenants_reach_a_store_behind_a_prefix(store, headers, settings):
    with gateway(store.url, prefix="/select/0/prometheus", requires=headers) as (url, _):
        assert idle(store.scan(prometheus=f"{url}/", **settings)) == {"ml/idle": 168}
        with pytest.raises(GpuWasteError, match=r"answered 401.*GPUWASTE_PROMETHEUS_TOKEN"):
            store.scan(prometheus=url)


def test_a_password_in_the_address_is_used_and_never_shown(store):
    with gateway(store.url, requires={"Authorization": "Basic bWU6czNjcmV0"}) as (url, _):
        assert idle(store.scan(prometheus=url.replace("//", "//me:s3cret@")))
        with pytest.raises(GpuWasteError, match="401") as refusal:
            store.scan(prometheus=url.replace("//", "//me:wrong-s3cret@"))
    assert "s3cret" not in str(refusal.value)


def test_mutual_tls_needs_the_authority_and_the_client_certificate(store, tmp_path, monkeypatch):
    server, client = self_signed(tmp_path / "server.pem"), self_signed(tmp_path / "client.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(client))  # the setting must win over the machine's own bundle
    with gateway(store.url, tls=mutual_tls(server, client)) as (url, _):
        assert idle(store.scan(prometheus=url, prometheus_ca_file=server, prometheus_cert_file=client))
        with pytest.raises(GpuWasteError, match=r"TLS with .* prometheus_ca_file"):
            store.scan(prometheus=url, prometheus_cert_file=client)
        with pytest.raises(GpuWasteError, match="prometheus_cert_file"):
            store.scan(prometheus=url, prometheus_ca_file=server)


@pytest.mark.parametrize("sign", [{"warnings": ["store 2 is down"]}, {"isPartial": True}])
def test_one_partial_answer_fails_the_scan(store, sign):
    def alter(request, body):
        return body | sign if "max_over_time(DCGM_FI_DEV_ENC" in request.query.get("query", "") else body

    with gateway(store.url, alter=alter) as (url, passed), pytest.raises(GpuWasteError, match="partial answer"):
        store.scan(prometheus=url)
    assert {(r.query["partial_response"], r.query["deny_partial_response"]) for r in passed} == {("false", "1")}


def test_a_remark_about_a_query_is_no_partial_answer(store):
    remark = {"warnings": ["PromQL warning: metric might not be a counter"], "isPartial": False}
    with gateway(store.url, alter=lambda _, body: body | remark) as (url, _):
        assert idle(store.scan(prometheus=url)) == {"ml/idle": 168}


@pytest.mark.parametrize("label", ["cluster", "__tenant_id__"])
def test_two_clusters_with_the_same_names_are_refused_until_one_is_picked(prometheus, label):
    first = Loaded.into(one_idle_one_busy(relabel=lambda labels: labels | {label: "a"}), prometheus)
    twin = one_idle_one_busy(relabel=lambda labels: labels | {label: "b"})
    twin.pods[0].gpus, twin.pods[1].gpus = [busy()], [quiet()]
    twin.load(prometheus, end=first.end)

    with pytest.raises(GpuWasteError, match=f"""2 clusters \\(a and b\\).*--selector '{label}="a"'"""):
        first.scan()
    assert idle(first.scan(selector=f'{label}="a"')) == {"ml/idle": 168}
    assert idle(first.scan(selector=f'{{{label}="b"}}')) == {"ml/busy": 168}


def test_a_low_sample_limit_splits_queries_and_changes_no_answer():
    noisy = faulty(quiet(), "util", 1980, (40, 20))
    pods = [replica("ml", f"app{n}", [noisy], "gpu-1") for n in range(24)]
    with loaded(Cluster([Node("gpu-1", "a100", 24)], pods, interval=120), False, "--query.max-samples=2000") as store:
        assert idle(store.scan()) == {f"ml/app{n}": 168 for n in range(24)}


def test_no_address_is_longer_than_a_proxy_takes(prometheus):
    pods = [replica("ml", f"a-service-with-a-long-name-{n}", [quiet()], f"gpu-{n // 8}") for n in range(120)]
    cluster = Cluster([Node(f"gpu-{n}", "a100", 8) for n in range(15)], pods, hours=6, interval=120)
    cluster.exporter.renamed_since = 3
    with gateway(prometheus) as (url, passed):
        assert len(idle(Loaded.into(cluster, prometheus).scan(prometheus=url))) == 120
    assert max(len(request.target) for request in passed) < 8000


def test_short_retention_is_judged_as_far_as_it_goes_and_named():
    with loaded(one_idle_one_busy(hours=24), with_api=False) as store:
        report = store.scan()
    assert idle(report) == {"ml/idle": 24}
    (note,) = (note for note in report.notes if note.kind is HistoryNote.TOO_SHORT)
    assert (note.facts["hours"] < 72, note.facts["window"]) == (True, 168)


def test_a_time_with_no_samples_is_an_error_and_not_a_clean_report(store):
    with pytest.raises(GpuWasteError, match="no GPU sample from the 5 minutes before") as error:
        store.scan(hours_ago=-1)
    last_sample = datetime.fromisoformat(str(error.value).split()[-1].rstrip("."))
    assert 0 <= store.end - last_sample.timestamp() < 300


def test_a_cluster_with_no_label_is_not_mixed_with_a_labelled_one(prometheus):
    store = Loaded.into(one_idle_one_busy(), prometheus)
    edge = Cluster([Node("far", "p")], hours=1, relabel=lambda labels: labels | {"cluster": "edge"})
    edge.load(prometheus, end=store.end)
    with pytest.raises(GpuWasteError, match="edge and one with no name"):
        store.scan()
    assert idle(store.scan(selector='cluster=""')) == {"ml/idle": 168}
