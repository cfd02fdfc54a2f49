"""A price, and the two sentences that go with every sum of dollars: whose price, and whether it is cash."""

from collections.abc import Sequence

from core.model.base import Frozen
from core.model.words import dollars


class Price(Frozen):
    usd_per_gpu_hour: float
    source: str


def priced_at(prices: Sequence[Price]) -> str:
    low, high = (f"${pick(price.usd_per_gpu_hour for price in prices):.2f}" for pick in (min, max))
    sources = " and ".join(sorted({price.source for price in prices}))
    return f"Priced at {low if low == high else f'{low} to {high}'} a GPU-hour, from {sources}."


def cash_or_capacity(weekly_rate: float, weekly_cash: float) -> str:
    if weekly_cash < 0.5:
        return "Acting on it frees capacity, but saves no cash while the nodes stay."
    if weekly_rate - weekly_cash < 0.5:
        return "Acting on it saves cash once the emptied nodes go."
    return (
        f"Of the {dollars(weekly_rate)} a week, {dollars(weekly_cash)} is cash saved once the emptied nodes go; "
        "the rest is capacity freed."
    )
