"""The API server's users, and the simulated cluster's objects on it."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from kubernetes import client, config

from sandbox import servers
from sandbox.apiserver import ApiServer
from sandbox.cluster import Cluster, Namespace, Node, Pod, busy, notebook, quiet
from tests.support import kube_apiserver

WEB = [("ReplicaSet", "web-5d9c7b6f4"), ("Deployment", "web")]


@pytest.fixture(scope="module")
def api() -> Iterator[ApiServer]:
    with kube_apiserver() as api:
        yield api


@pytest.fixture(scope="module")
def loaded(api) -> Iterator[tuple[str, int]]:
    kept = {"owner_annotations": {"gpu-waste/keep": "true"}, "owner_spec": {"paused": True}}
    pods = [
        Pod("ml", "web-old", [busy()], "n", [("ReplicaSet", "web-0"), ("Deployment", "web")], ended=30),
        Pod("ml", "web-1", [quiet()], "n", WEB, age=30, **kept),
        Pod("ml", "report-1", [busy()], "n", [("Job", "r-1"), ("CronJob", "r")], ended=1, phase="Succeeded"),
        Pod("ml", "lab-0", [quiet()], "n", [("StatefulSet", "lab"), ("Notebook", "lab")]),
        Pod("ml", "odd", [quiet()], "n", [("Factory", "odd")]),
        Pod("ml", "waiting", [busy(), busy()], None, [("PyTorchJob", "big")], age=3, pool="p"),
        notebook("default", "user-1", [quiet()], "n"),
    ]
    with servers.prometheus() as url:
        yield (url, Cluster([Node("n", "p", cards=8)], pods, [Namespace("ml", "vision")], hours=1).load(url, api))


def connect(kubeconfig: Path) -> client.ApiClient:
    return config.new_client_from_config(str(kubeconfig))


def refusal(call, *arguments) -> int:
    with pytest.raises(client.ApiException) as refused:
        call(*arguments)
    return refused.value.status


def test_the_reader_may_neither_write_nor_see_secrets(api):
    core = client.CoreV1Api(connect(api.kubeconfig))

    assert core.list_namespace().items
    assert refusal(core.list_secret_for_all_namespaces) == 403
    assert refusal(core.delete_namespace, "kube-node-lease") == 403
    assert client.CoreV1Api(connect(api.admin_kubeconfig)).list_secret_for_all_namespaces().items == []


def test_a_powerless_user_is_forbidden_and_an_unknown_one_unauthorized(api):
    assert refusal(client.CoreV1Api(connect(api.powerless_kubeconfig)).list_node) == 403
    assert refusal(client.CoreV1Api(connect(api.kubeconfig_for("unknown"))).list_node) == 401


def test_objects_and_series_agree_on_pods_and_their_uids(api, loaded):
    url, _ = loaded
    pods = client.CoreV1Api(connect(api.kubeconfig)).list_pod_for_all_namespaces().items
    reply = servers.local_session().get(f"{url}/api/v1/query", params={"query": "kube_pod_info"}).json()

    in_prometheus = {row["metric"]["pod"]: row["metric"]["uid"] for row in reply["data"]["result"]}
    assert in_prometheus == {pod.metadata.name: pod.metadata.uid for pod in pods}
    assert len(pods) == 6


def test_a_pods_status_tells_its_phase_and_age(api, loaded):
    _, end = loaded
    core = client.CoreV1Api(connect(api.kubeconfig))
    web, waiting = (core.read_namespaced_pod(name, "ml") for name in ("web-1", "waiting"))

    assert (web.status.phase, web.status.start_time.timestamp()) == ("Running", end - 30 * 3600)
    assert (waiting.status.phase, waiting.status.conditions[0].reason) == ("Pending", "Unschedulable")
    assert waiting.spec.containers[0].resources.requests["nvidia.com/gpu"] == "2"


@pytest.mark.usefixtures("loaded")
def test_the_reader_can_follow_owners_of_any_kind(api):
    reader = connect(api.kubeconfig)
    apps, custom = client.AppsV1Api(reader), client.CustomObjectsApi(reader)
    web = apps.read_namespaced_deployment("web", "ml")
    replica_set = apps.read_namespaced_replica_set("web-5d9c7b6f4", "ml")

    assert replica_set.metadata.owner_references[0].uid == web.metadata.uid
    assert (web.spec.replicas, web.spec.paused) == (1, True)
    assert web.metadata.annotations == {"gpu-waste/keep": "true"}
    assert custom.get_namespaced_custom_object("example.com", "v1", "ml", "factories", "odd")["kind"] == "Factory"


def test_a_patch_reaches_metadata_and_status_alike(api):
    node = api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "patched"}})
    change = {"metadata": {"labels": {"a": "b"}}, "status": {"allocatable": {"nvidia.com/gpu": "4"}}}
    api.patch(node, change)

    stored = client.CoreV1Api(connect(api.kubeconfig)).read_node("patched")
    assert (stored.metadata.labels, stored.status.allocatable) == ({"a": "b"}, {"nvidia.com/gpu": "4"})
