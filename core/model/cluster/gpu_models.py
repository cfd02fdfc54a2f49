"""Matches the names of GPU models, which every source spells in its own way, and knows how much power each may draw."""

import re
from collections.abc import Mapping
from functools import lru_cache

# Each word that names only a maker or its line of products, with that maker.
BRANDS = {"nvidia": "NVIDIA", "tesla": "NVIDIA", "amd": "AMD", "instinct": "AMD"}
# The words that show a model to be one maker's.
MODELS_OF = {
    "AMD": r"amd|instinct|radeon|mi\d{2,3}[ax]?",
    "NVIDIA": r"nvidia|tesla|geforce|quadro|rtx|g?[bh][123]00|[av]100|a[134]0g?|l40?s?|t4",
}

# The power limit in watts, for when the exporter gives none. Each is that of the model's hungriest common form.
LIMIT_WATTS = {
    "B300": 1400,
    "GB200": 1200,
    "B200": 1000,
    "GH200": 900,
    "H200": 700,
    "H100": 700,
    "RTX PRO 6000": 600,
    "A100": 400,
    "V100": 300,
    "L40S": 350,
    "L40": 300,
    "A40": 300,
    "A10G": 300,
    "A30": 165,
    "A10": 150,
    "L4": 72,
    "T4": 70,
    "MI355X": 1400,
    "MI325X": 1000,
    "MI300X": 750,
    "MI300A": 760,
    "MI250X": 560,
    "MI250": 560,
    "MI210": 300,
}
# A GPU that holds a context and runs nothing draws up to half of its limit, and a small one up to 40 W.
TOO_MUCH_AT_REST = 0.6
LEAST_SUSPECT_WATTS = 55
# No GPU of today draws this much while it runs nothing.
NEVER_AT_REST_WATTS = 300
# A GPU with no memory in use can run nothing, so only a draw far above any small GPU's outweighs that.
LEAST_SUSPECT_WATTS_WITH_NO_PROCESS = 150
# A sound reading is at most this many times the limit.
OVER_LIMIT = 1.1


@lru_cache(maxsize=1024)
def model_words(name: str) -> frozenset[str]:
    """Returns the words that identify a GPU model. Models match by whole words, so that L4 never means an L40S."""
    return frozenset(re.findall(r"[a-z0-9]+", name.lower())).difference(BRANDS)


def is_model(name: str, model: str) -> bool:
    """Whether a name, such as "a100", fits a GPU model, such as "A100 80GB"."""
    return bool(model_words(name)) and model_words(name) <= model_words(model)


def maker_of(model: str) -> str | None:
    """Returns the maker of a GPU model, or None if its name does not tell."""
    words = re.findall(r"[a-z0-9]+", model.lower())
    for maker, pattern in MODELS_OF.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return maker
    return None


def by_model(table: Mapping[str, float], model: str) -> float | None:
    """Looks a GPU model up in a table. Of the entries that fit, the one with the most words wins."""
    matches = [name for name in table if is_model(name, model)]
    if not matches:
        return None
    return table[max(matches, key=lambda name: len(model_words(name)))]


def most_watts_at_rest(limit_watts: float | None) -> float:
    """Returns the draw above which a GPU with some power limit must be running something."""
    if not limit_watts:
        return NEVER_AT_REST_WATTS
    return min(NEVER_AT_REST_WATTS, max(TOO_MUCH_AT_REST * limit_watts, LEAST_SUSPECT_WATTS))
