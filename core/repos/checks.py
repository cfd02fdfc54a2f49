"""Checks a repository for `doctor`. It only reads, so a token's own right to write stays untried."""

from collections.abc import Callable, Iterator

from core.model.checks import Check, gap, ok, skipped
from core.model.words import count
from core.repos.github_repo import TOKEN, GitHubRepo


def check_repo(repo: GitHubRepo, is_wanted: Callable[[str], bool]) -> Iterator[Check]:
    files = repo.read(repo.head(), is_wanted)
    yield ok(f"{repo.name} can be read, and has {count(len(files.contents), 'file')} to search")
    if repo.credential != TOKEN:  # an App has no account
        yield skipped("Whether the App may write to it is not checked")
        return
    if repo.may_push():
        yield ok("The token's account may push to it")
    else:
        yield gap(
            "The token's account may not push to it",
            "Approve cannot open a pull request.",
            "Give the account write access, and the token these repository permissions",
            "Contents: Read and write\nPull requests: Read and write",
        )
