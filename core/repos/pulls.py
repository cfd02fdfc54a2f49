"""Opens and tends gpuwaste's pull requests in one repository. Every step can be repeated, and none of them merges."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import structlog
from github import GithubException, InputGitTreeElement
from github.GitCommit import GitCommit
from github.GitRef import GitRef
from github.PullRequest import PullRequest as GitHubPull
from github.Repository import Repository

from core.model.errors import GpuWasteError
from core.model.remedies.offers import PullRequest
from core.model.remedies.proposals import FileChange
from core.repos.github_repo import GitHubRepo

log = structlog.get_logger()

# This ends our commit's message. It names the tree, since a person who amends or rebases keeps the message.
PROPOSED_BY = "Proposed-by: gpuwaste"
TRAILER = PROPOSED_BY + " (tree {})"
# How many commits people may have added to a pull request before ours is no longer looked for.
MOST_COMMITS_ON_TOP = 30
WITHDRAWN = "<!-- gpuwaste withdrew this -->"
# GitHub's limit, which people may have reached by adding to a description.
LONGEST_BODY = 65_536


class BaseCommit(NamedTuple):
    """The commit that a pull request is built on."""

    commit: str
    executable: Collection[str]
    """The files in it that have the executable bit, which an edit must keep."""


class Pull(NamedTuple):
    """A pull request as GitHub has it now."""

    number: int
    url: str
    branch: str
    body: str
    is_open: bool
    merged_at: datetime | None
    declined_at: datetime | None
    """When a person closed it without merging."""


@dataclass(frozen=True)
class Pulls:
    repo: GitHubRepo

    def get(self, number: int) -> Pull:
        with self.repo.using(lazy=True) as repo:
            return _pull(repo.get_pull(number))

    def latest_from(self, branch: str) -> Pull | None:
        """Returns the open pull request from a branch, or else its latest."""
        with self.repo.using() as repo:
            pull = _latest_from(repo, branch)
            return _pull(pull) if pull else None

    def open_with(self, marker: str) -> list[Pull]:
        """Returns the open pull requests that have a hidden marker in their description."""
        with self.repo.using() as repo:
            return [_pull(pull) for pull in repo.get_pulls(state="open") if marker in (pull.body or "")]

    def built_on(self, branch: str) -> str | None:
        """Returns the base of our latest commit on a branch, or None if a person has touched the branch."""
        with self.repo.using() as repo:
            tip = _tip(repo, branch)
            return tip.parents[0].sha if _is_ours(tip) else None

    def put(self, pull: PullRequest, base: BaseCommit) -> Pull:
        """Opens a pull request, or brings the one that is open on its branch up to date."""
        with self.repo.using() as repo:
            self._commit(repo, pull, base)
            earlier = _latest_from(repo, pull.branch)
            if earlier and earlier.state == "open":
                earlier.edit(title=pull.title, body=pull.body)
                return _pull(earlier)
            into = self.repo.base_branch or repo.default_branch
            return _pull(repo.create_pull(base=into, head=pull.branch, title=pull.title, body=pull.body))

    def rebase(self, pull: PullRequest, base: BaseCommit) -> None:
        """Makes the commit anew on another base. The description stays, since people may have added to it."""
        with self.repo.using() as repo:
            self._commit(repo, pull, base)

    def describe(self, number: int, old: PullRequest, new: PullRequest) -> None:
        """Rewrites our title and our part of a description. What a person has reworded or added stays."""
        with self.repo.using() as repo:
            pull = repo.get_pull(number)
            body = (pull.body or "").replace("\r\n", "\n").replace(old.body, new.body)
            pull.edit(title=new.title if pull.title == old.title else pull.title, body=body[:LONGEST_BODY])

    def changes_of(self, number: int, paths: Sequence[str]) -> list[FileChange]:
        """Returns some files as they were before and after our commit in a pull request, whose branch may be gone."""
        with self.repo.using() as repo:
            commit = _our_commit_under(repo, repo.get_pull(number).head.sha)
            changes = []
            for path in paths:
                before = _stored(repo, path, commit.parents[0].sha)
                after = _stored(repo, path, commit.sha)
                if after is None or after == before:
                    raise GpuWasteError(f"Someone rewrote what it did to {path}. Revert it on GitHub.")
                changes.append(FileChange(path=path, before=_text(before, path), after=_text(after, path) or ""))
            return changes

    def text_at(self, path: str, commit: str) -> str | None:
        """Returns a file's text at some commit, or None if there is no such file."""
        with self.repo.using() as repo:
            return _text(_stored(repo, path, commit), path)

    def ask_for_review(self, number: int, reviewers: Sequence[str]) -> None:
        """Asks users and teams to review, one at a time, since GitHub refuses a whole request for one unknown name."""
        for reviewer in reviewers:
            _, is_team, name = reviewer.removeprefix("@").rpartition("/")
            try:
                with self.repo.using(lazy=True) as repo:
                    # Read first, for its present address: PyGithub follows a renamed repository only when it reads.
                    pull = repo.get_pull(number).complete()
                    pull.create_review_request(**{"team_reviewers" if is_team else "reviewers": [name]})
            except GpuWasteError:
                log.warning("no review requested; see platform_reviewers and team_reviewers", reviewer=reviewer)

    def withdraw(self, number: int, notice: str) -> Pull:
        """Closes a pull request and marks it as withdrawn in one request, so that it is never taken
        for a person's no.
        """
        with self.repo.using() as repo:
            pull = repo.get_pull(number)
            if pull.state == "open":
                body = f"{notice}\n\n{WITHDRAWN}\n\n---\n\n{pull.body or ''}"
                pull.edit(title=f"{pull.title[:240]} (withdrawn)", body=body[:LONGEST_BODY], state="closed")
            return _pull(pull)

    def comment_once(self, number: int, text: str) -> None:
        """Adds a comment, unless the pull request has the same one already."""
        with self.repo.using() as repo:
            pull = repo.get_pull(number)
            if not any(comment.body == text for comment in pull.get_issue_comments()):
                pull.create_issue_comment(text)

    def _commit(self, repo: Repository, pull: PullRequest, base: BaseCommit) -> None:
        """Points the branch at a new commit that has the base's files with our changes.

        A branch that exists is only ever fast-forwarded, to a commit that also has the tip which was read as a parent.
        That is a compare-and-swap: if anyone has pushed meanwhile, GitHub refuses it.
        """
        parent = repo.get_git_commit(base.commit)
        elements = [_element(repo, change, base) for change in pull.files]
        elements += [InputGitTreeElement(path, "100644", "blob", sha=None) for path in pull.deleted]
        tree = repo.create_git_tree(elements, parent.tree)  # without the base tree, every other file is deleted
        message = f"{pull.title}\n\n{TRAILER.format(tree.sha)}"
        touched = GpuWasteError(f"Someone has committed to the branch {pull.branch}. Delete it, then try again.")

        ref = _ref(repo, pull.branch)
        if not ref:
            # No author is named, since GitHub then signs an App's commit.
            repo.create_git_ref(f"refs/heads/{pull.branch}", repo.create_git_commit(message, tree, [parent]).sha)
            return
        tip = repo.get_git_commit(ref.object.sha)
        if not _is_ours(tip):
            raise touched
        if tip.tree.sha == tree.sha and tip.parents[0].sha == base.commit:
            return  # an earlier try got this far
        try:
            ref.edit(repo.create_git_commit(message, tree, [parent, tip]).sha, force=False)
        except GithubException as error:
            if error.status == 422 and _tip(repo, pull.branch).sha != tip.sha:
                raise touched from None
            raise


def _ref(repo: Repository, branch: str) -> GitRef | None:
    try:
        return repo.get_git_ref(f"heads/{branch}").complete()
    except GithubException as error:
        if error.status == 404:
            return None
        raise


def _our_commit_under(repo: Repository, sha: str) -> GitCommit:
    """Returns the latest commit that we made, even if a person has amended it or committed on top."""
    for _ in range(MOST_COMMITS_ON_TOP):
        commit = repo.get_git_commit(sha)
        if not commit.parents:
            break
        if PROPOSED_BY in commit.message:
            return commit
        sha = commit.parents[0].sha
    raise GpuWasteError("Someone replaced gpuwaste's commit in that pull request. Revert it on GitHub.")


def _text(content: bytes | None, path: str) -> str | None:
    try:
        return None if content is None else content.decode()
    except UnicodeDecodeError:
        raise GpuWasteError(f"{path} is not UTF-8, so it must be changed by hand.") from None


def _element(repo: Repository, change: FileChange, base: BaseCommit) -> InputGitTreeElement:
    """Returns one changed file as an entry of a Git tree, after checking that it was read as it is stored."""
    # Git attributes can make an archive differ from what is stored, and then more than our lines would change.
    if _stored(repo, change.path, base.commit) != (None if change.before is None else change.before.encode()):
        raise GpuWasteError(f"Git attributes alter {change.path} on export, so it must be changed by hand.")
    mode = "100755" if change.path in base.executable else "100644"
    return InputGitTreeElement(change.path, mode, "blob", change.after)


def _stored(repo: Repository, path: str, commit: str) -> bytes | None:
    """Returns a file's bytes as Git has them, or None if there is no such file."""
    try:
        found = repo.get_contents(path, ref=commit)
    except GithubException as error:
        if error.status == 404:
            return None
        raise
    return b"" if isinstance(found, list) else found.decoded_content


def _tip(repo: Repository, branch: str) -> GitCommit:
    return repo.get_git_commit(repo.get_git_ref(f"heads/{branch}").object.sha)


def _is_ours(commit: GitCommit) -> bool:
    return commit.message.rstrip().endswith(TRAILER.format(commit.tree.sha))


def _latest_from(repo: Repository, branch: str) -> GitHubPull | None:
    pulls = repo.get_pulls(state="all", head=f"{repo.full_name.partition('/')[0]}:{branch}")
    return max(pulls, key=lambda pull: (pull.state == "open", pull.number), default=None)


def _pull(pull: GitHubPull) -> Pull:
    body = pull.body or ""
    is_open = pull.state == "open"
    is_declined = not (is_open or pull.merged_at or WITHDRAWN in body)
    declined_at = pull.closed_at if is_declined else None
    return Pull(pull.number, pull.html_url, pull.head.ref, body, is_open, pull.merged_at, declined_at)
