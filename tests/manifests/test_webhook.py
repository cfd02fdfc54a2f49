"""A real API server calls the real webhook, which runs with the chart's arguments, account and Redis user."""

import base64
import http.client
import json
import os
import re
import shlex
import socket
import ssl
import subprocess
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import redis

from benchmarks.queue_simulation import keep_jobs
from core.ledger.admissions import admissions_since
from core.ledger.store import LATEST
from core.model.fleet.outlook import PoolStates
from core.model.fleet.waits import GpuJob
from core.service.waits.admit import AdmissionService
from core.service.waits.forecasts import Forecasts
from gpuwaste.settings import Secrets, Settings
from gpuwaste.wiring import App
from sandbox import apiserver, demo, servers
from tests.support import eventually, fresh_apiserver, gpuwaste, one_line_error, program
from tests.support.admission import owned, review, workload, write_certificate
from tests.support.chart import NAMESPACE, NEEDED, only, render
from tests.support.scheduling import container, node, pod

pytestmark = pytest.mark.slow

SETTINGS = {"cluster": "prod.eu", "webhook_refresh_seconds": 1, "prometheus_ca_file": "/in/the/bots/pod"}
PASSWORDS = {"$(REDIS_PASSWORD)": "thebots", "$(WEBHOOK_REDIS_PASSWORD)": "thewebhooks"}
URGENT = {"priorityClassName": "urgent"}
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@dataclass
class Site:
    """Seven of the one node's eight simulated GPUs are taken, and one pod waits."""

    api: apiserver.ApiServer
    folder: Path
    objects: list
    port: int
    redis_port: int

    def own(self, kind):
        return only([one for one in self.objects if "-webhook" in one["metadata"]["name"]], kind)

    def local(self, text):
        """What the kubelet and the cluster's network would do."""
        here = PASSWORDS | dict.fromkeys(["/etc/gpuwaste", "/etc/webhook-tls", "/data"], str(self.folder))
        here |= {":8443": f"127.0.0.1:{self.port}", "gpuwaste-redis:6379": f"127.0.0.1:{self.redis_port}"}
        return re.sub("|".join(map(re.escape, here)), lambda found: here[found[0]], text)

    @property
    def ledger(self):
        url = f"redis://:thebots@127.0.0.1:{self.redis_port}/0"
        return App(Settings(cluster="prod.eu"), Secrets(redis_url=url)).ledger

    @contextmanager
    def webhook(self, *flags, **environment):
        spec = self.own("Deployment")["spec"]["template"]["spec"]
        (main,) = spec["containers"]
        environment = {one["name"]: self.local(one["value"]) for one in main["env"] if "value" in one} | environment
        environment["KUBECONFIG"] = str(
            self.api.kubeconfig_for(self.api.token_of(NAMESPACE, spec["serviceAccountName"]))
        )
        command = [demo.GPUWASTE, *map(self.local, main["args"]), *flags]
        with (
            (self.folder / "log").open("w") as log,
            subprocess.Popen(command, env=os.environ | environment, stderr=log) as process,
        ):
            try:
                for probe in ("livenessProbe", "readinessProbe"):
                    eventually(lambda probe=probe: process.poll() or self.passes(main[probe]["httpGet"]["path"]))
                assert process.poll() is None, (self.folder / "log").read_text()
                yield
            finally:
                process.terminate()
        assert process.returncode == 0

    def call(self, method, path, body=None, headers=None, trusted=None):
        context = ssl.create_default_context(cadata=trusted or (self.folder / "tls.crt").read_text())
        with closing(http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=4)) as connection:
            connection.request(method, path, body, headers or {})
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def passes(self, path):
        with suppress(OSError):
            return self.call("GET", path)[0] == 200

    def apply(self, item, *flags):
        """Whether it was admitted, and what kubectl said beside."""
        command = [program("kubectl"), f"--kubeconfig={self.api.admin_kubeconfig}", "apply", "--validate=false", "-f-"]
        done = subprocess.run([*command, *flags], input=json.dumps(item), capture_output=True, text=True)
        return done.returncode == 0, done.stderr

    def calls(self):
        """How often the API server has called the webhook, by its own count."""
        command = [program("kubectl"), f"--kubeconfig={self.api.admin_kubeconfig}", "get", "--raw=/metrics"]
        metrics = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return sum(map(int, re.findall(r"^apiserver_admission_webhook_request_total\{.*\} (\d+)$", metrics, re.M)))

    def logged(self, name):
        lines = [line for line in (self.folder / "log").read_text().splitlines() if f"/{name} " in line]
        return [dict(pair.split("=", 1) for pair in shlex.split(line)) for line in lines]

    def counts(self):
        return admissions_since(self.ledger.connection, LONG_AGO)


def fill(api):
    for name, labels in {"ml": {"team": "vision"}, NAMESPACE: {}}.items():
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    urgent = {"metadata": {"name": "urgent"}, "value": 1000}
    api.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"} | urgent)
    for item in (node("a", 8, labels={"nvidia.com/gpu.product": "A100"}), pod("holds", 7, "a"), pod("waits", 8)):
        api.create(item)
    api.create(workload("Deployment", name="running"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("webhook")
    values = {"enabled": True, "redisSecret": "its-own", "tlsSecret": "tls", "caBundle": write_certificate(folder)}
    objects = render({"webhook": values, "settings": NEEDED | SETTINGS})
    with fresh_apiserver() as api:
        site = Site(api, folder, objects, servers.free_port(), servers.free_port())
        fill(api)
        client = site.own("ValidatingWebhookConfiguration")["webhooks"][0]["clientConfig"]
        client["url"] = f"https://127.0.0.1:{site.port}{client.pop('service')['path']}"
        for one in objects:
            api.create(one)
        (folder / "settings.yaml").write_text(site.own("ConfigMap")["data"]["settings.yaml"])
        arguments = only(objects, "StatefulSet")["spec"]["template"]["spec"]["containers"][0]["args"]
        with servers.redis_in(folder, site.redis_port, *map(site.local, arguments)):
            eventually(lambda: site.apply(workload("Pod"), "--dry-run=server") and site.calls())
            yield site


@pytest.fixture(scope="class")
def _running(site):
    with site.webhook():
        yield


@pytest.mark.usefixtures("_running")
class TestAdvice:
    @pytest.mark.parametrize("kind", ["Pod", "Job", "Deployment", "StatefulSet"])
    def test_kubectl_apply_shows_the_warning_and_the_object_is_stored(self, site, kind):
        item = workload(kind, 2, f"big-{kind.lower()}", nodeSelector={"nvidia.com/gpu.product": "A100"})
        is_admitted, said = site.apply(item)
        assert said.startswith("Warning: gpuwaste: No room for a pod of 2 GPUs now (too few GPUs free): 1 GPU free,")
        assert (is_admitted, site.api.exists(item)) == (True, True)

    def test_what_fits_hears_nothing_and_what_never_can_hears_so(self, site):
        assert site.apply(workload("Job", 1, "small")) == (True, "")
        assert site.apply(workload("CronJob", 16, "huge")) == (
            True,
            "Warning: gpuwaste: No node can ever fit a pod of 16 GPUs: too few GPUs in all (1 node).\n",
        )

    def test_it_is_called_only_for_new_gpu_work_in_a_tenants_namespace(self, site):
        before = site.calls()
        for item in (
            workload("Pod", 0),
            workload("Pod", containers=[{"name": "a", "image": "a"}]),
            workload("Pod", "0"),
            workload("Pod", containers=[container(1, resource="nvidia.com/hostdev")]),
            *(workload(kind, 0) for kind in ("Job", "CronJob", "Deployment")),
            *(workload("Pod", namespace=namespace) for namespace in ("kube-system", NAMESPACE)),
            owned(workload("Pod"), "Job"),
        ):
            site.api.dry_run(item)
        assert site.calls() == before
        for resource in ("nvidia.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-1g.10gb"):
            site.api.dry_run(workload("Pod", containers=[container(1, resource=resource)]))
            site.api.dry_run(workload("Pod", 0, initContainers=[container(1, name="a", resource=resource)]))
        site.api.dry_run(owned(workload("Job"), "CronJob"))
        assert site.calls() == before + 7

    def test_resuming_a_job_is_judged_as_new_pods_are(self, site):
        assert site.apply(workload("Job", 2, "paused", own={"suspend": True})) == (True, "")
        assert "No room" in site.apply(workload("Job", 2, "paused", own={"suspend": False}))[1]

    def test_it_sees_a_node_that_came_later(self, site):
        item = workload("Job", nodeSelector={"zone": "new"})
        assert "can ever fit" in site.apply(item, "--dry-run=server")[1]
        site.api.create(node("b", 1, labels={"zone": "new"}, resource="nvidia.com/gpu.shared"))
        item = workload(
            "Job", containers=[container(1, resource="nvidia.com/gpu.shared")], nodeSelector={"zone": "new"}
        )
        eventually(lambda: site.apply(item, "--dry-run=server") == (True, ""))

    @pytest.mark.parametrize(
        ("path", "body", "headers", "status"),
        [
            ("/validate", b"{", {}, 400),
            ("/validate", b"\xff", {}, 400),
            ("/validate", b"[" * 100_000, {}, 400),
            ("/validate", b'{"request": []}', {}, 400),
            ("/validate", None, {"Content-Length": "0"}, 400),
            ("/validate", None, {"Content-Length": str(8 * 2**20)}, 413),
            ("/mutate", None, {}, 404),
        ],
        ids=range(7),
    )
    def test_what_is_no_review_is_refused_in_one_line(self, site, path, body, headers, status):
        found, said = site.call("POST", path, body, headers)
        assert (found, len(said.splitlines())) == (status, 1)

    def test_a_review_that_it_cannot_read_is_admitted_and_a_silent_client_holds_up_nobody(self, site):
        with socket.create_connection(("127.0.0.1", site.port)):
            _, said = site.call("POST", "/validate", json.dumps({"request": review(workload("Pod", "many"))}))
        assert json.loads(said)["response"] == {"uid": "1", "allowed": True}

    def test_a_rotated_certificate_is_picked_up_once_it_is_whole(self, site, tmp_path):
        old = {name: (site.folder / name).read_text() for name in ("tls.crt", "tls.key")}
        new = write_certificate(tmp_path)
        try:
            (site.folder / "tls.crt").write_text(new)
            assert site.call("GET", "/healthz", trusted=old["tls.crt"])[0] == 200
            (tmp_path / "tls.key").replace(site.folder / "tls.key")
            assert site.call("GET", "/healthz", trusted=new)[0] == 200
        finally:
            for name, text in old.items():
                (site.folder / name).write_text(text)


def test_with_enforce_it_denies_new_low_priority_work_and_logs_and_counts_each_decision_once(site):
    before, queued = site.counts(), {"kueue.x-k8s.io/queue-name": "batch"}
    with site.webhook("--enforce"):
        for _ in range(2):
            is_admitted, said = site.apply(low := workload("Job", 1, "low"))
            assert (is_admitted, site.api.exists(low)) == (False, False)
            assert "denied the request: 88% of the GPUs in A100 are taken" in said
        assert not site.apply(workload("Pod", 1, "tried"), "--dry-run=server")[0]
        assert site.apply(owned(workload("Pod", 2, "replacement"), "ReplicaSet")) == (True, "")
        for item in (
            workload("Job", 2, "high", **URGENT),
            workload("Job", 2, "queued", labels=queued, own={"suspend": True}),
            workload("Deployment", 2, "running"),
        ):
            is_admitted, said = site.apply(item)
            assert (is_admitted, "gpuwaste: No room" in said) == (True, True)
        eventually(lambda: site.counts()["warned"] >= before["warned"] + 3)
    assert site.counts() == {"warned": before["warned"] + 3, "denied": before["denied"] + 1}
    facts = {"event": "denied", "team": "vision", "priority": "0", "reason": "crowded", "gpus_asked": "1"}
    assert (facts | {"gpus_free": "1"}).items() <= site.logged("low")[0].items()
    assert int(site.logged("low")[0]["queue_length"]) >= 1
    assert [(line["event"], line["priority"]) for line in site.logged("high")] == [("warned", "1000")]


@pytest.fixture
def history(site):
    """Forty simulated jobs, of which thirty waited for half an hour."""
    now = datetime.now(UTC).timestamp()
    times = [(now - 7200 * n, 1800 if n % 4 else 0) for n in range(1, 41)]
    jobs = [GpuJob(id=str(at), submitted=at, started=at + wait, ended=at + 3600, gpus=2) for at, wait in times]
    keep_jobs(site.ledger, jobs)
    site.ledger.transact(lambda tx: tx.pools.put(LATEST, PoolStates(at=now, since=0, pools=())))
    yield
    site.ledger.connection.client.delete(*map(site.ledger.connection.key, ("history", "pools")))


def test_with_a_history_the_warning_and_the_log_have_the_predicted_wait(site, history):
    with site.webhook():
        eventually(lambda: "Predicted wait" in site.apply(workload("Job", 2), "--dry-run=server")[1])
        _, said = site.apply(workload("Job", 2, "foretold"))
    (line,) = site.logged("foretold")
    chance = float(line["wait_probability"])
    assert (chance, float(line["wait_median_seconds"])) == pytest.approx((0.75, 1800), rel=0.05)
    assert f"{chance:.0%} waited over 2 min; median 30 min" in said.splitlines()[1]


def test_a_forecast_from_a_history_that_is_no_longer_recorded_is_left_out(site, history):
    settings, now = Settings(kubeconfig=site.api.kubeconfig), [datetime.now(UTC)]
    forecasts = Forecasts(replace(site.ledger, clock=lambda: now[0]), settings)
    admitter = AdmissionService(App(settings).api_server, settings, settings, forecasts, None, lambda: now[0])
    lines = []
    for _ in range(2):
        now[0] += timedelta(minutes=20)
        admitter.refresh()
        forecasts.refresh()
        lines.append(len(admitter.review(review(workload("Job", 2))).warnings))
    assert lines == [2, 1]


def test_while_it_is_down_everything_is_admitted(site):
    before = site.calls()
    assert site.apply(item := workload("Pod", 16, "unseen")) == (True, "")
    assert (site.api.exists(item), site.calls()) == (True, before + 1)


def test_a_redis_that_never_answers_delays_no_answer(site):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://127.0.0.1:{silent.getsockname()[1]}/0"
        with site.webhook(REDIS_URL=url):
            # Redis is given five seconds, and the API server waits two.
            assert "1 GPU free" in site.apply(workload("Job", 2, "uncounted"))[1]


def test_without_redis_it_still_says_what_is_free(site):
    with site.webhook(REDIS_URL=""):
        assert "1 GPU free" in site.apply(workload("Job", 2, "alone"))[1]


def test_with_no_fresh_reading_of_the_cluster_it_admits_and_is_not_ready(site):
    settings, now = Settings(kubeconfig=site.api.kubeconfig, enforce=True), [datetime.now(UTC)]
    admitter = AdmissionService(App(settings).api_server, settings, settings, None, None, lambda: now[0])
    asked = review(workload("Job"))
    assert (admitter.review(asked), admitter.why_not_ready()) == (None, "The cluster has not been read yet.")
    admitter.refresh()
    now[0] += timedelta(seconds=120)
    assert (admitter.review(asked).is_denied, admitter.why_not_ready()) == (True, None)
    now[0] += timedelta(seconds=1)
    assert (admitter.review(asked), admitter.why_not_ready()) == (None, "The cluster was last read 121 seconds ago.")


def test_its_pod_has_no_token_and_its_account_may_only_list(site):
    spec = site.own("Deployment")["spec"]["template"]["spec"]
    assert set(re.findall(r'"(?:secretName"|secret\w*Ref": {"name"): "(.*?)"', json.dumps(spec))) == {"its-own", "tls"}
    assert "envFrom" not in spec["containers"][0]
    assert {verb for rule in site.own("ClusterRole")["rules"] for verb in rule["verbs"]} == {"list"}
    (hook,) = site.own("ValidatingWebhookConfiguration")["webhooks"]
    assert base64.b64decode(hook["clientConfig"]["caBundle"]) == (site.folder / "tls.crt").read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        "HGETALL gpuwaste:{prod.eu}:offers",
        "HSET gpuwaste:{prod.eu}:history a b",
        "EXPIRE gpuwaste:{prod.eu}:history 1",
        "EXPIRE gpuwaste:{prod.eu}:holds 1",
        "XADD gpuwaste:{prod.eu}:admissions:a * job b",
        "ZADD gpuwaste:clusters 1 a",
        "ZADD gpuwaste:{other}:admissions:a 1 a",
        "FLUSHALL",
    ],
)
def test_its_redis_user_can_touch_nothing_else(site, command):
    with redis.Redis("127.0.0.1", site.redis_port, username="webhook", password="thewebhooks") as client:
        assert client.hkeys("gpuwaste:{prod.eu}:history") is not None
        assert client.hkeys("gpuwaste:{prod.eu}:pools") is not None
        with pytest.raises(redis.exceptions.NoPermissionError):
            client.execute_command(*command.split())


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "Pass --tls-cert-file and --tls-key-file"),
        ("--tls-cert-file={0}/none --tls-key-file={0}/tls.key", "No such file"),
        ("--tls-cert-file={0}/tls.key --tls-key-file={0}/tls.crt", "in PEM"),
        ("--tls-cert-file={0}/tls.crt --tls-key-file={0}/tls.key --kubeconfig=none", "reads the Kubernetes API"),
    ],
)
def test_a_start_that_cannot_work_says_why(tmp_path, flags, said):
    write_certificate(tmp_path)
    assert said in one_line_error(gpuwaste("webhook", *flags.format(tmp_path).split()))
