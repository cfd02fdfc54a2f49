"""Reading one GitHub repository, with GitHub's errors turned into our own."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import requests
import urllib3
from github import Github, GithubException, RateLimitExceededException
from github.Repository import Repository

from core.model.base import HOUR
from core.model.errors import GpuWasteError, UnavailableError, root_cause
from core.model.trees import list_at, text_at
from core.repos.archive import download
from core.repos.files import Files

TOKEN, APP = "GITHUB_TOKEN", "the GitHub App"
# PyGithub has no error of its own for an answer that is empty, cut short, redirected or somebody else's.
UNREADABLE = (AssertionError, AttributeError, KeyError, RuntimeError, TypeError, ValueError)


@dataclass
class GitHubRepo:
    connect: Callable[..., Github]
    """A client must not be shared between threads, so each operation makes its own."""
    name: str
    base_branch: str | None = None
    credential: str = TOKEN
    _resume_at: float = field(default=0, init=False)

    def head(self) -> str:
        with self.using() as repo:
            return repo.get_git_ref(f"heads/{self.base_branch or repo.default_branch}").object.sha

    def may_push(self) -> bool:
        with self.using() as repo:
            return bool(repo.permissions and repo.permissions.push)

    def read(self, commit: str) -> Files:
        with self.using() as repo:
            return download(repo.get_archive_link("tarball", commit), self.name)

    @contextmanager
    def using(self, *, lazy: bool = False) -> Iterator[Repository]:
        """With `lazy`, only what is looked at is asked for."""
        if (wait := self._resume_at - time.time()) > 0:  # GitHub may ban a client that goes on asking
            raise UnavailableError(f"GitHub's rate limit for {self.name} lasts another {wait:.0f} s. Try again later.")
        try:
            with self.connect(lazy=lazy) as github:
                repo = github.get_repo(self.name)
                if not (lazy or repo.default_branch):
                    raise ValueError("it names no default branch")
                yield repo
        except GithubException as error:
            self._resume_at = min(_end_of_limit(error), time.time() + HOUR)
            raise self._refusal(error) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise UnavailableError(
                f"Cannot reach GitHub ({root_cause(error)}). Check GITHUB_API_URL and the network."
            ) from None
        except UNREADABLE as error:
            raise UnavailableError(
                f"GitHub's answer cannot be read ({root_cause(error)}). Check GITHUB_API_URL."
            ) from None

    def _refusal(self, error: GithubException) -> GpuWasteError:
        said = _said(error)
        cause = f"GitHub answered {error.status} for {self.name} ({said[:200]})."
        # The next try finds a pull request that exists.
        if error.status >= 500 or _is_rate_limit(error) or "pull request already exists" in said:
            return UnavailableError(f"{cause} Try again later.")
        branch = f"the branch {self.base_branch}" if self.base_branch else "the branch"
        fixes = {
            401: f"Check {TOKEN if self.credential == TOKEN else 'the App ID and its key'}.",
            403: f"{self.credential[0].upper()}{self.credential[1:]} needs write access to Contents and Pull requests.",
            404: f"Check --repo or more_repos, {branch} and GITHUB_API_URL, "
            f"and that {self.credential} may see and write to it.",
        }
        return GpuWasteError(f"{cause} {fixes.get(error.status, '')}".strip())


def _said(error: GithubException) -> str:
    """A 422 has its reason among `errors`, each of which is a sentence, or has one, or only names a field."""
    reasons = [
        text_at(one) or text_at(one, "message") or f"{text_at(one, 'field')}: {text_at(one, 'code')}"
        for one in list_at(error.data, "errors")
    ]
    return " ".join(("; ".join(reasons) or text_at(error.data, "message")).split())


def _is_rate_limit(error: GithubException) -> bool:
    """PyGithub knows a 403 for one only by its wording, which GitHub varies."""
    headers = error.headers or {}
    says_so = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
    return error.status == 429 or isinstance(error, RateLimitExceededException) or (error.status == 403 and says_so)


def _end_of_limit(error: GithubException) -> float:
    headers = error.headers or {}
    if (seconds := str(headers.get("retry-after"))).isdecimal():
        return time.time() + int(seconds)
    reset = str(headers.get("x-ratelimit-reset"))
    return int(reset) if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal() else 0
