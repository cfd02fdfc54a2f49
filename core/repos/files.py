"""Collects a repository's files within limits on their size, wherever it lies. Nothing in it is ever run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from core.model.errors import GpuWasteError

# Over this, GitHub's contents API returns nothing, and no hand-kept manifest comes near it.
MAX_FILE_BYTES = 1 << 20
MAX_TOTAL_BYTES = 256 << 20


@dataclass
class Files:
    """The contents of a repository's files, by path. `source` is what errors call the repository."""

    source: str
    contents: dict[str, bytes] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """The reason against each file that was wanted, but not read."""
    links: dict[str, str] = field(default_factory=dict)
    """Where each symbolic link points, as it is written. None is ever followed on disk."""
    executable: set[str] = field(default_factory=set)
    _bytes: int = 0

    def add(self, path: str, size: int | None, read: Callable[[], bytes]) -> None:
        """Reads one file, or notes why it is skipped. `size` is None for a link, which could lead anywhere."""
        if size is None:
            self.skipped[path] = "it is a link, or no ordinary file"
        elif size > MAX_FILE_BYTES:
            self.skipped[path] = "it is over 1 MiB"
        elif self._bytes + size > MAX_TOTAL_BYTES:
            raise GpuWasteError(
                f"{self.source} has over 256 MiB of YAML, JSON and Terraform. Name one that holds only manifests."
            )
        else:
            self.contents[path] = read()
            self._bytes += size
