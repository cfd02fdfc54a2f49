"""showback, fit and alerts as installed commands, with the worked examples."""

import csv
import json

import pytest
import yaml

from sandbox.cluster import Cluster, Exporter, Namespace, Node, Pod, busy, faulty, quiet
from tests.support import gpuwaste, loaded, one_line_error
from tests.support.values import HOSTILE

pytestmark = pytest.mark.slow


def run(store, *arguments):
    done = gpuwaste(*arguments, *store.flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_json(store, *arguments):
    return json.loads(run(store, *arguments, "--format=json"))


@pytest.fixture(scope="module")
def ten_gpus():
    pods = [
        Pod("ml", "works", [busy(1)] * 3, "a", image=HOSTILE.strip()),
        Pod("ml", "rests", [faulty(quiet(), "temp", 90), *[quiet()] * 4], "a"),
        Pod("lab", "rests", [quiet()], "b"),
    ]
    nodes, exporter = [Node("a", "big", 8), Node("b", "small", 2, "L4")], Exporter((*Exporter.signals, "temp"))
    with loaded(Cluster(nodes, pods, [Namespace("ml", "vision", gpu_quota=8)], exporter, hours=100)) as store:
        yield store


@pytest.fixture(scope="module")
def forty_free():
    free = [1] * 14 + [2] * 9 + [4] * 2
    nodes = [Node(f"n{n}", "main", 8, "H100" if gpus == 4 else "A100") for n, gpus in enumerate(free)]
    pods = [
        Pod("ml", f"p{n}", [busy(0.8)] * (8 - gpus), f"n{n}", cpu=60 if n == 24 else 2) for n, gpus in enumerate(free)
    ]
    with loaded(Cluster(nodes, pods, hours=1, interval=120)) as store:
        yield store


def test_ten_gpus_over_100_hours_with_900_allocated_and_300_active(ten_gpus):
    bill = as_json(ten_gpus, "showback", "--window=100h", "--gpu-price=2")
    assert [bill[f"{what}_gpu_hours"] for what in ("available", "allocated", "active")] == [1000, 900, 300]
    assert [bill[share] for share in ("allocated_of_available", "active_of_available", "active_of_allocated")] == [
        0.9,
        0.3,
        0.3333,
    ]
    assert {row["name"]: row["cost_usd"] for row in bill["rows"]} == {"vision": 1600, "lab": 200, "(unallocated)": 200}
    assert bill["inactive_gpu_hours"]["abandoned"] == 600


@pytest.mark.parametrize("format_", ["table", "markdown"])
def test_the_bill_names_each_denominator_and_has_a_chart(ten_gpus, format_):
    text = " ".join(run(ten_gpus, "showback", "--window=100h", f"--format={format_}").split())
    assert "90% of the available GPU-hours were allocated" in text
    assert "30% of the available, which is 33.3% of the allocated" in text
    assert "█████████▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒···" in text


def test_the_bill_as_csv_has_a_row_for_each_model(ten_gpus):
    rows = csv.DictReader(run(ten_gpus, "showback", "--window=100h", "--by=Model", "--format=csv").splitlines())
    figures = {row["model"]: (row["available_gpu_hours"], row["abandoned_gpu_hours"]) for row in rows}
    assert figures == {"A100 80GB": ("800.0", "500.0"), "L4": ("200.0", "100.0")}


def test_the_suggested_quota_is_one_that_the_api_server_takes(ten_gpus):
    text = run(ten_gpus, "showback")
    (quota,) = yaml.safe_load_all(text[text.index("---") :].partition("\n\n")[0])
    assert (quota["metadata"]["namespace"], quota["spec"]["hard"]) == ("lab", {"requests.nvidia.com/gpu": "1"})
    ten_gpus.api.dry_run(quota)


@pytest.mark.parametrize(("gpus", "eligible_nodes", "slots"), [(2, 11, 13), (3, 2, 2), (8, 0, 0)])
def test_forty_free_gpus(forty_free, gpus, eligible_nodes, slots):
    answer = as_json(forty_free, "fit", f"--gpus={gpus}")
    assert (answer["free_gpus"], answer["eligible_nodes"], answer["slots"]) == (40, eligible_nodes, slots)
    assert "NVLink" in answer["not_modelled"][0]


@pytest.mark.parametrize("source", ["both", "the API", "kube-state-metrics"])
def test_without_a_size_it_gives_the_table_from_either_source(forty_free, source):
    flags = {"the API": forty_free.flags[1:], "kube-state-metrics": [*forty_free.flags, "--kubeconfig=none"]}
    done = gpuwaste("fit", "--format=csv", "--cpu=3", *flags.get(source, forty_free.flags))
    slots = {row["gpus"]: row["slots"] for row in csv.DictReader(done.stdout.splitlines())}
    assert slots == {"1": "37", "2": "12", "4": "2", "8": "0"}


def test_a_gang_and_a_model(forty_free):
    assert run(forty_free, "fit", "--gpus=2", "--pods=13").startswith(
        "40 GPUs free: 13 slots for 2 GPUs on 11 nodes, so 13 pods fit"
    )
    assert not as_json(forty_free, "fit", "--gpus=2", "--pods=14")["fits"]
    assert as_json(forty_free, "fit", "--gpus=2", "--model=h100", "--memory=300Gi")["slots"] == 2
    assert "The cluster has A100 80GB and H100 80GB" in run(forty_free, "fit", "--model=a10")


def test_alerts_come_in_every_format_and_an_image_stays_text(ten_gpus):
    found = as_json(ten_gpus, "alerts")["alerts"]
    assert [(one["kind"], one["audience"], one["pod"]) for one in found] == [
        ("unexplained_load", "security", "works"),
        ("temperature", "platform", "rests"),
    ]
    assert next(csv.DictReader(run(ten_gpus, "alerts", "--format=csv").splitlines()))["image"].startswith("'=1+1")
    table = run(ten_gpus, "alerts")
    assert "[red]e[/red]" in table
    assert "\x1b" not in table
    assert "Not checked, for lack of readings: power." in table


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["fit", "--gpus=0"], "--gpus is not valid"),
        (["fit", "--gpus=1.5"], "--gpus is not valid"),
        (["fit", "--memory=64"], "with its unit"),
        (["fit", "--cpu=-1"], "give cores"),
        (["fit", "--node-selector=zone"], "KEY=VALUE"),
        (["fit", "--resource=example.com/tpu"], "such as nvidia.com/gpu"),
        (["showback", "--by=user"], "--by is not valid"),
        (["showback", "--month=January"], "YEAR-MONTH"),
        (["showback", "--month=2099-01"], "has not begun"),
    ],
)
def test_bad_input_is_one_line(arguments, says):
    assert says in one_line_error(gpuwaste(*arguments))
