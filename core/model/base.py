"""What every value and every group of settings has in common."""

import hashlib
import json
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
HOURS_A_WEEK = WEEK // HOUR

AnyCase = Annotated[str, AfterValidator(str.lower)]


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


class Frozen(BaseModel):
    # Arbitrary types are for numpy arrays; attributes let a stored record become a value.
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, from_attributes=True)


class SettingsGroup(BaseModel):
    """One folder's settings. `gpuwaste.settings` composes them into one flat list."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )
