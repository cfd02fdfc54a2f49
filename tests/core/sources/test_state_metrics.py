"""With no API access, kube-state-metrics is all there is, and what it does not show is unknown."""

import pytest

from core.model.errors import GpuWasteError
from core.model.reasons import Reason
from core.sources.objects.types import Unseen
from core.sources.scalability import ScaleBlocker
from sandbox.cluster import Exporter, StateMetrics, notebook, quiet
from tests.support import Loaded, by_label, one_idle_one_busy

pytestmark = pytest.mark.slow


def test_as_installed_it_reports_without_proposing_and_says_why(prometheus):
    cluster = one_idle_one_busy()
    cluster.pods[1] = notebook("ml", "user-1", [quiet()], "gpu-1")
    report = Loaded.into(cluster, prometheus).scan()
    assert {(f.kind, f.team, f.node_pool, f.action) for f in report.findings} == {
        ("idle", "ml", "A100 80GB", "leave_alone")
    }
    assert len(report.findings) == 2
    assert report.notes[0].kind is Unseen.KEEP_NOT_EXPORTED


def test_exported_annotations_are_trusted_once_one_keep_is_seen_or_a_setting_vouches(prometheus):
    store = Loaded.into(one_idle_one_busy(state=StateMetrics(allowlist=True)), prometheus)
    assert by_label(store.scan().findings)["ml/idle"].action == "leave_alone"
    finding = by_label(store.scan(keep_annotation_exported=True).findings)["ml/idle"]
    assert (finding.action, finding.team, finding.node_pool) == ("scale_to_zero", "vision", "a100")


def test_a_vouching_setting_does_not_make_unexported_annotations_visible(prometheus):
    report = Loaded.into(one_idle_one_busy(), prometheus).scan(keep_annotation_exported=True)
    assert by_label(report.findings)["ml/idle"].action == "leave_alone"


def test_any_disruption_budget_protects_its_whole_namespace(prometheus):
    store = Loaded.into(one_idle_one_busy(state=StateMetrics(allowlist=True)), prometheus)
    store.add_series(
        "kube_poddisruptionbudget_status_expected_pods", {"namespace": "ml", "poddisruptionbudget": "b"}, 1
    )
    finding = by_label(store.scan(keep_annotation_exported=True).findings)["ml/idle"]
    assert finding.refused_actions == {"scale_to_zero": Reason(ScaleBlocker.BUDGET, name="b")}


def test_duplicate_series_do_not_double_a_request(prometheus):
    store = Loaded.into(one_idle_one_busy(exporter=Exporter(copies=2)), prometheus)
    one_idle_one_busy(relabel=lambda labels: labels | {"job": "opencost"}).load(prometheus, end=store.end)
    report = store.scan()
    assert (report.totals.fleet_gpus, report.totals.idle_gpus, report.totals.wasted_gpu_hours) == (2, 1, 168)


def test_with_no_requests_either_it_says_that_nothing_tells_who_holds_the_gpus(prometheus):
    cluster = one_idle_one_busy(state=StateMetrics(drop=["kube_pod_container_resource_requests"]))
    with pytest.raises(GpuWasteError, match=r"no kube_pod_container_resource_requests.*Pass --kubeconfig"):
        Loaded.into(cluster, prometheus).scan()


def test_a_service_whose_labels_are_invisible_could_be_a_standby(prometheus):
    cluster = one_idle_one_busy(state=StateMetrics(allowlist=True, drop=["kube_pod_labels"]))
    finding = by_label(Loaded.into(cluster, prometheus).scan(keep_annotation_exported=True).findings)["ml/idle"]
    assert finding.refused_actions["scale_to_zero"].kind is ScaleBlocker.LABELS_UNSEEN


def test_an_old_version_with_series_for_every_kind_is_trusted_kind_by_kind(prometheus):
    cluster = one_idle_one_busy(state=StateMetrics(allowlist=True))
    cluster.pods[1].annotations = {"gpu-waste/keep": "true"}
    store = Loaded.into(cluster, prometheus)
    assert by_label(store.scan().findings)["ml/idle"].action == "scale_to_zero"
    store.add_series("kube_node_annotations", {"node": "gpu-1"}, 1)
    assert by_label(store.scan().findings)["ml/idle"].action == "leave_alone"


def test_a_claim_through_dra_is_found_by_dcgms_name_for_its_holder(prometheus):
    def as_claims(labels):
        if labels["__name__"] == "kube_pod_container_resource_limits":
            return labels | {"__name__": "kube_pod_resourceclaim_info"}
        return labels | {"resource": "cpu"} if "resource" in labels else labels

    report = Loaded.into(one_idle_one_busy(relabel=as_claims), prometheus).scan()
    assert [(finding.label, finding.wasted_gpu_hours) for finding in report.findings] == [("ml/idle", 168)]


def test_with_no_start_times_it_says_so(prometheus):
    state = StateMetrics(drop=["kube_pod_created", "kube_pod_start_time", "kube_pod_status_scheduled_time"])
    with pytest.raises(GpuWasteError, match="no kube_pod_start_time"):
        Loaded.into(one_idle_one_busy(state=state), prometheus).scan()
