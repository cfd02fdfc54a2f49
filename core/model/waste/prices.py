"""A price, and the two sentences that go with every sum of dollars: whose price, and whether it is cash."""

from collections.abc import Iterable, Sequence

from core.model.base import Frozen
from core.model.words import dollars


class Price(Frozen):
    """What one GPU costs for an hour, and who says so."""

    usd_per_gpu_hour: float
    source: str


def priced_at(prices: Sequence[Price]) -> str:
    """Returns the sentence that names the range of some prices, and their sources."""
    rates = [price.usd_per_gpu_hour for price in prices]
    lowest = f"${min(rates):.2f}"
    highest = f"${max(rates):.2f}"
    span = lowest if lowest == highest else f"{lowest} to {highest}"
    return f"Priced at {span} a GPU-hour, from {sources_of_prices(prices)}."


def sources_of_prices(prices: Iterable[Price]) -> str:
    return " and ".join(sorted({price.source for price in prices}))


def cash_or_capacity(weekly_rate: float, weekly_cash: float) -> str:
    """Returns the sentence that says how much of a saving leaves the bill, and how much only frees GPUs."""
    if weekly_cash < 0.5:
        return "Acting on it frees capacity, but saves no cash while the nodes stay."
    if weekly_rate - weekly_cash < 0.5:
        return "Acting on it saves cash once the emptied nodes go."
    return (
        f"Of the {dollars(weekly_rate)} a week, {dollars(weekly_cash)} is cash saved once the emptied nodes go; "
        "the rest is capacity freed."
    )
