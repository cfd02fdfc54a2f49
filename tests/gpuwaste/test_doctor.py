"""`gpuwaste doctor` names each gap, what it loses, and a mend that really closes it."""

import json
import re
import textwrap

import pytest
import yaml

from sandbox import research, servers
from sandbox.cluster import Cluster, Exporter, Node, Pod, StateMetrics, busy, quiet
from sandbox.demo import endpoints
from sandbox.github import LocalGitHub
from sandbox.research_files import pool_manifest
from sandbox.slack import LocalSlack
from tests.support import Loaded, gpuwaste, loaded, one_idle_one_busy, replica
from tests.support.bot import PLATFORM
from tests.support.edits import deployment

pytestmark = pytest.mark.slow

EVERY_SIGNAL = Exporter((*Exporter().signals, "dram", "power"))


def problems(output):
    """The text of each gap or failure by its first line."""
    found = re.findall(r"^  [!✗] (.*?) *\n((?:    .*\n)*)", output, re.MULTILINE)
    return dict(found)


def mend(output, seen):
    (text,) = (text for first, text in problems(output).items() if seen in first)
    return yaml.safe_load(textwrap.dedent("".join(re.findall(r"^      .*\n", text, re.MULTILINE))))


@pytest.fixture
def peers(redis_url):
    files = research.FILES | {f"{name}.yaml": deployment(name) for name in ("idle", "busy")}
    files["a100.yaml"] = pool_manifest("a100")
    with LocalSlack([PLATFORM, "team-vision"]) as slack, LocalGitHub(files=files) as github:
        yield slack, endpoints(slack, github, redis_url)


def test_a_sound_installation_has_no_gap(peers):
    cluster = one_idle_one_busy(hours=360, exporter=EVERY_SIGNAL)
    with loaded(cluster) as store, servers.redis("--appendonly", "yes") as redis:
        flags = ["--gpu-price=2", "--repo=acme/gitops", f"--channel={PLATFORM}"]
        more = {"REDIS_URL": redis, "GPUWASTE_SECURITY_CHANNEL": PLATFORM}
        done = gpuwaste("doctor", *store.flags, *flags, **peers[1] | more)
    assert (done.returncode, problems(done.stdout), done.stdout.splitlines()[-1]) == (0, {}, "Ready to scan.")
    assert not re.search("^  - ", done.stdout, re.MULTILINE)
    assert not any(call.startswith("chat.") for call in peers[0].calls)


def test_each_workload_and_pool_gets_its_file_or_a_hint_that_finds_it(tmp_path):
    for name, namespace in (("idle", "ml"), ("busy", None)):
        (tmp_path / f"{name}.yaml").write_text(deployment(name, namespace))
    (tmp_path / "pool.yaml").write_text(pool_manifest("a100"))
    cluster = one_idle_one_busy()
    cluster.pods.append(Pod("ml", "by-hand-x7k2p", [quiet()], None, [("Job", "by-hand")]))
    with loaded(cluster) as store:
        before = gpuwaste("doctor", *store.flags, f"--checkout={tmp_path}").stdout
        hint = mend(before, "Deployment ml/busy")
        after = gpuwaste("doctor", *store.flags, f"--checkout={tmp_path}", GPUWASTE_SOURCES=json.dumps(hint["sources"]))
    assert hint == {"sources": {"ml/busy": "busy.yaml"}}
    assert "- Job ml/by-hand" in before  # a remark, and no gap
    assert re.findall(r"✓ .*: (\w+)\.yaml", before) == ["idle", "pool"]
    assert re.findall(r"✓ .*: (\w+)\.yaml", after.stdout) == ["busy", "idle", "pool"]


def test_a_broken_file_gets_its_line_and_of_two_files_neither_is_picked(tmp_path):
    (tmp_path / "idle.yaml").write_text(deployment("idle") + "broken: [\n")
    (tmp_path / "pool.yaml").write_text(pool_manifest("a100") + "broken: [\n")
    for name in ("eu", "us"):
        (tmp_path / f"{name}.yaml").write_text(deployment("busy"))
    with loaded(one_idle_one_busy()) as store:
        output = gpuwaste("doctor", *store.flags, f"--checkout={tmp_path}").stdout
    assert set(re.findall(r"^ {6}(\w+)\.yaml: .* line \d+", output, re.MULTILINE)) == {"idle", "pool"}
    assert mend(output, "Deployment ml/busy") == {"sources": {"ml/busy": "PATH"}}


def test_a_mistyped_key_of_sources_gets_the_one_that_was_meant(tmp_path):
    (tmp_path / "busy.yaml").write_text(deployment("busy", None))
    sources = {"ml/bsuy": "busy.yaml", "speech/retired": "a.yaml", "a100": "b.yaml", "gpu-operator": "c.yaml"}
    with loaded(one_idle_one_busy()) as store:
        done = gpuwaste("doctor", *store.flags, f"--checkout={tmp_path}", GPUWASTE_SOURCES=json.dumps(sources))
    assert mend(done.stdout, "names ml/bsuy") == {"sources": {"ml/busy": "busy.yaml"}}
    assert re.findall(r"(\S) The sources setting names (\S+),", done.stdout) == [
        ("!", "ml/bsuy"),
        ("-", "speech/retired"),
    ]


def test_a_bare_installation_gets_each_gap_with_its_helm_value(prometheus):
    pods = [
        replica("ml", "a", [quiet()], "one"),
        replica("ml", "b", [busy()], "one"),
        replica("ml", "c", [quiet()], "dark"),
    ]
    nodes = [Node("one", "p", 2), Node("dark", "p", blind=(100, 0))]
    state, exporter = StateMetrics(drop=["kube_pod_owner"]), Exporter(("util", "used"), holder=None)
    done = gpuwaste("doctor", *Loaded.into(Cluster(nodes, pods, [], exporter, state, hours=24), prometheus).flags)

    output = done.stdout
    assert (done.returncode, output.splitlines()[-1]) == (0, "Ready to scan, with 15 gaps.")
    assert "would look idle" in problems(output)["Video encoding is missing on 2 of 2 devices"]
    assert mend(output, "Profiling").startswith("DCGM_FI_PROF_GR_ENGINE_ACTIVE, gauge,")
    assert mend(output, "goes back about 24 h") == {"prometheus": {"prometheusSpec": {"retention": "15d"}}}
    assert mend(output, "lacks kube_pod_owner")["kubeStateMetrics"] == {"enabled": True}
    assert mend(output, "which GPUs 2 pods use")["dcgmExporter"]["env"][0]["name"] == "DCGM_EXPORTER_KUBERNETES"
    assert mend(output, "No GPU reports on dark") == {"daemonsets": {"tolerations": [{"operator": "Exists"}]}}
    assert mend(output, "no node labels") == {"kube-state-metrics": {"metricLabelsAllowlist": ["nodes=[*]"]}}
    assert (
        "jobs=[gpu-waste/keep]" in mend(output, "no gpu-waste/keep")["kube-state-metrics"]["metricAnnotationsAllowList"]
    )


def test_a_shared_card_that_names_nobody_and_a_namespace_with_no_team_are_gaps():
    pods = [replica("ml", name, [quiet()], "one") for name in ("a", "b")]
    with loaded(Cluster([Node("one", "p", replicas=2)], pods, [], Exporter(holder=None), hours=24)) as store:
        output = gpuwaste("doctor", *store.flags).stdout
    assert mend(output, "2 pods on shared GPUs")["dcgmExporter"]["env"][0]["name"] == "KUBERNETES_VIRTUAL_GPUS"
    assert mend(output, "No team label is on ml") == "kubectl label namespace ml team=TEAM"


def test_the_printed_rules_and_settings_close_their_gaps(tmp_path):
    cluster = one_idle_one_busy(hours=360, exporter=EVERY_SIGNAL)
    cluster.namespaces[0].channel = None
    with loaded(cluster) as store:
        flags = [*store.flags, f"--kubeconfig={store.api.powerless_kubeconfig}"]
        done = gpuwaste("doctor", *flags)
        assert done.returncode == 1
        for seen in problems(done.stdout):
            for rule in mend(done.stdout, seen):
                store.api.allow("powerless", rule["apiGroups"][0], rule["resources"])

        output = gpuwaste("doctor", *flags).stdout
        (config := tmp_path / "settings.yaml").write_text(
            yaml.safe_dump(mend(output, "prices") | mend(output, "Slack channel"))
        )
        assert problems(gpuwaste("doctor", *flags, f"--config={config}").stdout) == {}
        assert mend(gpuwaste("doctor", *flags, GPUWASTE_APPROVERS='{"visoin": []}').stdout, "named visoin") == "vision"


def test_no_gpu_metrics_fails_with_the_value_that_has_them_scraped(prometheus):
    done = gpuwaste("doctor", f"--prometheus={prometheus}")
    assert done.returncode == 1
    assert mend(done.stdout, "no GPU metrics")["dcgmExporter"]["serviceMonitor"]["enabled"] is True


def test_a_bot_that_is_not_in_the_security_channel_is_a_gap(peers):
    flags = [f"--prometheus=http://127.0.0.1:{servers.free_port()}", f"--channel={PLATFORM}"]
    done = gpuwaste("doctor", *flags, **peers[1], GPUWASTE_SECURITY_CHANNEL="gpu-security")
    gap = problems(done.stdout)["The bot is not in #gpu-security"]
    assert "Nobody sees abuse in Slack" in gap
    assert "/invite @gpuwaste" in gap


def test_one_failure_hides_no_other(peers):
    slack, environment = peers
    slack.scopes.remove("users:read.email")
    flags = [f"--prometheus=http://127.0.0.1:{servers.free_port()}", "--repo=acme/other", "--channel=elsewhere"]
    done = gpuwaste("doctor", *flags, **environment)
    assert (done.returncode, done.stderr, done.stdout.splitlines()[-1]) == (1, "", "2 checks failed.")
    assert mend(done.stdout, "The bot lacks") == ["users:read.email"]
    assert mend(done.stdout, "persistence is off") == "appendonly yes"
    assert "serve will not start" in problems(done.stdout)["The bot is not in #elsewhere"]
