"""`gpuwaste scan`, as a person or a program runs it."""

import csv
import io
import json
import subprocess
import sys

import pytest

from sandbox import servers
from sandbox.cluster import Cluster, Exporter, Node
from sandbox.loopback import Response, serving
from tests.support import Loaded, gpuwaste, one_line_error

pytestmark = pytest.mark.slow

PUBLIC_FIELDS = {
    *("kind", "namespace", "name", "object_kind", "node_pool", "team", "user", "gpus", "gpu_model"),
    *("wasted_gpu_hours", "weekly_cost_usd", "weekly_rate_usd", "price", "evidence"),
    *("action", "allowed_actions", "refused_actions"),
}


@pytest.fixture(scope="module")
def as_json(store):
    done = gpuwaste("scan", *store.flags, "--format", "json")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_json_has_the_public_fields_and_totals_that_add_up(as_json):
    findings = as_json["findings"]
    assert all(finding.keys() >= PUBLIC_FIELDS for finding in findings)
    assert as_json["totals"]["weekly_cost_usd"] == pytest.approx(sum(f["weekly_cost_usd"] for f in findings))
    assert [f["namespace"] for f in findings if f["kind"] == "unallocated"] == [None]
    assert [kept["name"] for kept in as_json["kept"]] == ["moderation-fallback"]


@pytest.mark.parametrize("format_", ["table", "markdown"])
def test_it_leads_with_the_sentence_people_repeat(store, as_json, format_):
    output = gpuwaste("scan", *store.flags, "--format", format_).stdout
    cost = as_json["totals"]["weekly_cost_usd"]
    assert output.splitlines()[0].removeprefix("## ") == f"23 GPUs idle, 6 jobs waiting, ${cost:,.0f} a week"
    assert all(finding["name"] in output for finding in as_json["findings"])


def test_csv_has_a_row_for_each_finding(store, as_json):
    rows = csv.DictReader(io.StringIO(gpuwaste("scan", *store.flags, "--format", "csv").stdout))
    assert [(row["name"], float(row["weekly_cost_usd"])) for row in rows] == [
        (finding["name"], finding["weekly_cost_usd"]) for finding in as_json["findings"]
    ]


def test_a_shorter_window_counts_fewer_hours(store):
    report = json.loads(gpuwaste("scan", *store.flags, "--window=1d", "--gpu-price=2", "--format=json").stdout)
    (node,) = (finding for finding in report["findings"] if finding["kind"] == "unallocated")
    assert (node["wasted_gpu_hours"], node["weekly_cost_usd"]) == (48, 96)
    assert report["headline"].endswith(" in 24 h")


def test_help_imports_no_sdk():
    code = "import sys, gpuwaste.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pydantic", "kubernetes", "redis", "github", "slack_sdk", "requests"} & set(loaded)
    assert "doctor" in gpuwaste("--help").stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--kubeconfig=none"], "Pass --prometheus URL"),
        (["--prometheus=prometheus:9090"], "--prometheus is not valid: give a URL"),
        (["--promethus=x"], "--prometheus"),
        (["--gpu-price=2,50"], "--gpu-price is not valid: give a plain number"),
        (["--at=tomorrow"], "--at is not valid"),
        (["--config=/no/such/file"], "cannot be read (No such file or directory)"),
    ],
)
def test_a_wrong_flag_is_one_line(arguments, said):
    assert said in one_line_error(gpuwaste("scan", *arguments))


def test_an_unreachable_prometheus_is_one_line():
    done = gpuwaste("scan", f"--prometheus=http://127.0.0.1:{servers.free_port()}")
    assert "Cannot reach Prometheus" in one_line_error(done)
    assert "Connection refused" in done.stderr


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Response(b"<html>Sign in</html>"), "does not answer like Prometheus"),
        (Response(b"[]", content_type="application/json"), "does not answer like Prometheus"),
        (Response(b"no", 403), "GPUWASTE_PROMETHEUS_TOKEN"),
        (Response(b"<html>", 500), "answered 500"),
        (Response(b"no", 404), "path prefix"),
    ],
)
def test_something_else_at_that_address_is_one_line(reply, said):
    with serving(lambda _: reply) as url:
        assert said in one_line_error(gpuwaste("scan", f"--prometheus={url}"))


def test_no_gpu_metrics_is_an_error_and_never_no_waste(prometheus):
    empty = Loaded.into(Cluster([Node("n", "p")], exporter=Exporter(()), hours=1), prometheus)
    assert "has no GPU metrics" in one_line_error(gpuwaste("scan", *empty.flags))


def test_a_wrong_kubeconfig_is_one_line(store, tmp_path):
    (garbled := tmp_path / "garbled").write_text("{[")
    (elsewhere := tmp_path / "elsewhere").write_text(
        store.api.kubeconfig.read_text().replace(store.api.url, f"https://127.0.0.1:{servers.free_port()}")
    )
    for path, said in (
        (tmp_path / "missing", "no such file"),
        (garbled, "cannot be used"),
        (elsewhere, "Cannot reach the Kubernetes API"),
        (store.api.kubeconfig_for("expired"), "refused the credentials"),
        (store.api.powerless_kubeconfig, "forbids listing nodes"),
    ):
        assert said in one_line_error(gpuwaste("scan", *store.flags, f"--kubeconfig={path}"))
