"""Keeps what the API showed of pods, nodes and namespaces, for when they have gone but are still on the bill."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from core.model.base import DAY
from core.model.cache import Cache

# Longer than any window, since a command with a short one must not make the bot forget.
KEPT_SECONDS = 31 * DAY


@dataclass(frozen=True)
class RememberedFacts:
    """Facts by name, such as a deleted namespace's team, in one entry of the cache."""

    cache: Cache | None = None
    key: str = ""
    noted: dict[str, Any] = field(default_factory=dict, init=False)
    """The facts that this run has seen. `save` stores them."""

    @cached_property
    def earlier(self) -> dict[str, Any]:
        """The facts that earlier runs stored."""
        return {name: value for name, (_, value) in self._stored.items()}

    def save(self, now: float) -> None:
        """Stores the noted facts beside the earlier ones, and forgets those that nothing has noted for a month."""
        if not self.cache:
            return
        entries = {}
        for name, (noted_at, value) in self._stored.items():
            if noted_at > now - KEPT_SECONDS:
                entries[name] = (noted_at, value)
        for name, value in self.noted.items():
            entries[name] = (now, value)
        self.cache.set_many({self.key: json.dumps(entries).encode()})

    @cached_property
    def _stored(self) -> dict[str, tuple[float, Any]]:
        """Each stored fact, with when it was last noted."""
        entry = self.cache.get_many([self.key])[0] if self.cache else None
        return dict(json.loads(entry or "{}"))
