"""Reads and writes a checkout on this machine, as its working tree stands."""

import os
import re
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from core.model.errors import GpuWasteError, root_cause
from core.model.remedies.proposals import FileChange
from core.repos.files import Files

REMOTE_URL = re.compile(r"^\s*url\s*=\s*(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class LocalCheckout:
    root: Path

    def read(self, is_wanted: Callable[[str], bool]) -> Files:
        """Returns the wanted files, whether or not Git tracks them."""
        if not self.root.is_dir():
            raise GpuWasteError(f"{self.root} is not a folder. Pass --checkout the root of the repository's checkout.")
        files = Files(str(self.root))

        def skip(error: OSError) -> None:
            files.skipped[self._relative(Path(error.filename))] = root_cause(error).lower()

        for folder, folders, names in os.walk(self.root, onerror=skip):
            folders[:] = [name for name in folders if name != ".git"]
            for name in [*folders, *names]:
                try:
                    self._add(Path(folder, name), is_wanted(name), files)
                except OSError as error:
                    skip(error)
        return files

    def remotes(self) -> tuple[str, ...]:
        """Returns the addresses in the checkout's Git configuration, which say which repository it is."""
        try:
            return tuple(REMOTE_URL.findall((self.root / ".git" / "config").read_text(errors="replace")))
        except OSError:
            return ()

    def write(self, changes: Sequence[FileChange]) -> None:
        """Writes some changed files. None is written unless all are still as they were read, and may be written."""
        try:
            for change in changes:
                self._require_unchanged_and_writable(change)
            for change in changes:
                (self.root / change.path).write_bytes(change.after.encode())
        except OSError as error:
            raise GpuWasteError(f"{error.filename or self.root} cannot be written ({root_cause(error)}).") from None

    def _add(self, path: Path, is_wanted: bool, files: Files) -> None:
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            target = path.readlink()
            # A link within the checkout may be written as an absolute path.
            files.links[self._relative(path)] = (
                os.path.relpath(target, path.parent) if target.is_absolute() else str(target)
            )
        if is_wanted and not stat.S_ISDIR(status.st_mode):
            size = status.st_size if stat.S_ISREG(status.st_mode) else None
            files.add(self._relative(path), size, path.read_bytes)

    def _require_unchanged_and_writable(self, change: FileChange) -> None:
        path = self.root / change.path
        now = path.read_bytes() if os.path.lexists(path) else None
        if now != (None if change.before is None else change.before.encode()):
            raise GpuWasteError(f"{path} changed while it was being read, so nothing was written. Run this again.")
        if not os.access(path.parent if now is None else path, os.W_OK):
            raise GpuWasteError(f"{path} is read-only, so nothing was written.")

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
