"""The plain files for Prometheus, Grafana and the exporters agree with the chart, the code and one another."""

import csv
import json
import re
from itertools import product

import yaml

from core.sources.exporters import dcgm
from sandbox import rules
from tests.support import shared_data
from tests.support.chart import CHART, NAMESPACE, only, render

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


def test_both_exporters_values_turn_on_every_signal_that_is_read():
    counters = values_for("dcgm-exporter")["customMetrics"]
    assert counters == values_for("gpu-operator")["dcgmExporter"]["config"]["data"]
    fields = {field: kind.strip() for field, kind, _ in csv.reader(counters.splitlines())}
    assert set(fields.values()) == {"gauge"}
    of_the_rules = set(re.findall(r"\((DCGM_FI_\w+)", rules.FILE.read_text()))
    usual_names = {name for name in of_the_rules if not name.endswith(("_RATIO", "_BYTES"))}
    assert usual_names | {metrics[0].name for metrics in dcgm.GPU_EXPORTER.metrics.values()} == set(fields)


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
