"""A node's price for one whole card for an hour, from the most specific source that has one."""

from typing import Annotated

from pydantic import Field

from core.model.base import SettingsGroup
from core.model.cluster.inventory import Node
from core.model.waste.prices import Price
from core.model.words import by_model

Dollars = Annotated[float, Field(gt=0)]

# AWS us-east-1 on-demand, the instance's price over its cards.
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
OPENCOST_DEFAULT = "OpenCost's default, which ignores the GPU model"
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


def own_price(node: Node | None, settings: PricingSettings) -> Price | None:
    """What the cluster's owners say that they pay. `node` is None for work that waits for a pool with no nodes."""
    opencost = OPENCOST_DEFAULT if node and node.opencost_rate in OPENCOST_DEFAULTS else "OpenCost"
    rates = {
        "the pool_prices setting": node and settings.pool_prices.get(node.pool),
        "the model_prices setting": node and by_model(settings.model_prices, node.model),
        "the gpu_price setting": settings.gpu_price,
        opencost: node and node.opencost_rate,
    }
    return next((Price(usd_per_gpu_hour=rate, source=source) for source, rate in rates.items() if rate), None)


def price_of(node: Node | None, settings: PricingSettings) -> Price:
    if price := own_price(node, settings):
        return price
    if not (node and (rate := by_model(LIST_PRICES, node.model))):
        return UNKNOWN_MODEL
    source = f"the AWS on-demand list price, {LIST_DATE}"
    if node.spot:
        source = f"a spot estimate at {SPOT_SHARE:.0%} of {source}"
    return Price(usd_per_gpu_hour=round(rate * (SPOT_SHARE if node.spot else 1), 2), source=source)
