"""The local GitHub as its users see it: look at branches and pull requests, push, merge, close, break things."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from http import HTTPStatus
from typing import Self

from sandbox.github.api import TOKEN, RestApi
from sandbox.github.app import App
from sandbox.github.git import REGULAR, File, Tree, unified_diff
from sandbox.github.repository import DEFAULT_BRANCH, Repository
from sandbox.loopback import Json, Request, Response, json_response, serving

MAINTAINER = "maintainer"
RATE_LIMITED = -403


@dataclass(frozen=True)
class _Fault:
    method: str
    path_suffix: str
    status: int
    is_performed: bool


class LocalGitHub:
    """A local GitHub with one repository, whose main branch starts with `files`.

    `modes` gives some of the files a git mode. To play GitHub Enterprise, pass its API's `prefix`, /api/v3.
    """

    token = TOKEN

    def __init__(
        self,
        repo: str = "acme/gitops",
        files: Mapping[str, str | bytes] | None = None,
        modes: Mapping[str, str] | None = None,
        prefix: str = "",
    ) -> None:
        self.repo = repo
        self._prefix = prefix
        self.app: App | None = None
        self.requests: list[str] = []
        self._neighbours: list[LocalGitHub] = []
        self.repository = Repository(repo)
        self._git = self.repository.git
        self._api = RestApi(self.repository)
        self._faults: list[_Fault] = []
        self._lock = threading.RLock()
        self.push(files or {}, message="Add the manifests", modes=modes)

    def __enter__(self) -> Self:
        self._servers = ExitStack()
        self._api.url = self._servers.enter_context(serving(self._answer)) + self._prefix
        self.html_url = self.html_url or f"{self.api_url}/{self.repo}"
        return self

    def __exit__(self, *_: object) -> None:
        self._servers.close()

    @property
    def api_url(self) -> str:
        return self._api.url

    @property
    def html_url(self) -> str:
        """Returns the repository's web address. A link to a pull request is this address followed by /pull/N."""
        return self._api.html_url

    @html_url.setter
    def html_url(self, url: str) -> None:
        self._api.html_url = url

    @property
    def branches(self) -> list[str]:
        with self._lock:
            return list(self._git.branches)

    @property
    def pulls(self) -> list[Json]:
        """Returns every pull request, oldest first. `head` and `base` are branch names."""
        with self._lock:
            return [asdict(pull) | {"html_url": self._api.pull_link(pull)} for pull in self.repository.pulls]

    def files(self, branch: str = DEFAULT_BRANCH) -> dict[str, str]:
        return {path: file.text for path, file in self._tree(branch).items()}

    def modes(self, branch: str = DEFAULT_BRANCH) -> dict[str, str]:
        return {path: file.mode for path, file in self._tree(branch).items()}

    def commits(self, branch: str = DEFAULT_BRANCH) -> list[str]:
        """Returns the branch's commit messages, newest first."""
        with self._lock:
            return [commit.message for commit in self._git.history(self._git.branches[branch])]

    def diff(self, number: int) -> str:
        with self._lock:
            return unified_diff(*self.repository.sides(self.repository.pull(number)))

    def push(
        self,
        files: Mapping[str, str | bytes | None],
        branch: str = DEFAULT_BRANCH,
        message: str = "Change the manifests",
        modes: Mapping[str, str] | None = None,
    ) -> None:
        """Commits the files as a person would. A content of None deletes a file, and a new branch starts from main."""
        with self._lock:
            parent = self._git.resolve(branch) or self._git.resolve(DEFAULT_BRANCH)
            tree = _changed(self._git.files(parent.sha) if parent else {}, files, modes or {})
            parents = [parent.sha] if parent else []
            commit = self._git.write_commit(message, self._git.write_tree(tree), parents, MAINTAINER)
            self._git.branches[branch] = commit.sha

    def close(self, number: int) -> None:
        with self._lock:
            self.repository.set_state(self.repository.pull(number), "closed")

    def reopen(self, number: int) -> None:
        with self._lock:
            self.repository.set_state(self.repository.pull(number), "open")

    def merge(self, number: int) -> None:
        """Merges a pull request as one squashed commit, which takes each changed file whole from the head branch."""
        with self._lock:
            pull = self.repository.pull(number)
            before, after = self.repository.sides(pull)
            changed: dict[str, bytes | None] = dict.fromkeys(before.keys() - after.keys())
            changed |= {path: file.content for path, file in after.items() if before.get(path) != file}
            self.push(changed, pull.base, pull.title)
            pull.merged = True
            self.close(number)

    def add(self, repo: str, files: Mapping[str, str | bytes]) -> "LocalGitHub":
        """Adds another repository to this same server, and returns it."""
        other = LocalGitHub(repo, files)
        self._neighbours.append(other)
        other._api.url = self.api_url
        other.html_url = f"{self.api_url}/{repo}"
        return other

    def fail(self, method: str, path_suffix: str, status: int, times: int = 1, is_performed: bool = False) -> None:
        """Answers the next matching requests with `status`. RATE_LIMITED is GitHub's 403 for a secondary limit.

        With `is_performed`, the request takes effect all the same, as when only the reply is lost.
        """
        with self._lock:
            self._faults += [_Fault(method.upper(), path_suffix, status, is_performed)] * times

    def _tree(self, branch: str) -> Tree:
        with self._lock:
            return self._git.files(self._git.branches[branch])

    def _answer(self, request: Request) -> Response:
        if not request.path.startswith(self._prefix):
            return json_response({"message": "Not Found"}, 404)
        request = replace(request, path=request.path.removeprefix(self._prefix))
        if self.app:
            response = self.app.answer(request)
            if response:
                return response
        for neighbour in self._neighbours:
            if f"/{neighbour.repo}/" in f"{request.path}/":
                return neighbour._answer(request)
        with self._lock:
            self.requests.append(f"{request.method} {request.path}")
            for fault in self._faults:
                if fault.method == request.method and request.path.endswith(fault.path_suffix):
                    self._faults.remove(fault)
                    if fault.is_performed:
                        self._api.answer(request)
                    if fault.status == RATE_LIMITED:
                        return json_response({"message": "You have exceeded a secondary rate limit."}, 403)
                    return json_response({"message": HTTPStatus(fault.status).phrase}, fault.status)
            return self._api.answer(request)


def _changed(before: Tree, files: Mapping[str, str | bytes | None], modes: Mapping[str, str]) -> Tree:
    """Returns the tree with these files written, or deleted where the content is None."""
    after = dict(before)
    for path, content in files.items():
        if content is None:
            del after[path]
        else:
            mode = modes.get(path, before[path].mode if path in before else REGULAR)
            after[path] = File(content.encode() if isinstance(content, str) else content, mode)
    return after
