"""A service that is sized for its peak gets one autoscaler, chosen by replay, and no other service gets any."""

import numpy as np
import pytest
import yaml

from core.actions.autoscale_service import AutoscaleRefusal
from core.actions.targets.autoscalers import AutoscalerCaution, AutoscalerDecline
from core.actions.targets.charts import ChartKeys
from core.actions.targets.keda import AddressDecline
from core.artifacts.handover import HandOverCaution, HandOverDecline
from core.artifacts.write import WriteDecline
from core.miner.history_needed import history_needed
from core.miner.rules.overprovisioned import NoReplay, Overprovisioned
from core.model.base import replace
from core.model.cluster.demand import NoDemand
from core.model.cluster.keda import Keda, NotTunable
from core.model.waste.replay import Boldness, Route
from core.sources.objects.scaling import NotInterchangeable, fewest_replicas_under, startup_seconds
from core.sources.scalability import ScaleBlocker
from gpuwaste.wiring import App
from tests.support import PRICE, kinds, kube_apiserver, loaded, serving
from tests.support.edits import Bench, argo, deployment, document, dump, kustomize, run
from tests.support.serving import ADDRESS, LIVE

pytestmark = pytest.mark.slow

AUTOSCALE = "autoscale_service"
IN_A_RELEASE = {"release": "app", "is_from_helm": True}


@pytest.fixture(scope="module")
def store():
    with loaded(serving.cluster()) as store:
        for one in LIVE.values():
            store.api.create(one)
        engine = {"namespace": "budget", "pod": "app-5d9c7b6f4-x7k2p", "engine": "1", "model_name": "example"}
        store.add_series("vllm:num_requests_waiting", engine, lambda ago: np.where(ago % 50 > 49, np.nan, 0), 170)
        copy = {"namespace": "scraped-twice", "pod": engine["pod"], "engine": "0", "model_name": "example", "job": "b"}
        store.add_series("vllm:num_requests_running", copy, serving.DAILY, 100)
        yield store


@pytest.fixture(scope="module")
def scanner(store):
    return App(store.settings()).scanner


@pytest.fixture(scope="module")
def snapshot(store, scanner):
    reader = scanner.source.open(store.end)
    return reader.snapshot(history_needed(reader.inventory, scanner.miner), None, lambda *_: None)


@pytest.fixture(scope="module")
def result(scanner, snapshot):
    return scanner.judge(snapshot)


@pytest.fixture
def bench(result, validate):
    return Bench(result, validate)


def of(namespace, by_key):
    (value,) = (value for key, value in by_key.items() if key.startswith(f"{namespace}/"))
    return value


def finding_in(namespace, result):
    return of(namespace, {finding.key: finding for finding in result.findings})


def manifest(namespace):
    return {"app.yaml": deployment("app", namespace, replicas=4)}


def objects_in(outcome, path):
    """The objects of an edited file, each of which a real API server has accepted."""
    outcome.changed()
    return list(filter(None, yaml.safe_load_all(outcome.after[path])))


def test_a_server_that_looks_busy_wastes_what_the_chosen_policy_would_have_freed(result):
    finding = finding_in("plain", result)
    replay = finding.evidence.replay
    assert (finding.kind, finding.action, replay.server) == ("underutilized", AUTOSCALE, "vLLM")
    assert (replay.chosen.policy.minimum, replay.chosen.policy.maximum, replay.chosen.short_minutes) == (1, 4, 0)
    assert 0.35 < replay.chosen.saved_share < 0.6
    assert finding.wasted_gpu_hours == pytest.approx(4 * 168 * replay.chosen.saved_share, rel=0.01)
    assert finding.weekly_rate_usd == pytest.approx(finding.wasted_gpu_hours * PRICE, rel=0.01)
    assert finding.idle_gpus_by_node == {}


def test_capacity_is_what_one_replica_was_seen_to_carry_and_not_what_it_could(result):
    assert of("plain", result.replays).signals[0].capacity == 27


def test_capacity_is_that_of_todays_pods(snapshot):
    assert of("heavier-now", snapshot.demand).signals[0].capacity == 6


def test_a_rollouts_extra_pod_does_not_raise_the_maximum(result):
    assert of("surge", result.replays).chosen.policy.maximum == 4


def test_a_sample_that_is_no_number_is_a_gap(snapshot):
    needed = of("budget", snapshot.demand).replicas_needed
    assert np.nanmax(needed) == pytest.approx(4, abs=0.1)


def test_a_pod_that_is_scraped_twice_counts_once(snapshot):
    once, twice = of("plain", snapshot.demand), of("scraped-twice", snapshot.demand)
    assert twice.signals[0].capacity == once.signals[0].capacity
    assert np.nansum(twice.replicas_needed) == pytest.approx(np.nansum(once.replicas_needed), rel=0.001)


def test_a_burst_of_minutes_counts_in_full(snapshot):
    assert np.nanmax(of("bursty", snapshot.demand).replicas_needed) == 4


def test_a_rush_at_the_same_hour_each_day_earns_a_timed_floor_and_a_smooth_day_none(store, result):
    chosen = of("morning", result.replays).chosen
    (floor,) = chosen.policy.floors
    rush_begins = (store.end - 11 * 3600) % 86400 // 60
    assert (floor.replicas, chosen.short_minutes) == (4, 0)
    assert 5 <= (rush_begins - floor.start) % 1440 <= 65
    assert of("plain", result.replays).chosen.policy.floors == ()


def test_a_bolder_setting_never_saves_less_and_the_setting_chooses(store, snapshot):
    cautious = App(store.settings(autoscaling="Cautious")).scanner
    only = {key: demand for key, demand in snapshot.demand.items() if key.startswith("plain/")}
    replay = of("plain", cautious.judge(replace(snapshot, demand=only)).replays)
    saved = [replay.alternatives[boldness].saved_share for boldness in Boldness]
    assert saved == sorted(saved)
    assert replay.chosen == replay.alternatives[Boldness.CAUTIOUS]


@pytest.mark.parametrize(
    ("namespace", "reason"),
    [
        ("steady", NoReplay.LITTLE_TO_SAVE),
        ("overloaded", NoReplay.ALREADY_SHORT),
        ("overloaded-now", NoReplay.SHORT_NOW),
        ("cut-by-hand", NoReplay.LITTLE_TO_SAVE),
        ("served-workers", NotInterchangeable.QUEUE_WORKERS),
        ("shards", NoDemand.MODELS_DIFFER),
        ("young", NoReplay.TOO_NEW),
        ("keda-tuned", NoReplay.ALREADY_TUNED),
        ("standby", ScaleBlocker.STANDBY),
        ("saturated", NoDemand.SATURATED),
        ("ranks", NoDemand.SOME_SILENT),
        ("workers", NotInterchangeable.QUEUE_WORKERS),
        ("keda-on-a-queue", NotTunable.ON_A_QUEUE),
    ],
)
def test_no_autoscaler_is_proposed_where_one_could_hurt_or_would_not_help(result, namespace, reason):
    assert of(namespace, result.replays).kind is reason
    assert not [one for one in result.findings if one.namespace == namespace and AUTOSCALE in one.allowed_actions]


def test_activity_stands_in_for_requests_while_it_is_short_of_saturation(result):
    replay = of("by-activity", result.replays)
    assert (replay.server, replay.route) == (None, Route.KEDA)
    assert replay.signals[0].capacity == pytest.approx(68, abs=1)


def test_the_minimum_leaves_a_disruption_budget_room_for_a_drain(result):
    assert of("budget", result.replays).chosen.policy.minimum == 3


@pytest.mark.parametrize(
    ("spec", "fewest"), [({"minAvailable": 2}, 3), ({"minAvailable": "75%"}, 4), ({"maxUnavailable": 1}, 2)]
)
def test_the_fewest_replicas_under_a_budget(spec, fewest):
    assert fewest_replicas_under({"spec": spec}) == fewest


@pytest.mark.parametrize(
    ("probe", "restarts", "seconds"), [({"tcpSocket": {}}, 0, 420), (None, 0, None), ({"exec": {}}, 1, None)]
)
def test_start_up_is_measured_only_where_readiness_tells_it(probe, restarts, seconds):
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:07:00Z"}
    pod = {
        "metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"},
        "spec": {"containers": [{"readinessProbe": probe}]},
        "status": {"conditions": [ready], "containerStatuses": [{"restartCount": restarts}]},
    }
    assert startup_seconds(pod) == seconds


class TestWithoutKeda:
    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, scanner, snapshot):
        only = {key: demand for key, demand in snapshot.demand.items() if key.startswith(("plain/", "lopsided/"))}
        return scanner.judge(replace(snapshot, demand=only, inventory=replace(snapshot.inventory, keda=None)))

    def test_it_says_what_installing_it_would_save(self, result):
        finding = finding_in("plain", result)
        assert (finding.action, finding.refused_actions[AUTOSCALE].kind) == ("leave_alone", AutoscaleRefusal.NO_KEDA)
        assert kinds(finding.evidence.notes) == [Overprovisioned.NEEDS_KEDA]
        assert finding.weekly_rate_usd > 0

    def test_fewer_replicas_are_offered_where_the_peak_leaves_half_of_them_unused(self, bench):
        # The peak is 33 requests, and one replica has carried 30.
        assert bench(AUTOSCALE, "lopsided/app", manifest("lopsided")).changed() == {"Deployment spec.replicas": 3}


def test_the_scaled_object_falls_back_to_todays_count_and_each_query_gives_one_series(store, bench):
    outcome = bench(AUTOSCALE, "morning/app", manifest("morning"))
    (scaler,) = objects_in(outcome, "app-autoscaler.yaml")
    spec = scaler["spec"]
    assert (spec["minReplicaCount"], spec["maxReplicaCount"], spec["fallback"]["replicas"]) == (1, 4, 4)
    assert [trigger["type"] for trigger in spec["triggers"]] == ["prometheus"] * 3 + ["cron"]
    for trigger in spec["triggers"][:3]:
        metadata = trigger["metadata"]
        assert (metadata["serverAddress"], metadata["ignoreNullValues"]) == (ADDRESS, "false")
        assert len(store.query(metadata["query"])) == 1
    assert outcome.after["app.yaml"] == outcome.before["app.yaml"], "deleting replicas would drop it to one"
    assert HandOverCaution.BY_HAND in outcome.cautions


def test_it_joins_its_kustomization_and_argo_cd_is_told_to_leave_the_replicas_alone(bench):
    files = {
        "app/app.yaml": manifest("plain")["app.yaml"],
        "app/kustomization.yaml": "resources:\n  - app.yaml\n",
        "argo.yaml": argo("app", "plain", path="app"),
    }
    outcome = bench(AUTOSCALE, "plain/app", files)
    assert outcome.changed(*kustomize("app"))["ScaledObject spec.scaleTargetRef.name"] == "app"
    application = yaml.safe_load(outcome.after["argo.yaml"])["spec"]
    assert application["ignoreDifferences"][0]["jsonPointers"] == ["/spec/replicas"]
    assert application["syncPolicy"]["syncOptions"] == ["RespectIgnoreDifferences=true"]


def test_the_address_comes_from_the_setting_the_cluster_or_the_repository_and_is_never_guessed(store, bench):
    def scaler(name, address):
        trigger = {"type": "prometheus", "metadata": {"serverAddress": address}}
        return {
            f"{name}.yaml": document("keda.sh/v1alpha1", "ScaledObject", name, "other", spec={"triggers": [trigger]})
        }

    bare = bench.with_inventory(keda=Keda())
    files = manifest("plain")
    assert bare(AUTOSCALE, "plain/app", files).refusal.kind is AddressDecline.NONE
    files |= scaler("one", "http://one")
    assert 'serverAddress: "http://one"' in bare(AUTOSCALE, "plain/app", files).after["app-autoscaler.yaml"]
    assert bare(AUTOSCALE, "plain/app", files | scaler("two", "http://two")).refusal.kind is AddressDecline.SEVERAL

    reader = App(store.settings(keda_prometheus="http://set:9090")).scanner.source.open(store.end)
    assert [one.fields for one in reader.inventory.keda.addresses] == [{"serverAddress": "http://set:9090"}]


def with_its_autoscaler(namespace):
    return manifest(namespace) | {"scaler.yaml": dump(LIVE[namespace])}


@pytest.mark.parametrize("namespace", ["hpa-on-cpu", "keda-on-cpu"])
def test_an_autoscaler_on_cpu_is_made_to_follow_load_and_keeps_its_maximum(bench, namespace):
    outcome = bench(AUTOSCALE, f"{namespace}/app", with_its_autoscaler(namespace))
    (scaler,) = objects_in(outcome, "scaler.yaml")
    assert outcome.proposal.paths == ["scaler.yaml"]
    assert (scaler["kind"], scaler["spec"]["minReplicaCount"], scaler["spec"]["maxReplicaCount"]) == (
        "ScaledObject",
        1,
        6,
    )
    assert {trigger["type"] for trigger in scaler["spec"]["triggers"]} == {"prometheus"}


def test_an_autoscalers_own_limits_on_scaling_down_are_kept(bench):
    slowly = [{"type": "Pods", "value": 1, "periodSeconds": 900}]
    hpa = LIVE["hpa-on-cpu"] | {"spec": LIVE["hpa-on-cpu"]["spec"] | {"behavior": {"scaleDown": {"policies": slowly}}}}
    outcome = bench(AUTOSCALE, "hpa-on-cpu/app", manifest("hpa-on-cpu") | {"scaler.yaml": dump(hpa)})
    (scaler,) = objects_in(outcome, "scaler.yaml")
    assert scaler["spec"]["advanced"]["horizontalPodAutoscalerConfig"]["behavior"]["scaleDown"]["policies"] == slowly


def test_an_autoscaler_that_is_only_in_git_is_respected(bench):
    elsewhere = {
        "app/app.yaml": manifest("plain")["app.yaml"],
        "scalers/hpa.yaml": dump(serving.autoscaler("plain", 4, serving.ON_CPU)),
        "argo.yaml": argo("app", "plain", path="app") + "---\n" + argo("scalers", "plain", path="scalers"),
    }
    assert bench(AUTOSCALE, "plain/app", elsewhere).refusal.kind is AutoscalerDecline.MAY_GET_ONE
    on_a_queue = manifest("plain") | {"scaler.yaml": dump(serving.scaled_object("plain", 4, {"type": "kafka"}))}
    assert bench(AUTOSCALE, "plain/app", on_a_queue).refusal.kind is NotTunable.ON_A_QUEUE
    switched_on = release("server", {"replicaCount": 4, "autoscaling": {"enabled": True}})
    outcome = bench(AUTOSCALE, "plain/app", switched_on, origin=IN_A_RELEASE)
    assert outcome.refusal.kind is AutoscalerDecline.KEY_UNKNOWN


def test_a_patched_autoscaler_is_not_replaced(bench):
    patch = document("autoscaling/v2", "HorizontalPodAutoscaler", "app", "hpa-on-cpu", spec={"maxReplicas": 6})
    kustomization = {"resources": ["app.yaml", "scaler.yaml"], "patches": [{"patch": patch}]}
    files = with_its_autoscaler("hpa-on-cpu") | {"kustomization.yaml": dump(kustomization)}
    assert bench(AUTOSCALE, "hpa-on-cpu/app", files).refusal.kind is WriteDecline.SHARED_OR_PATCHED


def test_an_autoscaler_that_follows_load_keeps_its_own_triggers(bench):
    on_load = bench(AUTOSCALE, "hpa-on-load/app", with_its_autoscaler("hpa-on-load"))
    assert on_load.changed() == {"HorizontalPodAutoscaler spec.minReplicas": 1}
    (scaler,) = objects_in(bench(AUTOSCALE, "keda-too-high/app", with_its_autoscaler("keda-too-high")), "scaler.yaml")
    assert (scaler["spec"]["minReplicaCount"], scaler["spec"]["triggers"][0]) == (1, serving.OWN_TRIGGER)


@pytest.mark.parametrize(("before", "after"), [(1, 4), (6, 6)])
def test_a_fallback_that_the_old_minimum_made_up_for_is_raised_to_todays_count(bench, before, after):
    live = LIVE["keda-too-high"]
    with_fallback = live | {"spec": live["spec"] | {"fallback": {"failureThreshold": 5, "replicas": before}}}
    files = manifest("keda-too-high") | {"scaler.yaml": dump(with_fallback)}
    (scaler,) = objects_in(bench(AUTOSCALE, "keda-too-high/app", files), "scaler.yaml")
    assert scaler["spec"]["fallback"] == {"failureThreshold": 5, "replicas": after}


@pytest.mark.parametrize("namespace", ["hpa-on-cpu", "hpa-on-load", "keda-on-cpu"])
def test_an_autoscaler_that_is_not_in_the_repository_is_never_doubled(bench, namespace):
    outcome = bench(AUTOSCALE, f"{namespace}/app", manifest(namespace))
    assert (outcome.after, outcome.proposal.snippet or None) == (outcome.before, None)


def test_kserve_gets_queries_that_fall_back_by_themselves(store, bench):
    def service(**more):
        predictor = {"minReplicas": 4, "model": {"modelFormat": {"name": "huggingface"}}} | more
        return {
            "app.yaml": document(
                "serving.kserve.io/v1beta1", "InferenceService", "app", "kserve", spec={"predictor": predictor}
            )
        }

    (edited,) = objects_in(bench(AUTOSCALE, "kserve/app", service()), "app.yaml")
    predictor = edited["spec"]["predictor"]
    assert edited["metadata"]["annotations"] == {"serving.kserve.io/autoscalerClass": "keda"}
    assert (predictor["minReplicas"], predictor["maxReplicas"]) == (1, 4)
    external = predictor["autoScaling"]["metrics"][0]["external"]
    query = external["metric"]["query"]
    with_no_data = query.replace('"kserve"', '"gone"')
    with_no_number = query.replace(" + ", " + NaN + ")
    for broken in (with_no_data, with_no_number):
        (answer,) = store.query(broken)
        assert float(answer["value"][1]) / float(external["target"]["value"]) == 4
    assert bench(AUTOSCALE, "kserve/app", service(scaleMetric="cpu")).refusal.kind is AutoscalerDecline.SCALE_METRIC


def test_kubeai_gets_its_own_autoscaler_switched_on(bench):
    files = {"app.yaml": document("kubeai.org/v1", "Model", "app", "kubeai", spec={"minReplicas": 4, "maxReplicas": 9})}
    spec = yaml.safe_load(bench(AUTOSCALE, "kubeai/app", files).after["app.yaml"])["spec"]
    assert (spec["minReplicas"], spec["maxReplicas"]) == (1, 9)
    assert 0 < spec["targetRequests"] <= 0.8 * 27


class TestAnAutoscalerThatSeesOnlyRequests:
    @pytest.fixture
    def judge(self, scanner, snapshot):
        def judge(namespace, change):
            (key,) = (key for key in snapshot.demand if key.startswith(f"{namespace}/"))
            return scanner.judge(replace(snapshot, demand={key: change(snapshot.demand[key])})).replays[key]

        return judge

    @staticmethod
    def needed_for_the_cache(demand):
        """The same daily need, of which the requests show nothing."""
        return replace(demand, needed_by_first_signal=np.full_like(demand.replicas_needed, 0.1))

    @pytest.mark.parametrize("namespace", ["kubeai", "hpa-on-load"])
    def test_it_is_not_offered_where_the_cache_needs_the_replicas_that_it_would_remove(self, judge, namespace):
        assert judge(namespace, self.needed_for_the_cache).kind is NoReplay.LITTLE_TO_SAVE

    def test_keda_follows_the_cache_too_and_so_is_offered(self, judge):
        assert judge("plain", self.needed_for_the_cache).chosen.saved_share > 0.35

    def test_kubeai_is_given_no_target_from_the_gpus_activity(self, judge):
        assert judge("kubeai", lambda demand: replace(demand, server=None)).kind is NoReplay.REQUESTS_UNSEEN


def test_a_leader_worker_set_is_scaled_by_whole_groups(result, bench):
    files = {
        "app.yaml": document("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "app", "groups", spec={"replicas": 4})
    }
    (scaler,) = objects_in(bench(AUTOSCALE, "groups/app", files), "app-autoscaler.yaml")
    target = {"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet", "name": "app"}
    assert (scaler["spec"]["scaleTargetRef"], scaler["spec"]["maxReplicaCount"]) == (target, 4)
    assert finding_in("groups", result).wasted_gpu_hours == pytest.approx(
        2 * finding_in("plain", result).wasted_gpu_hours, rel=0.01
    )


def release(chart, values):
    source = {"chart": chart, "sourceRef": {"kind": "HelmRepository", "name": "charts"}}
    spec = {"interval": "1h", "chart": {"spec": source}, "values": values}
    return {"release.yaml": document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app", "plain", spec=spec)}


# Like vLLM's production stack, it stops writing the replicas once its own switch for KEDA is on.
STACK = {
    "Chart.yaml": "apiVersion: v2\nname: vllm-stack\nversion: 1.0.0\n",
    "templates/server.yaml": "{{- $model := first .Values.servingEngineSpec.modelSpec }}\n"
    + deployment("app", "plain", "COUNT").replace(
        "  replicas: COUNT\n",
        "  {{- if not ($model.keda).enabled }}\n  replicas: {{ $model.replicaCount }}\n  {{- end }}\n",
    ),
    "templates/more.yaml": "{{- range .Values.extraObjects }}\n---\n{{ tpl (toYaml .) $ }}\n{{- end }}\n",
}
LIVE_SERVER = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "plain", "name": "app"}}


def stack_values(replicas=4, **model):
    return {"servingEngineSpec": {"modelSpec": [{"name": "llama", "replicaCount": replicas, **model}]}}


def under_helmfile(chart, values):
    releases = [{"name": "app", "namespace": "plain", "chart": f"charts/{chart}", "values": ["values.yaml"]}]
    return {"helmfile.yaml": dump({"releases": releases}), "values.yaml": dump(values)}


@pytest.mark.parametrize("server_side", ["true", "false"])  # as Helm 4 applies, and as Helm 3 does
class TestARealHelmUpgrade:
    @pytest.fixture
    def api(self):
        with kube_apiserver() as api:
            api.define("keda.sh", "v1alpha1", "ScaledObject")
            yield api

    @pytest.fixture
    def upgrade(self, api, server_side):
        def upgrade(values, *flags):
            """Returns the live replicas afterwards."""
            where = [f"--kubeconfig={api.admin_kubeconfig}", "--namespace=plain", "--create-namespace"]
            how = ["--install", "--values=given.yaml", f"--server-side={server_side}", *flags]
            run(STACK | {"given.yaml": values}, "helm", "upgrade", "app", ".", *where, *how)
            return api.get(LIVE_SERVER)["spec"]["replicas"]

        return upgrade

    def test_the_charts_own_switch_would_drop_the_service_to_one_replica(self, upgrade):
        assert upgrade(dump(stack_values())) == 4
        assert upgrade(dump(stack_values(keda={"enabled": True}))) == 1

    @pytest.mark.parametrize("count_in_git", [4, 1])
    def test_the_merge_adds_the_autoscaler_and_takes_no_replica_away(self, bench, api, upgrade, count_in_git):
        files = under_helmfile("vllm-stack", stack_values(count_in_git))
        outcome = bench(AUTOSCALE, "plain/app", files, origin=IN_A_RELEASE)
        upgrade(outcome.before["values.yaml"])
        api.patch(LIVE_SERVER, {"spec": {"replicas": 4}})

        assert upgrade(outcome.after["values.yaml"]) == 4
        (scaler,) = api.items("/apis/keda.sh/v1alpha1/namespaces/plain/scaledobjects")
        assert scaler["spec"] == yaml.safe_load(outcome.after["values.yaml"])["extraObjects"][0]["spec"]
        bench.validate({**scaler, "metadata": {"name": scaler["metadata"]["name"]}})

    def test_a_later_upgrade_goes_back_to_todays_count_and_no_lower(self, bench, api, upgrade, server_side):
        outcome = bench(AUTOSCALE, "plain/app", under_helmfile("vllm-stack", stack_values()), origin=IN_A_RELEASE)
        upgrade(outcome.after["values.yaml"])
        api.patch(LIVE_SERVER, {"spec": {"replicas": 2}})

        assert upgrade(outcome.after["values.yaml"], f"--force-conflicts={server_side}") == 4
        assert HandOverCaution.HELM_UPGRADES in outcome.cautions


def test_the_production_stack_keeps_its_replicas_and_its_other_extra_objects(bench):
    values = stack_values() | {"extraObjects": [{"kind": "ConfigMap"}]}
    outcome = bench(AUTOSCALE, "plain/app", release("vllm-stack", values), origin=IN_A_RELEASE)
    edited = objects_in(outcome, "release.yaml")[0]["spec"]["values"]
    assert edited["servingEngineSpec"] == values["servingEngineSpec"]
    assert [one["kind"] for one in edited["extraObjects"]] == ["ConfigMap", "ScaledObject"]
    assert AutoscalerCaution.IN_EXTRA_OBJECTS in outcome.cautions


def test_under_argo_cd_the_production_stack_gets_the_autoscaler_and_the_rule_together(bench):
    helm = {"valuesObject": stack_values()}
    files = {"argo.yaml": argo("app", "plain", repoURL="https://charts.example.com", chart="vllm-stack", helm=helm)}
    (application,) = objects_in(bench(AUTOSCALE, "plain/app", files, origin={"release": "app"}), "argo.yaml")
    assert application["spec"]["source"]["helm"]["valuesObject"]["extraObjects"][0]["kind"] == "ScaledObject"
    assert application["spec"]["ignoreDifferences"][0]["jsonPointers"] == ["/spec/replicas"]


def test_a_new_list_of_extra_objects_never_replaces_one_that_cannot_be_read(bench):
    helm_release = yaml.safe_load(release("vllm-stack", stack_values())["release.yaml"])
    helm_release["spec"]["valuesFrom"] = [{"kind": "Secret", "name": "more"}]
    outcome = bench(AUTOSCALE, "plain/app", {"release.yaml": dump(helm_release)}, origin=IN_A_RELEASE)
    assert outcome.proposal.paths == ["app-autoscaler.yaml"]


def test_an_autoscaler_among_the_extra_objects_is_tuned_and_never_doubled(bench):
    def with_extra(autoscaler):
        files = under_helmfile("vllm-stack", stack_values() | {"extraObjects": [autoscaler]})
        return bench(AUTOSCALE, "plain/app", files, origin=IN_A_RELEASE)

    tuned = with_extra(serving.scaled_object("plain", 4, serving.OWN_TRIGGER))
    (scaler,) = yaml.safe_load(tuned.after["values.yaml"])["extraObjects"]
    assert scaler["spec"]["minReplicaCount"] == 1
    assert with_extra(serving.autoscaler("plain", 4, serving.ON_CPU)).refusal.kind is AutoscalerDecline.KEY_UNKNOWN


def test_a_switch_that_is_on_already_is_tuned(bench):
    switch = {"enabled": True, "minReplicaCount": 4, "maxReplicaCount": 6}
    files = under_helmfile("vllm-stack", stack_values(1, keda=switch))
    values = yaml.safe_load(bench(AUTOSCALE, "plain/app", files, origin=IN_A_RELEASE).after["values.yaml"])
    (model,) = values.pop("servingEngineSpec")["modelSpec"]
    assert (model["keda"]["minReplicaCount"], model["replicaCount"], values) == (1, 4, {})


def test_a_chart_with_nothing_but_its_own_switch_gets_no_edit_and_a_manifest_to_apply(bench):
    bench.charts = {"server": ChartKeys(keda_minimum="keda.minReplicaCount")}
    outcome = bench(AUTOSCALE, "plain/app", under_helmfile("server", {"replicaCount": 4}), origin=IN_A_RELEASE)
    assert (outcome.refusal.kind, outcome.after) == (AutoscalerDecline.NO_PLACE, outcome.before)
    assert yaml.safe_load(outcome.proposal.snippet)["spec"]["scaleTargetRef"]["name"] == "app"


def test_a_count_that_an_old_minimum_made_up_for_is_raised_to_todays(bench):
    plain = with_its_autoscaler("hpa-on-load") | {"app.yaml": deployment("app", "hpa-on-load", replicas=1)}
    lowered = {"HorizontalPodAutoscaler spec.minReplicas": 1}
    assert bench(AUTOSCALE, "hpa-on-load/app", plain).changed() == lowered | {"Deployment spec.replicas": 4}

    files = under_helmfile("server", {"replicaCount": 1, "autoscaling": {"enabled": True, "minReplicas": 4}})
    files["helmfile.yaml"] = files["helmfile.yaml"].replace("plain", "hpa-on-load")
    outcome = bench(AUTOSCALE, "hpa-on-load/app", files, origin=IN_A_RELEASE)
    assert outcome.changed() == {"replicaCount": 4, "autoscaling.minReplicas": 1}


def test_a_count_that_is_null_stays_so_in_a_chart_that_is_known_to_have_no_default(bench):
    outcome = bench(AUTOSCALE, "plain/app", release("vllm-stack", stack_values(None)), origin=IN_A_RELEASE)
    (edited,) = objects_in(outcome, "release.yaml")
    assert edited["spec"]["values"]["servingEngineSpec"] == stack_values(None)["servingEngineSpec"]


def with_helmfile_fields(files, **fields):
    (its_release,) = yaml.safe_load(files["helmfile.yaml"])["releases"]
    return files | {"helmfile.yaml": dump({"releases": [its_release | fields]})}


STACK_FILES = under_helmfile("vllm-stack", stack_values())
ONE_REPLICA = [{"name": "servingEngineSpec.modelSpec[0].replicaCount", "value": 1}]


@pytest.mark.parametrize(
    "files",
    [
        release("server", {"resources": {"limits": {"nvidia.com/gpu": 1}}}),
        release("server", {"replicaCount": None}),
        release("server", {"replicaCount": "${REPLICAS}"}),
        with_helmfile_fields(STACK_FILES, setTemplate=ONE_REPLICA),
        with_helmfile_fields(STACK_FILES, jsonPatches=[{"patch": [{"path": "/spec/replicas", "value": 1}]}]),
        with_helmfile_fields(
            under_helmfile("vllm-stack", stack_values() | {"extraObjects": [{"kind": "ConfigMap"}]}),
            secrets=["secrets.yaml"],
        ),
    ],
    ids=["default", "null", "variable", "template", "patch", "secrets"],
)
def test_a_release_whose_count_cannot_be_told_gets_no_edit(bench, files):
    assert bench(AUTOSCALE, "plain/app", files, origin=IN_A_RELEASE).refusal.kind is HandOverDecline.COUNT_UNKNOWN


def test_a_charts_default_count_is_overruled_once_its_key_is_known(bench):
    bench.charts = {"server": ChartKeys(replicas="size")}
    outcome = bench(AUTOSCALE, "plain/app", release("server", {"model": "llama"}), origin=IN_A_RELEASE)
    assert objects_in(outcome, "release.yaml")[0]["spec"]["values"] == {"model": "llama", "size": 4}


@pytest.mark.parametrize("section", ["set", "setString"])
def test_a_low_count_in_a_parameter_is_raised_there(bench, section):
    files = with_helmfile_fields(STACK_FILES, **{section: ONE_REPLICA})
    (edited,) = yaml.safe_load(bench(AUTOSCALE, "plain/app", files, origin=IN_A_RELEASE).after["helmfile.yaml"])[
        "releases"
    ]
    assert edited[section] == [ONE_REPLICA[0] | {"value": 4}]


def test_a_release_needs_no_known_count_where_argo_cd_leaves_it_alone_already(bench):
    bench.charts = {"server": ChartKeys(extra_objects="more")}
    ignoring = {
        "ignoreDifferences": [{"kind": "Deployment", "jsonPointers": ["/spec/replicas"]}],
        "syncPolicy": {"syncOptions": ["RespectIgnoreDifferences=true"]},
    }
    source = {"repoURL": "https://charts.example.com", "chart": "server", "helm": {"valuesObject": {"model": "llama"}}}
    files = {"argo.yaml": argo("app", "plain", ignoring, **source)}
    (application,) = objects_in(bench(AUTOSCALE, "plain/app", files, origin={"release": "app"}), "argo.yaml")
    assert list(application["spec"]["source"]["helm"]["valuesObject"]) == ["model", "more"]


def over_a_shared_base(base):
    releases = [
        {"name": "app", "namespace": name, "chart": "charts/vllm-stack", "values": ["base.yaml", f"{name}.yaml"]}
        for name in ("plain", "staging")
    ]
    own = dump(stack_values())
    return {
        "helmfile.yaml": dump({"releases": releases}),
        "base.yaml": dump(base),
        "plain.yaml": own,
        "staging.yaml": own,
    }


@pytest.mark.parametrize(
    "files",
    [
        over_a_shared_base({"extraObjects": [{"kind": "ConfigMap"}]}),
        over_a_shared_base({"extraObjects": {"settings": {"kind": "ConfigMap"}}}),
        with_helmfile_fields(STACK_FILES, set=[{"name": "extraObjects[0].kind", "value": "ConfigMap"}]),
    ],
    ids=["list", "mapping", "parameter"],
)
def test_extra_objects_from_elsewhere_are_never_replaced(bench, files):
    outcome = bench(AUTOSCALE, "plain/app", files, origin=IN_A_RELEASE)
    assert outcome.refusal.kind is AutoscalerDecline.NOT_ITS_OWN_LIST
    assert yaml.safe_load(outcome.proposal.snippet)["kind"] == "ScaledObject"


def test_an_empty_list_in_a_shared_base_is_replaced_in_the_releases_own_file(bench):
    outcome = bench(AUTOSCALE, "plain/app", over_a_shared_base({"extraObjects": []}), origin=IN_A_RELEASE)
    assert outcome.proposal.paths == ["plain.yaml"]


def test_an_overlay_never_replaces_the_triggers_that_it_inherits(bench):
    scaler = serving.scaled_object("plain", 4, serving.OWN_TRIGGER) | {"metadata": {"name": "app"}}
    files = {
        "base/app.yaml": deployment("app", None, replicas=4),
        "base/scaler.yaml": dump(scaler),
        "base/kustomization.yaml": dump({"resources": ["app.yaml", "scaler.yaml"]}),
    }
    for name in ("plain", "staging"):
        overlay = {"namespace": name, "resources": ["../base"], "patches": [{"path": "patch.yaml"}]}
        files[f"{name}/kustomization.yaml"] = dump(overlay)
        files[f"{name}/patch.yaml"] = document("keda.sh/v1alpha1", "ScaledObject", "app", spec={"minReplicaCount": 4})
    assert bench(AUTOSCALE, "plain/app", files).refusal.kind is WriteDecline.INHERITED_LIST


def scaler_of(target):
    scaler = serving.scaled_object("plain", 4, serving.OWN_TRIGGER)
    return scaler | {"spec": scaler["spec"] | {"scaleTargetRef": {"name": target}}, "metadata": {"name": "scaler"}}


@pytest.mark.parametrize(
    "values",
    [
        {"extraObjects": [dump(scaler_of("app"))]},
        {"extraObjects": [dump(scaler_of("NAME")).replace("NAME", "{{ .Release.Name }}")]},
        {"extraObjects": [scaler_of("{{ .Release.Name }}")]},
        {"extraDeploy": [scaler_of("app")]},
    ],
    ids=["string", "template", "templated name", "another list"],
)
def test_an_autoscaler_in_the_values_that_cannot_be_tuned_is_not_doubled(bench, values):
    outcome = bench(AUTOSCALE, "plain/app", under_helmfile("vllm-stack", stack_values() | values), origin=IN_A_RELEASE)
    assert outcome.refusal.kind is AutoscalerDecline.MAY_GET_ONE


def test_another_workloads_autoscaler_in_a_string_is_no_obstacle(bench):
    router = dump(scaler_of("app-router"))
    files = under_helmfile("vllm-stack", stack_values() | {"extraObjects": [router]})
    outcome = bench(AUTOSCALE, "plain/app", files, origin=IN_A_RELEASE)
    theirs, ours = yaml.safe_load(outcome.after["values.yaml"])["extraObjects"]
    assert (theirs, ours["spec"]["scaleTargetRef"]["name"]) == (router, "app")


def test_a_low_count_that_its_deployer_ignores_stays(bench):
    ignoring = {"ignoreDifferences": [{"kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]}
    files = {
        "app/app.yaml": deployment("app", "plain", replicas=1),
        "argo.yaml": argo("app", "plain", ignoring, path="app"),
    }
    assert set(bench(AUTOSCALE, "plain/app", files).diff) == {"app/app-autoscaler.yaml", "argo.yaml"}


def test_any_other_chart_gets_a_scaled_object_beside_its_release(bench):
    files = release("server", {"replicaCount": 4})
    outcome = bench(AUTOSCALE, "plain/app", files, origin=IN_A_RELEASE)
    (scaler,) = objects_in(outcome, "app-autoscaler.yaml")
    assert scaler["spec"]["scaleTargetRef"] == {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"}
