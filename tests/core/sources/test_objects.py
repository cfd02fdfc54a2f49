"""What is read from a real API server, beyond the pods that the simulated cluster can describe."""

from datetime import UTC, datetime

import pytest

from core.decision.guardrails import HandsOff
from core.miner.rules.pending import Pending
from core.model.errors import GpuWasteError
from core.model.reasons import Reason
from core.sources.objects import api_server
from core.sources.objects.types import Unseen
from core.sources.scalability import ScaleBlocker
from sandbox.cluster import Cluster, Namespace, Node, Pod, busy, notebook, quiet
from tests.support import by_label, loaded, replica

pytestmark = pytest.mark.slow

KEEP = {"gpu-waste/keep": "true"}
VOLUMES_GO = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete", "whenDeleted": "Delete"}}
KNATIVE = [
    ("ReplicaSet", "m-predictor-00002-deployment-5d9c7"),
    ("Revision", "m-predictor-00002"),
    ("InferenceService", "m"),
]


def gpus(count, name="main", **more):
    return {"name": name, "image": "example.com/x", "resources": {"limits": {"nvidia.com/gpu": count}}, **more}


def waiting_pod(name, spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "ml", "name": name}, "spec": spec}


def stamp(store, hours_ago):
    return datetime.fromtimestamp(store.end - hours_ago * 3600, UTC).isoformat().replace("+00:00", "Z")


@pytest.fixture(scope="module")
def store():
    pods = [
        replica("ml", "plain", [quiet()], "a"),
        replica("ml", "protected", [quiet()], "a"),
        replica("ml", "not-really-kept", [quiet()], "a", annotations={"gpu-waste/keep": "false"}),
        replica("ml", "lent", [quiet()], "a", labels={"team": "speech"}),
        Pod("ml", "db-0", [quiet()], "a", [("StatefulSet", "db")], owner_spec=VOLUMES_GO),
        Pod("ml", "m-predictor-00002-deployment-5d9c7-x7k2p", [quiet()], "a", KNATIVE, age=5),
        Pod("ml", "lab-0", [quiet()], "a", [("StatefulSet", "lab"), ("Notebook", "lab")], owner_annotations=KEEP),
        replica("lab", "anything", [quiet()], "a"),
        notebook("hub", "user-1", [quiet()], "a"),
    ]
    namespaces = [Namespace("ml", "vision"), Namespace("lab", annotations=KEEP)]
    with loaded(Cluster([Node("a", "a100", 9)], pods, namespaces, interval=120)) as store:
        budget = {
            "minAvailable": 1,
            "selector": {"matchExpressions": [{"key": "app", "operator": "In", "values": ["protected"]}]},
        }
        metadata = {"namespace": "ml", "name": "keep-one"}
        store.api.create(
            {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": budget}
        )
        yield store


@pytest.fixture(scope="module")
def report(store):
    return store.scan()


def test_a_keep_annotation_counts_on_any_owner_and_on_the_namespace(report):
    assert {kept.label: str(kept.reason) for kept in report.kept} == {
        "ml/lab": "annotated on its Notebook",
        "lab/anything": "annotated on its namespace",
    }
    assert by_label(report.findings)["ml/not-really-kept"].action == "scale_to_zero"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ml/protected", Reason(ScaleBlocker.BUDGET, name="keep-one")),
        ("ml/db", Reason(ScaleBlocker.DELETES_VOLUMES)),
    ],
)
def test_what_makes_scaling_down_unsafe_is_seen(report, name, reason):
    findings = by_label(report.findings)
    assert (findings[name].action, findings[name].refused_actions) == ("leave_alone", {"scale_to_zero": reason})
    assert findings["ml/plain"].action == "scale_to_zero"


def test_a_service_that_requests_wake_needs_only_four_quiet_hours(report):
    finding = by_label(report.findings)["ml/m"]
    assert (finding.object_kind, finding.action, round(finding.wasted_gpu_hours)) == (
        "InferenceService",
        "scale_to_zero",
        5,
    )


def test_a_team_comes_from_the_user_then_the_pod_then_the_namespace(store, report):
    teams = {finding.label: finding.team for finding in report.findings}
    assert (teams["ml/plain"], teams["ml/lent"], teams["hub/jupyter-user-1"]) == ("vision", "speech", "hub")
    assert by_label(store.scan(user_teams={"user-1": "safety"}).findings)["hub/jupyter-user-1"].team == "safety"


def test_pages_of_any_size_give_the_same_report(store, monkeypatch):
    whole = store.scan()
    monkeypatch.setattr(api_server, "PAGE", 2)
    assert store.scan() == whole


def test_init_containers_and_sidecars_count_as_the_scheduler_counts_them(store):
    sidecar = gpus(1, "sidecar", restartPolicy="Always")
    store.api.create(waiting_pod("with-sidecar", {"containers": [gpus(2)], "initContainers": [sidecar]}))
    store.api.create(waiting_pod("large-init", {"containers": [gpus(1)], "initContainers": [sidecar, gpus(4, "warm")]}))
    store.api.create(waiting_pod("small-init", {"containers": [gpus(2)], "initContainers": [gpus(1, "warm")]}))
    findings = by_label(store.scan().findings)
    assert [findings[f"ml/{name}"].gpus for name in ("with-sidecar", "large-init", "small-init")] == [3, 5, 2]


def test_a_job_queued_in_kueue_is_pending_though_it_has_no_pod(store):
    store.api.define("kueue.x-k8s.io", "v1beta2", "Workload")
    spec = {"queueName": "q", "podSets": [{"count": 3, "template": {"spec": {"containers": [gpus(2)]}}}]}
    for name, condition in (("queued", "Requeued"), ("running", "Admitted")):
        status = {"conditions": [{"type": condition, "status": "True", "lastTransitionTime": stamp(store, 5)}]}
        metadata = {"namespace": "ml", "name": name}
        store.api.create(
            {
                "apiVersion": "kueue.x-k8s.io/v1beta2",
                "kind": "Workload",
                "metadata": metadata,
                "spec": spec,
                "status": status,
            }
        )
    findings = by_label(store.scan().findings)
    assert (findings["ml/queued"].kind, findings["ml/queued"].gpus) == ("pending", 6)
    assert findings["ml/queued"].evidence.summary.facts["fit"] == Reason(Pending.FITS, would="would", idle=7)
    assert "ml/running" not in findings


@pytest.mark.parametrize("annotations", [{}, {"gpu-memory": "14000"}], ids=["plain", "with an annotation of KAI's"])
def test_gpus_claimed_through_dra_are_held_like_any_other(annotations):
    cluster = Cluster(
        [Node("dra", "dra", 2)], [Pod("ml", "idle", [quiet()], "dra"), Pod("ml", "busy", [busy()], "dra")]
    )
    cluster.state.drop = ["kube_pod_container_resource_requests", "kube_node_status_allocatable"]
    with loaded(Cluster()) as store:
        cluster.load(store.url, end=store.end)  # the metrics only: its objects are made here
        store.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}})
        store.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "dra"}})
        for number, name in enumerate(("idle", "busy")):
            _claiming_pod(store, name, f"gpu-{number}", annotations)
        report = store.scan()
        assert store.scan_result().inventory.nodes["dra"].free_gpus == 0
    assert [(f.kind, f.label, f.gpus, f.wasted_gpu_hours) for f in report.findings] == [("idle", "ml/idle", 1, 168)]
    assert report.totals.fleet_gpus == 2


def _claiming_pod(store, name, device, annotations):
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}
    result = {"request": "gpu", "driver": "gpu.nvidia.com", "pool": "dra", "device": device}
    store.api.create(
        {
            "apiVersion": "resource.k8s.io/v1",
            "kind": "ResourceClaim",
            "metadata": {"namespace": "ml", "name": name},
            "spec": {"devices": {"requests": [request]}},
            "status": {"allocation": {"devices": {"results": [result]}}},
        }
    )
    container = {"name": "main", "image": "example.com/x", "resources": {"claims": [{"name": "gpu"}]}}
    spec = {
        "nodeName": "dra",
        "containers": [container],
        "resourceClaims": [{"name": "gpu", "resourceClaimName": name}],
    }
    pod = waiting_pod(name, spec) | {"status": {"phase": "Running", "startTime": stamp(store, 200)}}
    pod["metadata"]["annotations"] = annotations
    store.api.create(pod)


def test_owners_that_may_not_be_read_are_reported_on_but_never_changed(store):
    store.api.allow("powerless", "", ["pods", "nodes", "namespaces"])
    report = store.scan(kubeconfig=store.api.powerless_kubeconfig)
    finding = by_label(report.findings)["ml/plain"]
    assert (finding.kind, finding.action) == ("idle", "leave_alone")
    assert finding.refused_actions["scale_to_zero"].kind is HandsOff.KEEP_UNREADABLE
    assert Reason(Unseen.FORBIDDEN_OWNERS, kind="ReplicaSet", api_version="apps/v1") in report.notes


def test_a_kubeconfig_for_another_cluster_is_refused(store, api):
    with pytest.raises(GpuWasteError, match="lead to the same cluster"):
        store.scan(kubeconfig=api.kubeconfig)
