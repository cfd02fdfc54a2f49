"""Matches the names of GPU models, which every source spells in its own way."""

import re
from collections.abc import Mapping

BRANDS = {"nvidia", "tesla"}


def model_words(name: str) -> set[str]:
    """Returns the words that identify a GPU model. Models match by whole words, so that L4 never means an L40S."""
    return set(re.findall(r"[a-z0-9]+", name.lower())) - BRANDS


def by_model(table: Mapping[str, float], model: str) -> float | None:
    """Looks a GPU model up in a table. Of the entries that fit, the one with the most words wins."""
    matches = [name for name in table if model_words(name) and model_words(name) <= model_words(model)]
    if not matches:
        return None
    return table[max(matches, key=lambda name: len(model_words(name)))]
