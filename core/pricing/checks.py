"""Checks for `doctor` whether the dollars are at the cluster's own prices."""

import json
from collections.abc import Collection

from core.model.checks import Check, gap, ok
from core.model.cluster.inventory import Node
from core.model.waste.prices import Price, priced_at
from core.model.words import listing
from core.pricing.rates import PricingSettings, doubted_price_notes, has_a_true_price, price_of


def check_prices(nodes: Collection[Node], settings: PricingSettings) -> Check:
    guessed: dict[str, Price] = {}
    for node in nodes:
        if not has_a_true_price(node, settings):
            guessed[node.model] = price_of(node, settings)
    if not guessed:
        return ok(priced_at([price_of(node, settings) for node in nodes]).removesuffix("."))

    lines = ["model_prices:"]
    for model, price in sorted(guessed.items()):
        lines.append(f"  {json.dumps(model)}: {price.usd_per_gpu_hour:.2f}")
    doubts = doubted_price_notes(nodes, settings)
    lost = "Dollars are at list prices, or at a default that ignores the model, and not what you pay."
    return gap(
        f"Neither a setting nor OpenCost {'believably ' if doubts else ''}prices {listing(sorted(guessed))}",
        " ".join([lost, *map(str, doubts)]),
        "In gpuwaste's settings, with your own rates per GPU-hour",
        "\n".join(lines),
    )
