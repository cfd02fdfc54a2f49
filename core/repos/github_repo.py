"""Reading one GitHub repository, with GitHub's errors turned into our own."""

import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, cast

import requests
import urllib3
from github import Github, GithubException, RateLimitExceededException
from github.Repository import Repository

from core.model.errors import GpuWasteError, UnavailableError, root_cause
from core.repos.files import Files, is_wanted

TOKEN, APP = "GITHUB_TOKEN", "the GitHub App"


@dataclass(frozen=True)
class GitHubRepo:
    connect: Callable[..., Github]
    """A client must not be shared between threads, so each operation makes its own."""
    name: str
    base_branch: str | None = None
    credential: str = TOKEN

    def head(self) -> str:
        with self.using() as repo:
            return repo.get_git_ref(f"heads/{self.base_branch or repo.default_branch}").object.sha

    def may_push(self) -> bool:
        with self.using() as repo:
            return bool(repo.permissions and repo.permissions.push)

    def read(self, commit: str) -> Files:
        """From one archive, however many files there are. Nothing is written to disk."""
        files = Files(self.name)
        with (
            self.using() as repo,
            requests.get(repo.get_archive_link("tarball", commit), stream=True, timeout=60) as reply,
        ):
            reply.raise_for_status()
            with tarfile.open(fileobj=reply.raw, mode="r|gz") as archive:
                for member in archive:
                    if is_wanted(path := member.name.partition("/")[2]) and not member.isdir():
                        _add(files, path, archive, member)
        return files

    @contextmanager
    def using(self, *, lazy: bool = False) -> Iterator[Repository]:
        """With `lazy`, only what is looked at is asked for."""
        try:
            with self.connect(lazy=lazy) as github:
                repo = github.get_repo(self.name)
                if not (lazy or repo.default_branch):
                    raise GpuWasteError("GITHUB_API_URL does not answer like GitHub. Check it.")
                yield repo
        except GithubException as error:
            raise self._refusal(error) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError, tarfile.TarError) as error:
            # The archive's address holds a token, and an HTTP error would quote it.
            cause = "the archive was refused" if isinstance(error, requests.HTTPError) else root_cause(error)
            raise UnavailableError(f"Cannot reach GitHub ({cause}). Check GITHUB_API_URL and the network.") from None

    def _refusal(self, error: GithubException) -> GpuWasteError:
        said = error.data.get("message", "") if isinstance(error.data, dict) else ""
        cause = f"GitHub answered {error.status} for {self.name} ({' '.join(str(said).split())[:200]})."
        if error.status == 429 or error.status >= 500 or isinstance(error, RateLimitExceededException):
            return UnavailableError(f"{cause} Try again later.")
        if error.status == 401:
            return GpuWasteError(f"{cause} Check {TOKEN if self.credential == TOKEN else 'the App ID and its key'}.")
        if error.status == 404:
            return GpuWasteError(
                f"{cause} Check --repo or more_repos, the branch{f' {self.base_branch}' if self.base_branch else ''} "
                "and GITHUB_API_URL, "
                f"and that {self.credential} may see and write to it."
            )
        if "pull request already exists" in str(error.data):
            return UnavailableError(f"{cause} The pull request exists already.")  # the next try finds it
        needs = f"{self.credential[0].upper()}{self.credential[1:]} needs"
        return GpuWasteError(f"{cause} {needs} write access to Contents and Pull requests.")


def _add(files: Files, path: str, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
    files.add(
        path, member.size if member.isfile() else None, lambda: cast(IO[bytes], archive.extractfile(member)).read()
    )
    if member.mode & 0o100:
        files.executable.add(path)
