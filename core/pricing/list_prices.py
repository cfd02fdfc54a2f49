"""The built-in table of list prices, which is the file `list_prices.csv` beside this module.

A row's price is an instance's hourly price over its GPUs. Its source names that instance, and its date is the month in
which the row was written. A row is checked if someone else's quotation of that on-demand price agreed with it. A row
with no cloud is an estimate for a model that no cloud was found to rent, and its source says how it was worked out.
"""

import csv
from functools import cache
from importlib.resources import files

from core.model.base import Frozen
from core.model.cluster.gpu_models import model_words


class ListPrice(Frozen):
    """What one cloud asks for one GPU of a model."""

    cloud: str
    """Empty for an estimate."""
    model: str
    usd_per_gpu_hour: float
    source: str
    date: str
    checked: bool


def _read_table() -> list[ListPrice]:
    text = files("core.pricing").joinpath("list_prices.csv").read_text(encoding="utf-8")
    return [ListPrice.model_validate(row) for row in csv.DictReader(text.splitlines())]


LIST_PRICES = _read_table()


@cache
def list_price(model: str, cloud: str | None) -> ListPrice | None:
    """Returns a cloud's own row for a GPU model, or else that of the first cloud in the table that has the model.

    Of one cloud's rows that fit, the one with the most words wins, so that an A100 80GB is not priced as an A100.
    """
    fitting = [row for row in LIST_PRICES if model_words(row.model) <= model_words(model)]
    if not fitting:
        return None
    if all(row.cloud != cloud for row in fitting):
        cloud = fitting[0].cloud
    of_the_cloud = [row for row in fitting if row.cloud == cloud]
    return max(of_the_cloud, key=lambda row: len(model_words(row.model)))
