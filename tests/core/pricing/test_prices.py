"""Which price wins, and when freeing a GPU saves cash."""

import pytest

from core.model.cluster.inventory import Node
from core.pricing.rates import PricingSettings, price_of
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
    assert "ignores the GPU model" in priced(node(opencost_rate=0.95))[1]
    assert "placeholder" in priced(node("RTX 3090"))[1]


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
    for name, rate, count in (("gpu-1", 2.5, 2), ("sliced", 0.3, 7)):
        store.add_series("node_gpu_hourly_cost", {"node": name}, rate)
        store.add_series("node_gpu_count", {"node": name}, count)
    findings = by_label(store.scan(gpu_price=None).findings)
    prices = {name: (f.price.usd_per_gpu_hour, f.price.source) for name, f in findings.items()}
    assert (prices["ml/idle"], prices["sliced"], prices["ml/alone"]) == (
        (2.5, "OpenCost"),
        (2.1, "OpenCost"),
        (3.43, LIST),
    )
