"""Prices one whole GPU for an hour, from the most specific source that has a price."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from core.model.base import SettingsGroup
from core.model.cluster.gpu_models import by_model
from core.model.cluster.inventory import Node
from core.model.reasons import Reason, Wording
from core.model.waste.prices import Price
from core.pricing.list_prices import list_price

Dollars = Annotated[float, Field(gt=0)]

# Spot prices move by the hour, so this is an assumption, and the source says that it is.
SPOT_SHARE = 0.4
# What OpenCost charges for any GPU that it cannot price; the second is on Azure.
OPENCOST_DEFAULTS = (0.95, 0.0429)
UNKNOWN_MODEL = Price(usd_per_gpu_hour=0.95, source="a placeholder for an unknown GPU model; set gpu_price")
# Discounts and owned hardware explain a price several times under the list's. A tenfold gap is a mistake in its unit.
BELIEVABLE_FACTOR = 10
# No GPU costs less than this an hour, whether or not the table has its model.
LOWEST_BELIEVABLE_RATE = 0.01


class PriceNote(Wording):
    OPENCOST_DOUBTED = (
        "OpenCost prices {model} at ${rate:g} a GPU-hour, which is too far from list prices to be believed, so "
        "${used:.2f} is used instead. Correct OpenCost, or set model_prices if it is right."
    )


class PricingSettings(SettingsGroup):
    gpu_price: Dollars | None = None
    """Dollars per GPU-hour, as one flat rate."""
    pool_prices: dict[str, Dollars] = {}
    """Dollars per GPU-hour by node pool. Wins over every other price."""
    model_prices: dict[str, Dollars] = {}
    """Dollars per GPU-hour by GPU model, such as `A100 80GB` or `L4`. Wins over `gpu_price`."""
    committed_pools: list[str] = []
    """Pools that are owned, reserved or under a commitment: emptying a node there saves no cash."""


def _price_from_settings(node: Node | None, settings: PricingSettings) -> Price | None:
    if node and (rate := settings.pool_prices.get(node.pool)):
        return Price(usd_per_gpu_hour=rate, source="the pool_prices setting")
    if node and (rate := by_model(settings.model_prices, node.model)):
        return Price(usd_per_gpu_hour=rate, source="the model_prices setting")
    if settings.gpu_price:
        return Price(usd_per_gpu_hour=settings.gpu_price, source="the gpu_price setting")
    return None


def has_a_true_price(node: Node, settings: PricingSettings) -> bool:
    """Whether a node's price is what its owners say that they pay, and no list price or default."""
    if _price_from_settings(node, settings):
        return True
    return _is_opencost_believable(node) and node.opencost_rate not in OPENCOST_DEFAULTS


def price_of(node: Node | None, settings: PricingSettings) -> Price:
    """Returns the price of one of a node's GPUs. `node` is None for work that waits for a pool with no nodes."""
    if price := _price_from_settings(node, settings):
        return price
    if node is None:
        return UNKNOWN_MODEL
    if node.opencost_rate and _is_opencost_believable(node):
        is_default = node.opencost_rate in OPENCOST_DEFAULTS
        source = "OpenCost's default, which ignores the GPU model" if is_default else "OpenCost"
        return Price(usd_per_gpu_hour=node.opencost_rate, source=source)
    return _list_price(node)


def doubted_price_notes(nodes: Iterable[Node], settings: PricingSettings) -> list[Reason]:
    """Returns a note for each GPU model whose price from OpenCost was set aside for the table's."""
    notes: dict[str, Reason] = {}
    for node in sorted(nodes, key=lambda node: (node.model, node.name)):
        if not node.opencost_rate or _is_opencost_believable(node) or _price_from_settings(node, settings):
            continue
        used = _list_price(node).usd_per_gpu_hour
        note = Reason(PriceNote.OPENCOST_DOUBTED, model=node.model, rate=node.opencost_rate, used=used)
        notes.setdefault(node.model, note)
    return list(notes.values())


def _is_opencost_believable(node: Node) -> bool:
    """Whether OpenCost has a price for a node that is near enough to the table's. A tiny one would hide all waste."""
    if not node.opencost_rate:
        return False
    row = list_price(node.model, node.cloud)
    if row is None:
        return node.opencost_rate >= LOWEST_BELIEVABLE_RATE
    lowest = _list_price(node).usd_per_gpu_hour / BELIEVABLE_FACTOR
    highest = row.usd_per_gpu_hour * BELIEVABLE_FACTOR
    return lowest <= node.opencost_rate <= highest


def _list_price(node: Node) -> Price:
    row = list_price(node.model, node.cloud)
    if row is None:
        return UNKNOWN_MODEL
    rate = row.usd_per_gpu_hour
    if row.checked:
        source = f"the {row.cloud} on-demand list price, {row.date}"
    elif row.cloud:
        source = f"an unchecked {row.cloud} list price, {row.date}"
    else:
        source = f"an unchecked estimate at {row.source}, {row.date}"
    if node.spot:
        rate *= SPOT_SHARE
        source = f"a spot estimate at {SPOT_SHARE:.0%} of {source}"
    return Price(usd_per_gpu_hour=round(rate, 2), source=source)
