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
    yield _check_signing(repo.requires_signatures())


def _check_signing(is_required: bool | None) -> Check:
    """GitHub signs what an App commits through its API, and not what a token does."""
    if is_required is None:
        return skipped("Whether its branch requires signed commits cannot be seen; if it does, use a GitHub App")
    if not is_required:
        return ok("Its branch takes unsigned commits, as a token's are")
    return gap(
        "Its branch requires signed commits, and GitHub does not sign a token's",
        "gpuwaste's pull requests could not be merged.",
        "Use a GitHub App, whose commits GitHub signs, by setting these in place of GITHUB_TOKEN",
        "GITHUB_APP_ID\nGITHUB_APP_PRIVATE_KEY",
    )
