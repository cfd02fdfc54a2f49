"""What GitHub adds to git: the rules for refs, trees and pull requests, and the words it refuses in."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sandbox.github.git import EXECUTABLE, REGULAR, SYMLINK, Commit, File, Git, Tree
from sandbox.loopback import Json

DEFAULT_BRANCH = "main"
BOT_LOGIN = "gpuwaste"
BODY_LIMIT = 65_536
TITLE_LIMIT = 256
# What git-check-ref-format forbids.
_BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$")


class GitHubError(Exception):
    """A refusal, with the status and the body that GitHub would answer it with."""

    def __init__(self, status: int, message: str, *errors: Json) -> None:
        super().__init__(message)
        self.status = status
        self.body: Json = {"message": message, "status": str(status)} | ({"errors": errors} if errors else {})


@dataclass
class Pull:
    number: int
    title: str
    body: str
    head: str
    base: str
    draft: bool
    state: str = "open"
    merged: bool = False
    closed_at: str | None = None
    closed_head: str | None = None
    """The head's commit when it was closed, which GitHub keeps whatever becomes of the branch."""
    reviewers: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)


class Repository:
    """A git repository and its pull requests, which raises GitHubError for a change that GitHub would refuse."""

    def __init__(self, full_name: str) -> None:
        self.full_name = full_name
        self.owner, self.name = full_name.split("/")
        self.git = Git()
        self.pulls: list[Pull] = []
        self.clock: Callable[[], datetime] = lambda: datetime.now(UTC)
        self.strangers: set[str] = set()
        self.rules: list[str] = []
        """The types of the rules that rulesets put on the default branch."""
        self.is_protected = False
        """Whether the default branch has a classic protection, whose details only an administrator may read."""

    def create_tree(self, entries: list[Json], base_tree: str | None) -> str:
        """Stores `base_tree` with the entries applied, and returns the new tree's id.

        Without `base_tree`, the new tree holds only `entries`.
        """
        if base_tree is not None and base_tree not in self.git.trees:
            raise GitHubError(422, "base_tree is not a valid tree oid")
        files = dict(self.git.trees[base_tree]) if base_tree else {}
        for entry in entries:
            if {"", ".", "..", ".git"} & set(entry["path"].split("/")):
                raise GitHubError(422, "tree.path contains a malformed path component")
            if file := self._file_of(entry):
                files[entry["path"]] = file
            elif not files.pop(entry["path"], None):
                raise GitHubError(422, "GitRPC::BadObjectState")
        return self.git.write_tree(files)

    def _file_of(self, entry: Json) -> File | None:
        """Returns the file that a tree entry describes, or None for a deletion, which is asked for with a null sha."""
        if entry["mode"] not in (REGULAR, EXECUTABLE, SYMLINK):
            raise GitHubError(422, "Must supply a valid tree.mode")
        if "content" in entry:
            return File(entry["content"].encode(), entry["mode"])
        if entry["sha"] is None:
            return None
        if entry["sha"] not in self.git.blobs:
            raise GitHubError(422, f"tree.sha {entry['sha']} is not a valid blob")
        return File(self.git.blobs[entry["sha"]], entry["mode"])

    def create_commit(self, message: str, tree: str, parents: list[str], author: str) -> Commit:
        if tree not in self.git.trees:
            raise GitHubError(422, "Tree SHA does not exist")
        if any(parent not in self.git.commits for parent in parents):
            raise GitHubError(422, "Parent SHA does not exist or is not a commit object")
        return self.git.write_commit(message, tree, parents, author)

    def create_branch(self, ref: str, sha: str) -> str:
        branch = ref.removeprefix("refs/heads/")
        if branch == ref or _BAD_REF.search(ref):
            raise GitHubError(422, f"{ref} is not a valid ref name.")
        if branch in self.git.branches:
            raise GitHubError(422, "Reference already exists")
        # Branches are files, so one cannot be the folder of another.
        if any(branch.startswith(f"{old}/") or old.startswith(f"{branch}/") for old in self.git.branches):
            raise GitHubError(422, "Reference update failed")
        self.git.branches[branch] = self._existing(sha)
        return branch

    def move_branch(self, branch: str, sha: str, force: bool) -> None:
        if branch not in self.git.branches:
            raise GitHubError(422, "Reference does not exist")
        if not self.git.contains(self._existing(sha), self.git.branches[branch]) and not force:
            raise GitHubError(422, "Update is not a fast forward")
        self.git.branches[branch] = sha

    def _existing(self, sha: str) -> str:
        if sha not in self.git.commits:
            raise GitHubError(422, "Object does not exist")
        return sha

    def open_pull(self, title: str, body: str, head: str, base: str, draft: bool) -> Pull:
        head = head.removeprefix(f"{self.owner}:")
        _check_wording(title, body)
        self._check_branches(head, base)
        self.pulls.append(Pull(len(self.pulls) + 1, title, body, head, base, draft))
        return self.pulls[-1]

    def _check_branches(self, head: str, base: str) -> None:
        tips = self.git.branches
        for side, branch in (("base", base), ("head", head)):
            if branch not in tips:
                raise _invalid(field=side, code="invalid")
        if any((pull.head, pull.base, pull.state) == (head, base, "open") for pull in self.pulls):
            raise _invalid(message=f"A pull request already exists for {self.owner}:{head}.")
        if self.git.contains(tips[base], tips[head]):
            raise _invalid(message=f"No commits between {base} and {head}")
        if self.git.merge_base(tips[base], tips[head]) is None:
            raise _invalid(message=f"The {head} branch has no history in common with {base}")

    def pull(self, number: int) -> Pull:
        if not 1 <= number <= len(self.pulls):
            raise GitHubError(404, "Not Found")
        return self.pulls[number - 1]

    def reword(self, pull: Pull, title: str, body: str) -> None:
        _check_wording(title, body)
        pull.title = title
        pull.body = body

    def set_state(self, pull: Pull, state: str) -> None:
        if state != pull.state:
            pull.state = state
            pull.closed_head = None if state == "open" else self.git.branches[pull.head]
            pull.closed_at = None if state == "open" else f"{self.clock():%Y-%m-%dT%H:%M:%SZ}"

    def request_review(self, pull: Pull, names: list[str]) -> None:
        if self.strangers & set(names):
            raise GitHubError(422, "Reviews may only be requested from collaborators.")
        pull.reviewers = list(dict.fromkeys([*pull.reviewers, *names]))

    def head_of(self, pull: Pull) -> str:
        return pull.closed_head or self.git.branches[pull.head]

    def sides(self, pull: Pull) -> tuple[Tree, Tree]:
        """Returns the two trees that a pull request compares: the one that its head branched from, and the head's.

        Whatever the base has gained since then is in neither.
        """
        head = self.head_of(pull)
        fork = self.git.merge_base(self.git.branches[pull.base], head)
        return self.git.files(fork) if fork else {}, self.git.files(head)


def _check_wording(title: str, body: str) -> None:
    if not title:
        raise _invalid(field="title", code="missing_field")
    for name, text, limit in (("title", title, TITLE_LIMIT), ("body", body, BODY_LIMIT)):
        if len(text) > limit:
            raise _invalid(field=name, message=f"{name} is too long (maximum is {limit} characters)")


def _invalid(**error: str) -> GitHubError:
    return GitHubError(422, "Validation Failed", {"resource": "PullRequest", "code": "custom", **error})
