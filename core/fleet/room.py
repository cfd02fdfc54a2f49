"""Where `core.miner.room` is still imported from."""

from core.miner.room import TAINTS, Room

__all__ = ["TAINTS", "Room"]
