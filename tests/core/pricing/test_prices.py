"""Which price wins, and when freeing a GPU saves cash."""

import re
from typing import get_args

import pytest

from core.model.checks import Status
from core.model.cluster.inventory import Cloud, Node
from core.pricing.checks import check_prices
from core.pricing.list_prices import LIST_PRICES, list_price
from core.pricing.rates import PriceNote, PricingSettings, doubted_price_notes, price_of
from sandbox import cluster as simulated
from tests.support import by_label, loaded, one_idle_one_busy, replica

LIST = "the AWS on-demand list price, 2026-10"


def node(model="A100 80GB", **more):
    return Node(name="n", pool="p", model=model, gpus=1, free_gpus=0, empty=False, **more)


def priced(node, **settings):
    price = price_of(node, PricingSettings(**settings))
    return price.usd_per_gpu_hour, price.source


def test_the_most_specific_source_wins_and_is_named():
    settings, known = {"pool_prices": {"p": 1}, "model_prices": {"a100": 2}, "gpu_price": 3}, node(opencost_rate=4)
    for rate, name in enumerate(list(settings), 1):
        assert priced(known, **settings) == (rate, f"the {name} setting")
        del settings[name]
    assert priced(known) == (4, "OpenCost")
    assert priced(node()) == (3.43, LIST)


@pytest.mark.parametrize(("model", "rate"), [("A100 40GB", 2.74), ("L4", 0.80), ("L40S", 1.86), ("H100 80GB", 6.88)])
def test_a_model_is_matched_by_whole_words(model, rate):
    assert priced(node(model)) == (rate, LIST)


def test_an_estimate_and_a_placeholder_say_what_they_are():
    assert priced(node(spot=True)) == (1.37, f"a spot estimate at 40% of {LIST}")
    assert priced(node("MI300A")) == (4.5, "an unchecked estimate at three quarters of the price of an MI300X, 2026-12")
    assert [priced(node(model))[0] for model in ("MI210", "MI250X", "MI250X/MI250")] == [0.8] * 3
    assert "ignores the GPU model" in priced(node(opencost_rate=0.95))[1]
    assert "placeholder" in priced(node("RTX 3090"))[1]


@pytest.mark.parametrize(
    ("model", "cloud", "row"),
    [
        ("H100 80GB", "Google Cloud", ("Google Cloud", "H100")),
        ("H100 NVL", "Azure", ("Azure", "H100 NVL")),
        ("H100 NVL", None, ("AWS", "H100")),
        ("L40S", "Azure", ("AWS", "L40S")),
        ("A10 4Q", "Azure", ("Azure", "A10 4Q")),
        ("A10", None, ("Oracle Cloud", "A10")),
        ("B200", None, ("AWS", "B200")),
        ("B300 AC", "AWS", ("AWS", "B300")),
        ("GB200", "AWS", ("Oracle Cloud", "GB200")),
        ("GH200 480GB", None, ("CoreWeave", "GH200")),
        ("RTX PRO 6000 BLACKWELL SERVER EDITION", None, ("AWS", "RTX PRO 6000")),
        ("AMD INSTINCT MI300X OAM", "Azure", ("Azure", "MI300X")),
        ("MI300X", None, ("Oracle Cloud", "MI300X")),
    ],
)
def test_a_node_gets_its_own_clouds_row_or_else_the_first(model, cloud, row):
    (expected,) = (one for one in LIST_PRICES if (one.cloud, one.model) == row)
    rate, source = priced(node(model, cloud=cloud))
    assert rate == expected.usd_per_gpu_hour
    assert f"{expected.cloud} " in source


def test_every_row_can_be_reached_and_says_where_it_is_from():
    assert set(get_args(Cloud)) <= {row.cloud for row in LIST_PRICES}
    for row in LIST_PRICES:
        cloud = row.cloud if row.cloud in get_args(Cloud) else None
        assert list_price(row.model, cloud) is row
        assert row.source
        assert re.fullmatch(r"20\d\d-\d\d", row.date)
        assert ("unchecked" in priced(node(row.model, cloud=cloud))[1]) != row.checked


@pytest.mark.parametrize(
    ("described", "used"),
    [
        ({"opencost_rate": 0.000828}, 3.43),
        ({"opencost_rate": 2500}, 3.43),
        ({"opencost_rate": 0.2}, 3.43),
        ({"opencost_rate": 0.95, "model": "B200"}, 14.24),
        ({"opencost_rate": 0.000828, "model": "RTX 3090"}, 0.95),
    ],
)
def test_an_opencost_price_far_from_the_table_is_set_aside_with_one_note(described, used):
    doubted = node(**described)
    assert priced(doubted)[0] == used
    (note,) = doubted_price_notes([doubted, doubted], PricingSettings())
    assert note.kind is PriceNote.OPENCOST_DOUBTED
    assert note.facts == {"model": doubted.model, "rate": doubted.opencost_rate, "used": used}
    assert check_prices([doubted], PricingSettings()).status is Status.GAP
    assert doubted_price_notes([doubted], PricingSettings(gpu_price=2)) == []


@pytest.mark.parametrize(
    "described", [{"opencost_rate": 0.5}, {"opencost_rate": 0.2, "spot": True}, {"opencost_rate": 0.05, "model": "X"}]
)
def test_a_deep_discount_is_believed(described):
    assert priced(node(**described)) == (described["opencost_rate"], "OpenCost")
    assert doubted_price_notes([node(**described)], PricingSettings()) == []


@pytest.fixture(scope="module")
def store():
    cluster = one_idle_one_busy(state=simulated.StateMetrics(allowlist=True))
    cluster.nodes += [
        simulated.Node("alone", "own"),
        simulated.Node("reserved", "own", labels={"karpenter.sh/capacity-type": "reserved"}),
        simulated.Node("sliced", "mig", mig="single"),
    ]
    cluster.pods += [replica("ml", name, [simulated.quiet()], name) for name in ("alone", "reserved")]
    with loaded(cluster, with_api=False) as store:
        yield store


def test_only_a_node_that_can_go_saves_cash(store):
    totals = store.scan().totals
    assert (totals.weekly_rate_usd, totals.weekly_cash_usd) == (4 * 672, 2 * 672)
    assert store.scan(committed_pools=["own"]).totals.weekly_cash_usd == 672


def test_opencosts_rate_is_turned_into_one_for_a_whole_card(store):
    for name, rate, count in (("gpu-1", 2.5, 2), ("sliced", 0.3, 7), ("reserved", 0.0008, 1)):
        store.add_series("node_gpu_hourly_cost", {"node": name}, rate)
        store.add_series("node_gpu_count", {"node": name}, count)
    report = store.scan(gpu_price=None)
    findings = by_label(report.findings)
    prices = {name: (f.price.usd_per_gpu_hour, f.price.source) for name, f in findings.items()}
    assert (prices["ml/idle"], prices["sliced"], prices["ml/alone"]) == (
        (2.5, "OpenCost"),
        (2.1, "OpenCost"),
        (3.43, LIST),
    )
    assert prices["ml/reserved"] == (3.43, LIST)
    assert [note.facts["rate"] for note in report.notes if note.kind is PriceNote.OPENCOST_DOUBTED] == [0.0008]
