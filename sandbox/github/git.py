"""A git repository in memory: immutable trees and commits, and branches that point at them."""

import difflib
import hashlib
import io
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

REGULAR = "100644"
EXECUTABLE = "100755"
SYMLINK = "120000"
FOLDER = "040000"


def _object_id(kind: str, body: bytes) -> str:
    return hashlib.sha1(f"{kind} {len(body)}\0".encode() + body, usedforsecurity=False).hexdigest()


@dataclass(frozen=True)
class File:
    content: bytes
    mode: str = REGULAR

    @property
    def sha(self) -> str:
        return _object_id("blob", self.content)

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")


Tree = Mapping[str, File]  # by full path


@dataclass(frozen=True)
class Entry:
    """A file or a folder in the listing of a tree."""

    path: str
    mode: str
    sha: str


@dataclass(frozen=True)
class Commit:
    sha: str
    message: str
    tree: str
    parents: tuple[str, ...]
    author: str


class Git:
    """The objects of one repository, each by its id, and the commit id at the tip of each branch."""

    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}
        self.trees: dict[str, Tree] = {}
        self.commits: dict[str, Commit] = {}
        self.branches: dict[str, str] = {}
        self._listings: dict[str, list[Entry]] = {}

    def write_tree(self, files: Tree) -> str:
        """Stores a tree and its subtrees under the ids that git itself would give them, and returns the tree's id."""
        entries = []
        folders: dict[str, dict[str, File]] = {}
        for path, file in files.items():
            name, _, rest = path.partition("/")
            if rest:
                folders.setdefault(name, {})[rest] = file
            else:
                self.blobs[file.sha] = file.content
                entries.append(Entry(name, file.mode, file.sha))
        entries += [Entry(name, FOLDER, self.write_tree(inside)) for name, inside in folders.items()]
        entries.sort(key=lambda entry: f"{entry.path}/" if entry.mode == FOLDER else entry.path)  # git's order
        body = b"".join(f"{e.mode.lstrip('0')} {e.path}\0".encode() + bytes.fromhex(e.sha) for e in entries)
        sha = _object_id("tree", body)
        self.trees[sha] = dict(files)
        self._listings[sha] = entries
        return sha

    def listing(self, tree: str, recursive: bool = False, prefix: str = "") -> Iterator[Entry]:
        for entry in self._listings[tree]:
            yield Entry(prefix + entry.path, entry.mode, entry.sha)
            if recursive and entry.mode == FOLDER:
                yield from self.listing(entry.sha, recursive, f"{prefix}{entry.path}/")

    def write_commit(self, message: str, tree: str, parents: Sequence[str], author: str) -> Commit:
        # The count stands in for git's timestamp: making the same commit twice gives two ids.
        sha = _object_id("commit", repr((message, tree, parents, len(self.commits))).encode())
        self.commits[sha] = Commit(sha, message, tree, tuple(parents), author)
        return self.commits[sha]

    def resolve(self, ref: str) -> Commit | None:
        """Returns the commit that a branch name, a full ref or a commit id stands for, or None."""
        branch = ref.removeprefix("refs/").removeprefix("heads/")
        return self.commits.get(self.branches.get(branch, ref))

    def files(self, commit: str) -> Tree:
        return self.trees[self.commits[commit].tree]

    def history(self, commit: str) -> list[Commit]:
        """Returns a commit and its ancestors, newest first."""
        wanted = {commit}
        found = []
        for candidate in reversed(self.commits.values()):  # parents are always written first
            if candidate.sha in wanted:
                found.append(candidate)
                wanted.update(candidate.parents)
        return found

    def contains(self, tip: str, commit: str) -> bool:
        """Whether `commit` is `tip` or one of its ancestors."""
        return self.commits[commit] in self.history(tip)

    def merge_base(self, one: str, other: str) -> str | None:
        shared = set(self.history(other))
        return next((commit.sha for commit in self.history(one) if commit in shared), None)


def unified_diff(before: Tree, after: Tree) -> str:
    changed = sorted(path for path in {*before, *after} if before.get(path) != after.get(path))
    lines: list[str] = []
    for path in changed:
        lines += _file_diff(path, before.get(path), after.get(path))
    return "".join(lines)


def _file_diff(path: str, old: File | None, new: File | None) -> Iterator[str]:
    yield f"diff --git a/{path} b/{path}\n"
    if old and new and old.mode != new.mode:
        yield f"old mode {old.mode}\nnew mode {new.mode}\n"
    names = (f"a/{path}" if old else "/dev/null", f"b/{path}" if new else "/dev/null")
    for line in difflib.unified_diff(_lines(old), _lines(new), *names):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _lines(file: File | None) -> list[str]:
    # Git ends lines at LF alone, where str.splitlines knows many more endings.
    return list(io.StringIO(file.text, newline="\n")) if file else []


def tarball(files: Tree, top_folder: str) -> bytes:
    """Returns the files as a gzipped tar archive, inside `top_folder`.

    Like GitHub's archives, it has an entry for each folder, and keeps links as links.
    """
    folders = {""}
    for path in files:
        for end, char in enumerate(path):
            if char == "/":
                folders.add(path[: end + 1])
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for path in sorted({*folders, *files}):
            member = tarfile.TarInfo(f"{top_folder}/{path}")
            file = files.get(path)
            member.mode = 0o664 if file and file.mode == REGULAR else 0o775
            if file is None:
                member.type = tarfile.DIRTYPE
            elif file.mode == SYMLINK:
                member.type = tarfile.SYMTYPE
                member.linkname = file.text
            else:
                member.size = len(file.content)
            tar.addfile(member, io.BytesIO(file.content) if file else None)
    return archive.getvalue()
