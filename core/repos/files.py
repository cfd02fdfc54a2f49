"""Which of a repository's files are read, wherever it lies. Nothing in it is ever run."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field

from core.model.errors import GpuWasteError

SUFFIXES = (".yaml", ".yml", ".json", ".env")
# Over this, GitHub's contents API returns nothing, and no hand-kept manifest comes near it.
MAX_FILE_BYTES = 1 << 20
MAX_TOTAL_BYTES = 256 << 20


def is_wanted(path: str) -> bool:
    return path.endswith(SUFFIXES) or posixpath.basename(path) == "Kustomization"


@dataclass
class Files:
    source: str
    contents: dict[str, bytes] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """The reason against each file that was wanted, but not read."""
    executable: set[str] = field(default_factory=set)
    _bytes: int = 0

    def add(self, path: str, size: int | None, read: Callable[[], bytes]) -> None:
        """A link, which could lead anywhere, has no size."""
        if size is None:
            self.skipped[path] = "it is a link, or no ordinary file"
        elif size > MAX_FILE_BYTES:
            self.skipped[path] = "it is over 1 MiB"
        elif (total := self._bytes + size) > MAX_TOTAL_BYTES:
            raise GpuWasteError(f"{self.source} has over 256 MiB of YAML and JSON. Name one that holds only manifests.")
        else:
            self.contents[path], self._bytes = read(), total
