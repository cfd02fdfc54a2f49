"""What the API showed of pods, nodes and namespaces, kept for when it has forgotten them and they are still billed."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from core.model.cache import Cache


@dataclass(frozen=True)
class Memory:
    """Only what is noted again is kept, so that it shrinks as the window moves on."""

    cache: Cache | None
    key: str
    noted: dict[str, Any] = field(default_factory=dict, init=False)

    @cached_property
    def earlier(self) -> dict[str, Any]:
        return dict(json.loads((self.cache and self.cache.get_many([self.key])[0]) or "{}"))

    def save(self) -> None:
        if self.cache:
            self.cache.set_many({self.key: json.dumps(self.noted).encode()})
