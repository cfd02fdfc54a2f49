"""The settings of `showback`, `fit` and `alerts`."""

import math
import re
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from core.model.base import SettingsGroup

NUMBER = r"(\d{1,15}(?:\.\d{1,9})?|\.\d{1,9})"
UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def _millicores(text: object) -> int:
    """Parses a Kubernetes quantity of CPU."""
    match = re.fullmatch(f"{NUMBER} ?(m?)", str(text).strip())
    if not match:
        raise ValueError("give cores, such as 8 or 500m")
    return math.ceil(Decimal(match[1]) * (1 if match[2] else 1000))


def _bytes(text: object) -> int:
    """Parses a Kubernetes quantity of memory."""
    match = re.fullmatch(f"{NUMBER} ?([kMGT]|[KMGT]i|)B?", str(text).strip())
    size = math.ceil(Decimal(match[1]) * UNITS[match[2]]) if match else None
    # Kubernetes would take a bare 64 for bytes, which nobody means.
    if size is None or 0 < size < UNITS["M"]:
        raise ValueError("give a quantity with its unit, such as 64Gi")
    return size


def _words(value: object) -> object:
    """Splits a flag's value at its commas. A list from the settings file is left as it is."""
    return [word.strip() for word in value.split(",") if word.strip()] if isinstance(value, str) else value


def _pairs(value: object) -> object:
    """Parses a flag's value such as "a=1,b=2". A mapping from the settings file is left as it is."""
    if not isinstance(value, str):
        return value
    labels = {}
    for pair in filter(str.strip, value.split(",")):
        sides = [side.strip() for side in pair.split("=")]
        if len(sides) != 2 or not re.fullmatch(r"[\w./-]+", sides[0]):
            raise ValueError("give labels as KEY=VALUE, with commas between them")
        labels[sides[0]] = sides[1]
    return labels


def _month(text: object) -> date:
    """Parses YEAR-MONTH into the first day of that month."""
    match = re.fullmatch(r"(20\d\d)-(0?[1-9]|1[0-2])", str(text).strip())
    if not match:
        raise ValueError("give it as YEAR-MONTH, such as 2026-01")
    return date(int(match[1]), int(match[2]), 1)


Names = Annotated[tuple[str, ...], BeforeValidator(_words)]
Grouping = Literal["team", "namespace", "pool", "model"]


class ShowbackSettings(SettingsGroup):
    by: Annotated[Grouping, BeforeValidator(lambda text: str(text).strip().lower())] = "team"
    """What `showback` has a row for: `team`, `namespace`, `pool` or `model`."""
    month: Annotated[date, BeforeValidator(_month)] | None = None
    """The UTC month that `showback` covers in place of the window, such as `2026-01`."""


class PodShape(SettingsGroup):
    """The pods that `fit` is asked about, apart from their GPUs."""

    cpu: Annotated[int, BeforeValidator(_millicores)] = 0
    """The cores that each pod of `fit` asks for, such as `8` or `500m`."""
    memory: Annotated[int, BeforeValidator(_bytes)] = 0
    """Its memory, such as `64Gi`."""
    model: str | None = Field(default=None, max_length=100)
    """Its GPU model, such as `a100` or `A100 80GB`."""
    pods: int = Field(default=1, ge=1, le=1_000_000)
    """How many such pods must fit at once."""
    node_selector: Annotated[dict[str, str], BeforeValidator(_pairs)] = {}
    """The labels that its node must have."""
    tolerate: Names = ()
    """The keys of the taints that it tolerates, beside `nvidia.com/gpu`."""


class AlertSettings(SettingsGroup):
    allowed_namespaces: Names = ()
    """If set, GPU use in any other is abuse. A `*` stands for any text."""
    model_server_images: Names = ()
    """Images of your own model servers, such as `registry.example.com/serving/*`, which may run flat out."""
    training_labels: dict[str, str] = {}
    """Labels of your own that mark training, such as `{purpose: research}`. Any one will do, and `*` is any value."""
