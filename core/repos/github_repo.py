"""One GitHub repository. Every step of opening a pull request can be repeated after a crash."""

import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import requests
import urllib3
from github import Github, GithubException, InputGitTreeElement, RateLimitExceededException
from github.PullRequest import PullRequest as GitHubPull
from github.Repository import Repository

from core.model.errors import GpuWasteError, UnavailableError, root_cause
from core.model.proposals import FileChange, PullRequest

# Over this, the contents API returns nothing, and no hand-kept manifest comes near it.
MAX_FILE_BYTES = 1 << 20
# Ends our commit messages, and so tells our branches from those that a person has added to.
TRAILER = "Proposed-by: gpuwaste"


@dataclass(frozen=True)
class Checkout:
    """The YAML files of one commit."""

    commit: str
    files: dict[str, bytes]
    executable: frozenset[str]


@dataclass(frozen=True)
class GitHubRepo:
    connect: Callable[[], Github]
    """A client must not be shared between threads, so each operation makes its own."""
    name: str
    base_branch: str | None

    def head(self) -> str:
        with self._repository() as repo:
            return repo.get_git_ref(f"heads/{self.base_branch or repo.default_branch}").object.sha

    def may_push(self) -> bool:
        with self._repository() as repo:
            return bool(repo.permissions and repo.permissions.push)

    def checkout(self, commit: str) -> Checkout:
        """From one archive, however many files there are. Nothing is written to disk or run."""
        files, executable = {}, set()
        with (
            self._repository() as repo,
            requests.get(repo.get_archive_link("tarball", commit), stream=True, timeout=60) as reply,
        ):
            reply.raise_for_status()
            with tarfile.open(fileobj=reply.raw, mode="r|gz") as archive:
                for member in archive:
                    path = member.name.partition("/")[2]
                    wanted = member.isfile() and path.endswith((".yaml", ".yml")) and member.size <= MAX_FILE_BYTES
                    if wanted and (content := archive.extractfile(member)):
                        files[path] = content.read()
                        executable |= {path} if member.mode & 0o100 else set()
        return Checkout(commit, files, frozenset(executable))

    def open_pull_url(self, branch: str, marker: str) -> str | None:
        with self._repository() as repo:
            pull = _open_from(repo, branch)
            return pull.html_url if pull and marker in (pull.body or "") else None

    def open_pull(self, pull: PullRequest, base: Checkout) -> str:
        with self._repository() as repo:
            parent = repo.get_git_commit(base.commit)
            elements = [self._element(repo, change, base) for change in pull.files]
            tree = repo.create_git_tree(elements, parent.tree)  # without the base tree, every other file is deleted
            commit = repo.create_git_commit(f"{pull.title}\n\n{TRAILER}", tree, [parent])
            self._point_branch(repo, pull.branch, commit.sha)
            if earlier := _open_from(repo, pull.branch):  # from an older approval; its branch now has these lines
                earlier.edit(title=pull.title, body=pull.body)
                return earlier.html_url
            into = self.base_branch or repo.default_branch
            return repo.create_pull(base=into, head=pull.branch, title=pull.title, body=pull.body).html_url

    def _element(self, repo: Repository, change: FileChange, base: Checkout) -> InputGitTreeElement:
        # Git attributes can make an archive differ from what is stored, and then more than our lines would change.
        stored = repo.get_contents(change.path, ref=base.commit)
        if isinstance(stored, list) or stored.decoded_content != change.before.encode():
            raise GpuWasteError(f"Git attributes alter {change.path} on export, so it must be changed by hand.")
        return InputGitTreeElement(
            change.path, "100755" if change.path in base.executable else "100644", "blob", change.after
        )

    def _point_branch(self, repo: Repository, branch: str, commit: str) -> None:
        try:
            repo.create_git_ref(f"refs/heads/{branch}", commit)
        except GithubException as error:
            if "already exists" not in str(error.data):
                raise
            ref = repo.get_git_ref(f"heads/{branch}")
            if not repo.get_git_commit(ref.object.sha).message.rstrip().endswith(TRAILER):
                raise GpuWasteError(
                    f"Someone has committed to the branch {branch}. Delete it, then approve again."
                ) from None
            ref.edit(commit, force=True)

    @contextmanager
    def _repository(self) -> Iterator[Repository]:
        try:
            with self.connect() as github:
                if not (repo := github.get_repo(self.name)).default_branch:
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
            return GpuWasteError(f"{cause} Check GITHUB_TOKEN.")
        if error.status == 404:
            return GpuWasteError(
                f"{cause} Check --repo, base_branch and GITHUB_API_URL, and that GITHUB_TOKEN may see and write to it."
            )
        if "pull request already exists" in str(error.data):
            return UnavailableError(f"{cause} The pull request exists already.")  # the next try finds it
        return GpuWasteError(f"{cause} GITHUB_TOKEN needs write access to Contents and Pull requests.")


def _open_from(repo: Repository, branch: str) -> GitHubPull | None:
    return next(iter(repo.get_pulls(state="open", head=f"{repo.full_name.partition('/')[0]}:{branch}")), None)
