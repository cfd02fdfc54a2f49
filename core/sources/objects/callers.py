"""Tells which namespace a caller runs in, from a service account's token that was made for gpuwaste alone.

The signature is checked here, against the cluster's public keys. A TokenReview would need the verb `create`.
"""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import jwt

from core.model.cluster.notebooks import TOKEN_AUDIENCE
from core.model.errors import GpuWasteError, root_cause
from core.sources.objects.types import Json

# The only ones that Kubernetes signs with.
ALGORITHMS = ["RS256", "ES256", "ES384", "ES512"]
SERVICE_ACCOUNT = re.compile(r"system:serviceaccount:([^:]+):[^:]+")
# So that strangers cannot make gpuwaste call the API server at will. A new key is refused for this long at most.
KEYS_LAST_SECONDS = 60
CLOCK_SKEW_SECONDS = 30


class UnknownCallerError(GpuWasteError):
    """A token is not one that this cluster made for gpuwaste, or it has expired."""


@dataclass
class Callers:
    read_keys: Callable[[], Json]
    """Returns the cluster's public keys, as a JSON Web Key Set."""
    _keys: tuple[float, jwt.PyJWKSet] | None = field(default=None, init=False)

    def keys(self) -> jwt.PyJWKSet:
        if not self._keys or time.monotonic() - self._keys[0] > KEYS_LAST_SECONDS:
            try:
                self._keys = time.monotonic(), jwt.PyJWKSet.from_dict(self.read_keys())
            except (jwt.PyJWTError, AttributeError):
                raise GpuWasteError(
                    "The cluster's public keys are not a JSON Web Key Set. Check culler_keys_file, if it is set."
                ) from None
        return self._keys[1]

    def namespace_of(self, token: str) -> str:
        """Returns the namespace of a token's service account, or raises UnknownCallerError."""
        try:
            key_id = jwt.get_unverified_header(token)["kid"]
            claims = jwt.decode(
                token,
                self.keys()[key_id],
                algorithms=ALGORITHMS,
                audience=TOKEN_AUDIENCE,
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "sub"]},
            )
        except (jwt.PyJWTError, KeyError, UnicodeError):
            claims = {"sub": ""}
        if account := SERVICE_ACCOUNT.fullmatch(claims["sub"]):
            return account[1]
        raise UnknownCallerError(f"Send a token of this cluster's with the audience {TOKEN_AUDIENCE}, as a bearer.")


def keys_in_file(path: Path) -> Json:
    try:
        keys: Json = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise GpuWasteError(f"{path} cannot be read as JSON ({root_cause(error)}). Check culler_keys_file.") from None
    return keys
