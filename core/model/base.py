"""The base classes of all values and settings, and the few helpers that every folder needs."""

import dataclasses
import hashlib
import json
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
HOURS_A_WEEK = WEEK // HOUR

AnyCase = Annotated[str, AfterValidator(str.lower)]
"""Text that people may type in any case. It is kept in lower case."""


def fingerprint(*parts: object) -> str:
    """Returns a short hash of some values. Ids in Redis and on GitHub are made of it, so it must never change."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


class Frozen(BaseModel):
    """A value that is validated when it is made, and never changes. `replace` makes a changed copy."""

    # Arbitrary types are for numpy arrays; attributes let a stored record become a value.
    # A validator is built when it is first used, since any one command uses few of these classes.
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, from_attributes=True, defer_build=True)


class SettingsGroup(BaseModel):
    """The settings of one folder. `gpuwaste.settings` joins all groups into one flat list."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        defer_build=True,  # most groups are only ever validated as part of the whole
    )


if TYPE_CHECKING:
    # A type checker takes pydantic models for dataclasses, so under this name it checks each field and its type.
    from dataclasses import replace as replace
else:

    def replace(value, /, **changes):
        """Returns a copy of a frozen model or dataclass in which the named fields are changed."""
        if isinstance(value, BaseModel):
            return value.model_copy(update=changes)
        return dataclasses.replace(value, **changes)
