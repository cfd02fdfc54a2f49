"""Prices one whole GPU for an hour, from the most specific source that has a price."""

from typing import Annotated

from pydantic import Field

from core.model.base import SettingsGroup
from core.model.cluster.gpu_models import by_model
from core.model.cluster.inventory import Node
from core.model.waste.prices import Price

Dollars = Annotated[float, Field(gt=0)]

# AWS us-east-1 on-demand, the instance's price over its GPUs.
LIST_DATE = "2026-10"
LIST_PRICES = {
    "H200": 7.91,  # p5en.48xlarge
    "H100": 6.88,  # p5.48xlarge
    "A100 80GB": 3.43,  # p4de.24xlarge
    "A100": 2.74,  # p4d.24xlarge
    "V100": 3.06,  # p3.2xlarge
    "L40S": 1.86,  # g6e.xlarge
    "A10G": 1.01,  # g5.xlarge
    "L4": 0.80,  # g6.xlarge
    "T4": 0.53,  # g4dn.xlarge
}
# Spot prices move by the hour, so this is an assumption, and the source says that it is.
SPOT_SHARE = 0.4
# What OpenCost charges for any GPU that it cannot price; the second is on Azure.
OPENCOST_DEFAULTS = (0.95, 0.0429)
UNKNOWN_MODEL = Price(usd_per_gpu_hour=0.95, source="a placeholder for an unknown GPU model; set gpu_price")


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
    return bool(node.opencost_rate) and node.opencost_rate not in OPENCOST_DEFAULTS


def price_of(node: Node | None, settings: PricingSettings) -> Price:
    """Returns the price of one of a node's GPUs. `node` is None for work that waits for a pool with no nodes."""
    if price := _price_from_settings(node, settings):
        return price
    if node is None:
        return UNKNOWN_MODEL
    if node.opencost_rate:
        is_default = node.opencost_rate in OPENCOST_DEFAULTS
        source = "OpenCost's default, which ignores the GPU model" if is_default else "OpenCost"
        return Price(usd_per_gpu_hour=node.opencost_rate, source=source)
    return _list_price(node)


def _list_price(node: Node) -> Price:
    rate = by_model(LIST_PRICES, node.model)
    if not rate:
        return UNKNOWN_MODEL
    source = f"the AWS on-demand list price, {LIST_DATE}"
    if node.spot:
        rate *= SPOT_SHARE
        source = f"a spot estimate at {SPOT_SHARE:.0%} of {source}"
    return Price(usd_per_gpu_hour=round(rate, 2), source=source)
