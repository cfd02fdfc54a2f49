"""Pricing's part of `doctor`: whether the dollars are the cluster's own."""

import json
from collections.abc import Iterable

from core.model.checks import Check, gap, ok
from core.model.cluster.inventory import Node
from core.model.waste.prices import Price, priced_at
from core.model.words import listing
from core.pricing.rates import OPENCOST_DEFAULT, PricingSettings, own_price, price_of


def check_prices(nodes: Iterable[Node], settings: PricingSettings) -> Check:
    nodes = list(nodes)
    guessed = {node.model: price_of(node, settings) for node in nodes if _is_a_guess(own_price(node, settings))}
    if not guessed:
        return ok(priced_at([price_of(node, settings) for node in nodes]).removesuffix("."))
    rates = (f"\n  {json.dumps(model)}: {price.usd_per_gpu_hour:.2f}" for model, price in sorted(guessed.items()))
    return gap(
        f"Neither a setting nor OpenCost prices {listing(sorted(guessed))}",
        "Dollars are at list prices, or at a default that ignores the model, and not what you pay.",
        "In gpuwaste's settings, with your own rates per GPU-hour",
        f"model_prices:{''.join(rates)}",
    )


def _is_a_guess(own: Price | None) -> bool:
    return own is None or own.source == OPENCOST_DEFAULT
