"""The demo's simulated cluster is the one that the demo says it is."""

from collections import Counter
from dataclasses import replace

import yaml

from sandbox import research, servers

ENGINE = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"


def test_prometheus_shows_the_advertised_waste():
    with servers.prometheus() as url, servers.local_session() as session:
        replace(research.cluster(), hours=13).load(url)

        def count(promql: str, by: str) -> Counter[str]:
            rows = session.get(f"{url}/api/v1/query", params={"query": promql}).json()["data"]["result"]
            return Counter(row["metric"].get(by, "") for row in rows)

        quiet_for_half_a_day = count(f"max_over_time({ENGINE}[12h]) == 0 and {ENGINE}", "exported_namespace")
        assert count(ENGINE, "UUID").total() == 52
        assert quiet_for_half_a_day == {"jupyterhub": 19, "vision": 2, "safety": 1, "": 2}
        assert count(f'{ENGINE}{{exported_pod=""}}', "Hostname") == {"a100-experiments-1": 2}
        assert count(f"0 < {ENGINE} < 0.1", "modelName") == {"NVIDIA L4": 7}
        assert count('kube_pod_status_phase{phase="Pending"} == 1', "pod").total() == 6


def test_the_repository_declares_the_deployments_that_run():
    manifests = [yaml.safe_load(text) for path, text in research.FILES.items() if path.startswith("apps/")]
    manifests = [m for m in manifests if m["kind"] == "Deployment"]
    declared = {(m["metadata"]["namespace"], m["metadata"]["name"]): m["spec"]["replicas"] for m in manifests}
    tops = [(pod.namespace, *pod.owners[-1]) for pod in research.cluster().pods if pod.owners]

    assert declared == Counter((namespace, name) for namespace, kind, name in tops if kind == "Deployment")
    assert [m["metadata"]["annotations"] for m in manifests if "annotations" in m["metadata"]] == [
        {"gpu-waste/keep": "true"}
    ]


def test_every_namespace_has_a_channel_and_every_notebook_a_person():
    cluster = research.cluster()
    users = [pod.annotations["hub.jupyter.org/username"] for pod in cluster.pods if not pod.owners]

    assert [*(namespace.channel for namespace in cluster.namespaces), research.SECURITY_CHANNEL] == research.CHANNELS
    assert users == research.PEOPLE
