"""Reads one GitHub repository, and turns GitHub's errors into our own."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import quote

import requests
import urllib3
from github import Github, GithubException, RateLimitExceededException
from github.Repository import Repository

from core.model.base import HOUR
from core.model.errors import GpuWasteError, UnavailableError, root_cause
from core.model.trees import list_at, text_at
from core.model.words import upper_first
from core.repos.archive import download
from core.repos.files import Files

# What errors call each kind of credential.
TOKEN = "GITHUB_TOKEN"
APP = "the GitHub App"
# PyGithub has no error of its own for an answer that is empty, cut short, redirected or somebody else's.
UNREADABLE = (AssertionError, AttributeError, KeyError, RuntimeError, TypeError, ValueError)


class GitHubUnavailableError(UnavailableError):
    """GitHub is down, out of reach or limiting us, which a card can then name as what it waits for."""


@dataclass
class GitHubRepo:
    connect: Callable[..., Github]
    """Makes a client. One must not be shared between threads, so each operation makes its own."""
    name: str
    base_branch: str | None = None
    credential: str = TOKEN
    _resume_at: float = field(default=0, init=False)

    def head(self) -> str:
        """Returns the latest commit of the branch that the cluster follows."""
        with self.using() as repo:
            return repo.get_git_ref(f"heads/{self.base_branch or repo.default_branch}").object.sha

    def may_push(self) -> bool:
        with self.using() as repo:
            return bool(repo.permissions and repo.permissions.push)

    def requires_signatures(self) -> bool | None:
        """Whether a ruleset or a branch protection lets only signed commits into the base. None if that is hidden."""
        with self.using() as repo:
            name = self.base_branch or repo.default_branch
            try:
                _, rules = repo.requester.requestJsonAndCheck(
                    "GET", f"{repo.url}/rules/branches/{quote(name, safe='')}", parameters={"per_page": 100}
                )
                if any(text_at(rule, "type") == "required_signatures" for rule in rules):
                    return True
                branch = repo.get_branch(name)
                return bool(branch.protected and branch.get_required_signatures())
            except GithubException as error:
                if error.status in (403, 404):  # only an administrator may read a branch's protection
                    return None
                raise

    def read(self, commit: str, is_wanted: Callable[[str], bool]) -> Files:
        """Returns the wanted files of a commit."""
        with self.using() as repo:
            return download(repo.get_archive_link("tarball", commit), self.name, is_wanted)

    @contextmanager
    def using(self, *, lazy: bool = False) -> Iterator[Repository]:
        """Lends PyGithub's repository to a block. With `lazy`, nothing is requested until it is looked at."""
        wait = self._resume_at - time.time()
        if wait > 0:  # GitHub may ban a client that goes on asking
            raise GitHubUnavailableError(
                f"GitHub's rate limit for {self.name} lasts another {wait:.0f} s. Try again later."
            )
        try:
            with self.connect(lazy=lazy) as github:
                repo = github.get_repo(self.name)
                if not (lazy or repo.default_branch):
                    raise ValueError("it names no default branch")
                yield repo
        except UnavailableError as error:  # an archive that did not arrive whole
            raise GitHubUnavailableError(str(error)) from None
        except GithubException as error:
            self._resume_at = min(_end_of_limit(error), time.time() + HOUR)
            raise self._refusal(error) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise GitHubUnavailableError(
                f"Cannot reach GitHub ({root_cause(error)}). Check GITHUB_API_URL and the network."
            ) from None
        except UNREADABLE as error:
            raise GitHubUnavailableError(
                f"GitHub's answer cannot be read ({root_cause(error)}). Check GITHUB_API_URL."
            ) from None

    def _refusal(self, error: GithubException) -> GpuWasteError:
        """Returns our error for one of GitHub's: one that is worth another try, or one that names the fix."""
        said = _said(error)
        cause = f"GitHub answered {error.status} for {self.name} ({said[:200]})."
        # GitHub has no code for a branch or pull request that exists. The next try looks first, and finds it.
        if error.status >= 500 or _is_rate_limit(error) or "already exists" in said:
            return GitHubUnavailableError(f"{cause} Try again later.")
        branch = f"the branch {self.base_branch}" if self.base_branch else "the branch"
        fixes = {
            401: f"Check {TOKEN if self.credential == TOKEN else 'the App ID and its key'}.",
            403: f"{upper_first(self.credential)} needs write access to Contents and Pull requests.",
            404: f"Check --repo or more_repos, {branch} and GITHUB_API_URL, "
            f"and that {self.credential} may see and write to it.",
        }
        return GpuWasteError(f"{cause} {fixes.get(error.status, '')}".strip())


def _said(error: GithubException) -> str:
    """Returns GitHub's own words.

    A 422 has them among `errors`, where each is a sentence, has one, or names a field.
    """
    reasons = []
    for entry in list_at(error.data, "errors"):
        reasons.append(
            text_at(entry) or text_at(entry, "message") or f"{text_at(entry, 'field')}: {text_at(entry, 'code')}"
        )
    return " ".join(("; ".join(reasons) or text_at(error.data, "message")).split())


def _is_rate_limit(error: GithubException) -> bool:
    """Whether an error is a rate limit. PyGithub knows a 403 for one only by its wording, which GitHub varies."""
    headers = error.headers or {}
    says_so = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
    return error.status == 429 or isinstance(error, RateLimitExceededException) or (error.status == 403 and says_so)


def _end_of_limit(error: GithubException) -> float:
    """Returns the Unix time until which GitHub asks not to be called, or 0 if it asks nothing of the kind."""
    headers = error.headers or {}
    retry_after = str(headers.get("retry-after"))
    if retry_after.isdecimal():
        return time.time() + int(retry_after)
    reset = str(headers.get("x-ratelimit-reset"))
    return int(reset) if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal() else 0
