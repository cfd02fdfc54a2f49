"""The plain files for Prometheus, Grafana and the exporters agree with the chart, the code and one another."""

import csv
import json
import re
from itertools import product

import pytest
import yaml

from core.pricing.list_prices import LIST_PRICES, list_price
from core.pricing.rates import UNKNOWN_MODEL
from core.sources.exporters import dcgm
from sandbox import rules
from sandbox.cluster import Cluster
from tests.support import loaded, shared_data
from tests.support.chart import CHART, NAMESPACE, only, render
from tests.support.hosted import names_each_metric

FILES = CHART / "files"


def values_for(chart):
    return yaml.safe_load((FILES / f"{chart}-values.yaml").read_text())


def added_by(option):
    usual = render({})
    (added,) = (one for one in render({option: {"enabled": True}}) if one not in usual)
    return added


def test_each_option_adds_its_plain_file_as_it_is():
    assert only([added_by("prometheusRule")], "PrometheusRule")["spec"] == {"groups": rules.shipped()}
    dashboard = added_by("dashboard")
    assert json.loads(dashboard["data"]["gpuwaste.json"]) == json.loads((FILES / "dashboard.json").read_text())
    assert (dashboard["metadata"]["namespace"], dashboard["metadata"]["labels"]["grafana_dashboard"]) == (
        NAMESPACE,
        "1",
    )
    counters, config = added_by("dcgmCounters"), values_for("gpu-operator")["dcgmExporter"]["config"]
    assert (counters["metadata"]["name"], counters["data"]) == (config["name"], {"dcgm-metrics.csv": config["data"]})


def fields_in(version=""):
    counters = values_for(f"dcgm-exporter{version}")["customMetrics"]
    assert counters == values_for(f"gpu-operator{version}")["dcgmExporter"]["config"]["data"]
    rows = list(csv.reader(counters.splitlines()))
    assert {kind.strip() for _, kind, _ in rows} <= {"gauge", "counter", "label"}
    return {field for field, _, _ in rows}


def test_both_exporters_values_turn_on_every_signal_that_is_read():
    old, new = fields_in(), fields_in("-4.9")
    assert old.isdisjoint(new)
    assert set(re.findall(r"DCGM_FI_\w+", rules.FILE.read_text())) <= old | new
    assert {metrics[0].name for metrics in dcgm.GPU_EXPORTER.metrics.values()} <= old


def test_the_counters_can_have_the_new_names():
    objects = render({"dcgmCounters": {"enabled": True, "newNames": True}})
    (counters,) = (one for one in objects if one["metadata"]["name"] == "gpuwaste-dcgm-counters")
    assert counters["data"]["dcgm-metrics.csv"] == values_for("dcgm-exporter-4.9")["customMetrics"]


def test_every_selector_names_one_metric_as_hosted_stores_demand():
    queries = [rule["expr"] for group in rules.shipped() for rule in group["rules"]]
    panels = json.loads((FILES / "dashboard.json").read_text())["panels"]
    queries += [target["expr"] for panel in panels for target in panel.get("targets", ())]
    assert [query for query in queries if not names_each_metric(query)] == []
    assert not names_each_metric('max({__name__=~"a|b"})')


def expression(record):
    (expr,) = (rule["expr"] for group in rules.shipped() for rule in group["rules"] if rule.get("record") == record)
    return expr


@pytest.fixture(scope="module")
def store():
    with loaded(Cluster([], hours=1), with_api=False) as store:
        yield store


def test_the_rules_prices_are_the_tables_for_a_node_of_no_known_cloud(store):
    prices = store.query(expression("model:gpuwaste_price:usd_per_hour"))
    recorded = {one["metric"].get("model"): float(one["value"][1]) for one in prices}
    listed = {row.model: row.usd_per_gpu_hour for row in LIST_PRICES if list_price(row.model, None) is row}
    assert recorded == listed | {None: UNKNOWN_MODEL.usd_per_gpu_hour}


def test_the_rules_know_each_priced_model_that_dcgm_reports(store):
    models = {list_price(row.model, None).model for row in LIST_PRICES if not row.model.startswith(("MI", "V520"))}
    for model in models:
        store.add_series("DCGM_FI_DEV_GPU_TEMP", {"node": model, "modelName": f"NVIDIA {model} PCIe"}, 40, hours=1)
    readings = [one["metric"] for one in store.query(expression("gpu_pod:gpuwaste_reading:max"))]
    assert {one["node"]: one["model"] for one in readings if "model" in one} == {model: model for model in models}


@pytest.mark.parametrize(
    ("fields", "signal", "reading"),
    [
        ({"PROF_GR_ENGINE_ACTIVE": 0, "PROF_SM_ACTIVE": 0.4}, "profiling", 0.4),
        ({"PROF_GR_ENGINE_UTIL_RATIO": 0.5, "PROF_SM_UTIL_RATIO": 0.4}, "profiling", 0.5),
        ({"DEV_ENC_UTIL": 10, "DEV_DEC_UTIL": 60}, "video", 0.6),
        ({"DEV_ENC_UTIL_RATIO": 0.6, "DEV_DEC_UTIL_RATIO": 0.1}, "video", 0.6),
        ({"DEV_ENC_UTIL_RATIO": 0, "DEV_DEC_UTIL_RATIO": 0.3}, "video", 0.3),
        ({"DEV_GPU_UTIL_RATIO": 1.02}, "util", 1.02),
        ({"DEV_GPU_UTIL_RATIO": 70}, "util", 0.7),
    ],
)
def test_the_rules_take_the_busier_field_under_old_and_new_names(store, fields, signal, reading):
    node = str(fields)
    for field, value in fields.items():
        store.add_series(f"DCGM_FI_{field}", {"node": node, "gpu": "0"}, value, hours=1)
    (one,) = (one for one in store.query(expression("gpu_pod:gpuwaste_reading:max")) if one["metric"]["node"] == node)
    assert (one["metric"]["signal"], float(one["value"][1])) == (signal, pytest.approx(reading))


def test_the_operators_values_are_fields_of_its_cluster_policy():
    path = shared_data("crds/gpu-operator/nvidia.com_clusterpolicies.yaml")
    schema = yaml.load(path.read_bytes(), yaml.CSafeLoader)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    known = schema["properties"]["spec"]["properties"]["dcgmExporter"]["properties"]
    ours = values_for("gpu-operator")["dcgmExporter"]
    unknown = {key for group in ours for key in ours[group] if key not in known[group]["properties"]}
    assert unknown == {"create", "data"}  # the operator's chart makes the ConfigMap of these


def test_the_allow_list_has_the_pod_labels_that_the_rules_read():
    (listed,) = re.findall(r"pods=\[(.*?)\]", str(values_for("kube-state-metrics")["metricLabelsAllowlist"]))
    read = set(re.findall(r"kube_pod_labels\{label_(\w+)", rules.FILE.read_text()))
    assert {re.sub(r"\W", "_", key) for key in listed.split(",")} == read


def test_the_dashboards_panels_have_their_own_ids_and_places_on_the_grid():
    panels = json.loads((FILES / "dashboard.json").read_text())["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    places = [panel["gridPos"] for panel in panels]
    cells = [c for p in places for c in product(range(p["x"], p["x"] + p["w"]), range(p["y"], p["y"] + p["h"]))]
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) < 24
