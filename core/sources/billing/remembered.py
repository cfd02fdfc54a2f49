"""Keeps what the API showed of pods, nodes and namespaces, for when they have gone but are still on the bill."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from core.model.base import DAY
from core.model.cache import FactStore

# Longer than any window, since a command with a short one must not make the bot forget.
KEPT_SECONDS = 32 * DAY


@dataclass(frozen=True)
class RememberedFacts:
    """Facts by name, such as a deleted namespace's team."""

    store: FactStore | None = None
    cached: bytes | None = None
    """The cache entry in which earlier versions kept the facts. `save` moves them to the store."""
    noted: dict[str, Any] = field(default_factory=dict, init=False)
    """The facts that this run has seen. `save` stores them."""

    @cached_property
    def earlier(self) -> dict[str, Any]:
        """The facts that earlier runs stored."""
        return {name: value for name, (_, value) in self._known.items()}

    def save(self, now: float) -> None:
        """Stores the noted facts beside the earlier ones, and forgets those that nothing has noted for a month."""
        if not self.store:
            return
        changes: dict[str, tuple[float, Any] | None] = {}
        for name, (noted_at, value) in self._known.items():
            if noted_at <= now - KEPT_SECONDS:
                changes[name] = None
            elif name not in self._stored:
                changes[name] = (noted_at, value)
        for name, value in self.noted.items():
            noted_at, stored_value = self._stored.get(name, (0, None))
            if value != stored_value or noted_at <= now - DAY:  # an unchanged fact is not written every hour
                changes[name] = (now, value)
        self.store.write(changes)

    @cached_property
    def _known(self) -> dict[str, tuple[float, Any]]:
        return dict(json.loads(self.cached or "{}")) | self._stored

    @cached_property
    def _stored(self) -> dict[str, tuple[float, Any]]:
        return self.store.read() if self.store else {}
