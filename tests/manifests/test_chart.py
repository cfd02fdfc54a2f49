"""The rendered chart, on a real API server, and its containers' commands as real processes."""

import os
import re
import subprocess
from contextlib import suppress

import pytest
import yaml
from kubernetes.config import incluster_config

from core.model.cluster.kinds import KINDS
from core.model.errors import GpuWasteError
from core.sources.checks.access import OWNER_RESOURCES
from core.sources.objects.from_api import OPTIONAL_RESOURCES
from sandbox import demo, research, servers
from sandbox.github import LocalGitHub
from sandbox.slack import LocalSlack
from tests.support import eventually, gpuwaste, loaded, program, shared_data
from tests.support.chart import CHART, NAMESPACE, NEEDED, helm, only, render

EVERYTHING = {
    "dryRun": True,
    "networkPolicy": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "kube-prometheus-stack"}},
    "prometheusRule": {"enabled": True, "labels": {"release": "stack"}, "allowedNamespaces": ["ml-*"], "gpuPrice": 2},
    "dashboard": {"enabled": True, "namespace": "default", "annotations": {"grafana_folder": "GPUs: all"}},
    "dcgmCounters": {"enabled": True, "namespace": "default"},
    "redis": {"storageClass": "fast"},
    "rbac": {"alsoList": {"example.com": ["trainers"]}},
    "env": [{"name": "HTTPS_PROXY", "value": "http://proxy:3128"}],
    "volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "volumeMounts": [{"name": "ca", "mountPath": "/etc/ca"}],
    "tolerations": [{"operator": "Exists"}],
    "podLabels": {"team": "finops"},
    "podAnnotations": {"note": 'a: "b"\n{{ c }}'},
}
ADMISSION = EVERYTHING | {
    "webhook": {"enabled": True, "enforce": True, "redisSecret": "its-own"},
    "policies": {"gpusPerPod": {"enabled": True}, "jobDeadline": {"enabled": True}},
}


@pytest.fixture(scope="module")
def store():
    cluster = research.cluster()
    cluster.interval = 240
    with loaded(cluster) as store:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        store.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}})
        if os.environ.get("SHARED_DATA"):
            for kind in ("servicemonitors", "prometheusrules"):
                (definition,) = shared_data("crds/prometheus-operator").glob(f"*{kind}*")
                store.api.install(yaml.load(definition.read_bytes(), yaml.CSafeLoader))
        for kind in ("ServiceMonitor", "PrometheusRule"):
            store.api.define("monitoring.coreos.com", "v1", kind)
        for kind in ("Issuer", "Certificate"):
            store.api.define("cert-manager.io", "v1", kind)
        yield store


@pytest.fixture(scope="module")
def token(store):
    for one in render({}, "installed"):
        store.api.create(one)
    token = store.api.token_of(NAMESPACE, "gpuwaste-installed")
    eventually(lambda: kubectl(store, token, "auth", "can-i", "list", "nodes").returncode == 0)
    return token


def kubectl(store, token, *arguments):
    command = [program("kubectl"), f"--kubeconfig={store.api.kubeconfig_for(token)}", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("values", "release"),
    [
        ({}, "gpuwaste"),
        (ADMISSION, "1" * 53),
        ({"redis": {"enabled": False}}, "prod.eu"),
        (ADMISSION | {"redis": {"enabled": False}}, "prod.eu"),
    ],
)
@pytest.mark.slow
def test_every_object_passes_a_strict_dry_run_and_every_pod_the_restricted_profile(store, values, release):
    objects = render(values, release)
    for one in objects:
        store.api.dry_run(one)
    pods = [one["spec"]["template"]["spec"] for one in objects if "template" in one.get("spec", ())]
    assert len(pods) == 1 + values.get("redis", {}).get("enabled", True) + ("webhook" in values)
    for spec in pods:
        spec.setdefault("volumes", []).append({"name": "data", "emptyDir": {}})  # as a controller adds the claim
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": NAMESPACE}}
        store.api.dry_run(pod | {"spec": spec})
        with pytest.raises(servers.ServerError, match="restricted"):
            store.api.dry_run(pod | {"spec": spec | {"securityContext": {}}})


def test_the_rules_are_checked_against_the_operators_real_definition(store):
    shared_data("crds/prometheus-operator")
    rule = only(render(EVERYTHING), "PrometheusRule")
    assert rule["metadata"]["labels"]["release"] == "stack"
    store.api.dry_run(rule)
    rule["spec"]["groups"][0]["rules"][0]["expression"] = "up"
    with pytest.raises(servers.ServerError, match="expression"):
        store.api.dry_run(rule)


def test_hubs_are_given_the_bots_service_unless_that_is_off_or_of_no_use():
    def culler_url(objects):
        return yaml.safe_load(only(objects, "ConfigMap")["data"]["settings.yaml"]).get("culler_url")

    objects = render({"redis": {"enabled": False}, "networkPolicy": {"enabled": True}})
    service = only(objects, "Service")
    assert culler_url(objects) == f"http://{service['metadata']['name']}.{NAMESPACE}.svc:8080"
    assert service["spec"]["selector"] == only(objects, "Deployment")["spec"]["selector"]["matchLabels"]
    peers = only(objects, "NetworkPolicy")["spec"]["ingress"][0]["from"]
    assert peers[-1]["podSelector"] == {"matchLabels": {"component": "hub"}}
    assert culler_url(render({"settings": NEEDED | {"culler_url": "https://own"}})) == "https://own"
    assert culler_url(render({"culler": {"enabled": False}})) is None
    assert culler_url(render({"settings": NEEDED | {"kubeconfig": "none"}})) is None


def test_the_monitor_has_its_extra_labels_and_finds_the_bots_service_alone():
    objects = render(EVERYTHING)
    monitor, services = only(objects, "ServiceMonitor"), [one for one in objects if one["kind"] == "Service"]
    assert monitor["metadata"]["labels"]["release"] == "kube-prometheus-stack"
    (found,) = (
        s for s in services if monitor["spec"]["selector"]["matchLabels"].items() <= s["metadata"]["labels"].items()
    )
    assert found["spec"]["selector"] == only(objects, "Deployment")["spec"]["selector"]["matchLabels"]


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"replica": 2}, "replica"),
        ({"settings": {"repo": "acme/gitops"}}, "prometheus"),
        ({"image": {}}, "repository"),
        ({"settings": NEEDED | {"prometheus_token": "x"}}, "in the Secret as GPUWASTE_PROMETHEUS_TOKEN"),
        ({"settings": NEEDED | {"github_token": "x"}}, "in the Secret as GITHUB_TOKEN"),
        ({"settings": NEEDED | {"prometheus_headers": {"Authorization": "x"}}}, "as GPUWASTE_PROMETHEUS_HEADERS"),
        ({"settings": NEEDED | {"prometheus": "http://a:b@c"}}, "would put a secret"),
        ({"settings": NEEDED | {"prometheus": "prometheus:9090"}}, "prometheus"),
        ({"image": {"repository": "example.com/gpuwaste:0.1.0"}}, "repository"),
        ({"rbac": {"alsoList": {"": ["secrets"]}}}, "has the Secrets"),
        ({"rbac": {"alsoList": {"*": ["*"]}}}, "has the Secrets"),
        ({"prometheusRule": {"allowedNamespaces": ['a"} or up{b="']}}, "allowedNamespaces"),
        ({"prometheusRule": {"gpuPrice": -1}}, "gpuPrice"),
        ({"prometheusRule": {"enabled": True}, "settings": NEEDED | {"gpu_price": "dear"}}, "a number over 0"),
        ({"prometheusRule": {"enabled": True}, "settings": NEEDED | {"training_labels": "a"}}, "must map"),
        ({"webhook": {"enabled": True, "tlsSecret": "a"}}, "Give both"),
        ({"webhook": {"enabled": True, "tlsSecret": "a", "caBundle": "LS0tLS1CRUdJTg=="}}, "caBundle"),
        (
            {"webhook": {"tlsSecret": "a", "caBundle": "-----BEGIN CERTIFICATE----- PRIVATE KEY", "enabled": True}},
            "key",
        ),
        ({"webhook": {"enabled": True, "redisSecret": "gpuwaste"}}, "may not use the bot's Secret"),
        (ADMISSION | {"settings": NEEDED | {"cluster": "*"}}, "settings.cluster"),
        ({"policies": {"gpusPerPod": {"max": "8 || true"}}}, "max"),
        ({"kueueExample": {"enabled": True}}, "Name the teams' namespaces"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, said):
    done = helm(values)
    assert (done.returncode, said in done.stderr) == (1, True)


def test_nothing_of_admission_is_there_by_default():
    assert not re.search("webhook|admissionregistration|kind: .*Queue", helm(EVERYTHING).stdout)


def test_the_webhook_is_wired_to_its_service_its_certificate_and_redis():
    objects = render(ADMISSION)
    own = [one for one in objects if "-webhook" in one["metadata"]["name"]]
    configuration, certificate = only(own, "ValidatingWebhookConfiguration"), only(own, "Certificate")
    called, service = configuration["webhooks"][0]["clientConfig"]["service"], only(own, "Service")
    pod = only(own, "Deployment")["spec"]["template"]
    assert (called["name"], called["namespace"]) == (service["metadata"]["name"], NAMESPACE)
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert service["spec"]["ports"] == [{"name": "https", "port": 443, "targetPort": "https"}]
    assert certificate["spec"]["dnsNames"] == [f"{called['name']}.{NAMESPACE}.svc"]
    assert certificate["spec"]["secretName"] == pod["spec"]["volumes"][1]["secret"]["secretName"]
    assert list(configuration["metadata"]["annotations"].values()) == [f"{NAMESPACE}/{certificate['metadata']['name']}"]
    assert "--enforce" in pod["spec"]["containers"][0]["args"]
    redis = only([one for one in objects if one["metadata"]["name"].endswith("-redis")], "NetworkPolicy")
    assert {"podSelector": {"matchLabels": service["spec"]["selector"]}} in redis["spec"]["ingress"][0]["from"]


def test_the_role_covers_every_kind_that_the_code_knows():
    listed = yaml.safe_load((CHART / "listed.yaml").read_text())
    known = [(group, resource) for resource, (group, *_) in OPTIONAL_RESOURCES.items()]
    known += [(group, resource) for group, resources in OWNER_RESOURCES.items() for resource in resources]
    known += [(kind.group, f"{kind.name.lower()}s") for kind in KINDS]
    assert [(group, resource) for group, resource in known if resource not in listed.get(group, ())] == []


def test_its_account_scans_as_one_that_reads_everything_and_may_only_list(store, token):
    scan = ["scan", *store.flags, "--format=json"]
    assert gpuwaste(*scan, f"--kubeconfig={store.api.kubeconfig_for(token)}").stdout == gpuwaste(*scan).stdout != ""
    rules = kubectl(store, token, "auth", "can-i", "--list", "--no-headers", f"--namespace={NAMESPACE}").stdout
    # Every account may ask about itself, and read the server's own paths.
    granted = [line for line in rules.splitlines() if line[0] != " " and not line.startswith("selfsubject")]
    assert {line.split()[-1] for line in granted} == {"[list]"}
    for arguments in (
        "get secrets -A",
        "delete node a100-serving-1",
        "scale deploy/caption-demo -n vision --replicas=0",
    ):
        assert "forbidden" in kubectl(store, token, *arguments.split()).stderr


@pytest.mark.slow
def test_in_a_pod_the_api_is_reached_past_a_proxy_and_is_never_quietly_done_without(
    store, token, tmp_path, monkeypatch
):
    server = yaml.safe_load(store.api.kubeconfig.read_text())["clusters"][0]["cluster"]
    (tmp_path / "token").write_text(token)
    expected = store.scan()
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", server["certificate-authority"])
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{servers.free_port()}")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", store.api.url.rpartition(":")[2])
    assert store.scan(kubeconfig=None) == expected
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(servers.free_port()))
    with pytest.raises(GpuWasteError, match="Cannot reach the Kubernetes API"):
        store.scan(kubeconfig=None)


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.slow
def test_the_containers_arguments_and_settings_start_the_bot_and_pass_its_probes(store, token, tmp_path, dry_run):
    store.cluster.scrape(store.url)
    settings = NEEDED | {"prometheus": store.url, "gpu_price": 2.5, "team_channels": {"vision": "#team-safety"}}
    objects, port, redis_port = (
        render({"settings": settings, "dryRun": dry_run}),
        servers.free_port(),
        servers.free_port(),
    )
    (bot,), (redis,) = (
        only(objects, k)["spec"]["template"]["spec"]["containers"] for k in ("Deployment", "StatefulSet")
    )
    for name, text in only(objects, "ConfigMap")["data"].items():
        (tmp_path / name).write_text(text)
    redis_host = only(objects, "StatefulSet")["spec"]["serviceName"]
    # What the kubelet and the cluster's network would do.
    here = {
        bot["volumeMounts"][0]["mountPath"]: str(tmp_path),
        redis["volumeMounts"][0]["mountPath"]: str(tmp_path),
        f"{redis_host}:{redis['ports'][0]['containerPort']}": f"127.0.0.1:{redis_port}",
        f":{bot['ports'][0]['containerPort']}": f"127.0.0.1:{port}",
        "$(REDIS_PASSWORD)": "fromthesecret",
    }

    def local(text):
        return re.sub("|".join(map(re.escape, here)), lambda found: here[found[0]], text)

    def passes(probe):
        with suppress(OSError):
            return servers.answers(f"http://127.0.0.1:{port}{bot[probe]['httpGet']['path']}")

    with (
        servers.redis_in(tmp_path, redis_port, *map(local, redis["args"])),
        LocalSlack(research.CHANNELS) as slack,
        LocalGitHub(files=research.FILES) as github,
        (tmp_path / "out").open("w") as out,
    ):
        environment = (
            os.environ | demo.endpoints(slack, github, "") | {"KUBECONFIG": str(store.api.kubeconfig_for(token))}
        )
        environment |= {one["name"]: local(one["value"]) for one in bot["env"] if "value" in one}
        with subprocess.Popen([demo.GPUWASTE, *map(local, bot["args"])], env=environment, stdout=out) as process:
            try:
                eventually(lambda: all(map(passes, ("startupProbe", "livenessProbe", "readinessProbe"))))
                eventually(lambda: "$2.50" in f"{slack.messages('team-safety')}{(tmp_path / 'out').read_text()}")
            finally:
                process.terminate()
        assert (process.returncode, bool(slack.calls)) == (0, not dry_run)
        assert "Every write is logged to disk" in gpuwaste("doctor", **environment).stdout


def test_the_bot_can_be_given_a_token_file_or_a_clouds_identity():
    annotations = {"eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/gpuwaste"}
    settings = NEEDED | {"prometheus_token_file": "/var/run/secrets/kubernetes.io/serviceaccount/token"}
    objects = render({"serviceAccount": {"annotations": annotations}, "settings": settings})
    assert only(objects, "ServiceAccount")["metadata"]["annotations"] == annotations
    assert yaml.safe_load(only(objects, "ConfigMap")["data"]["settings.yaml"]) == settings | {
        "culler_url": f"http://gpuwaste.{NAMESPACE}.svc:8080"
    }
