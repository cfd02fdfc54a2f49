"""What the API showed of pods, nodes and namespaces, kept for when it has forgotten them and they are still billed."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from core.model.base import DAY
from core.model.cache import Cache

# Longer than any window, since a command with a short one must not make the bot forget.
KEPT_SECONDS = 31 * DAY


@dataclass(frozen=True)
class Memory:
    cache: Cache | None
    key: str
    noted: dict[str, Any] = field(default_factory=dict, init=False)

    @cached_property
    def earlier(self) -> dict[str, Any]:
        return {name: value for name, (_, value) in self._stored.items()}

    def save(self, now: float) -> None:
        if self.cache:
            kept = {name: entry for name, entry in self._stored.items() if entry[0] > now - KEPT_SECONDS}
            entries = kept | {name: (now, value) for name, value in self.noted.items()}
            self.cache.set_many({self.key: json.dumps(entries).encode()})

    @cached_property
    def _stored(self) -> dict[str, tuple[float, Any]]:
        """Each value with when it was last noted."""
        return dict(json.loads((self.cache and self.cache.get_many([self.key])[0]) or "{}"))
