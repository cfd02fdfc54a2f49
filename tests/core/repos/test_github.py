"""Whatever GitHub answers, the result is whole, or else an error of our own that says whether to try again."""

import gzip
import zlib

import pytest

from core.artifacts.formats import is_readable
from core.model.errors import GpuWasteError, UnavailableError
from core.model.remedies.offers import PullRequest
from core.model.remedies.proposals import FileChange
from core.repos.checks import check_repo
from core.repos.pulls import BaseCommit, Pulls
from core.repos.settings import RepoSettings
from gpuwaste.clients import github_repos
from gpuwaste.settings import Secrets
from sandbox.github import LocalGitHub
from sandbox.github.git import REGULAR, File, tarball
from sandbox.loopback import Response, json_response, serving

REPOSITORY = json_response({"default_branch": "main"})
ARCHIVE = tarball({name: File(b"a: b\n", REGULAR) for name in ("a.yaml", "b.yaml")}, "top")


def connect(url):
    secrets = Secrets(github_token=LocalGitHub.token, github_api_url=url)
    return github_repos(RepoSettings(repo="acme/gitops"), secrets)[0]


class Script:
    """A GitHub that gives these replies in turn."""

    def answer(self, request):
        self.requests.append(f"{request.method} {request.path}")
        return self.replies.pop(0)

    def __call__(self, *replies):
        self.replies, self.requests = list(replies), []
        return connect(self.url)


@pytest.fixture(scope="module")
def script():
    script = Script()
    with serving(script.answer) as script.url:
        yield script


def refusal(status, message, *errors, **headers):
    return json_response({"message": message, "errors": errors}, status, headers)


@pytest.mark.parametrize(
    "reply",
    [
        None,
        Response(),
        Response(b'{"number": 1, "sta'),
        Response(b"<html>Sign in</html>"),
        Response(status=302, headers={"Location": "/sign-in"}),
        Response(status=301, headers={"Location": "https:/another-scheme"}),
        Response(b"<html>Bad gateway</html>", 502),
        refusal(429, "Too many requests"),
        refusal(403, "API rate limit already exceeded", **{"X-RateLimit-Remaining": "0"}),
        refusal(403, "Slow down", **{"Retry-After": "60"}),
        refusal(422, "Validation Failed", {"message": "A pull request already exists for acme:x."}),
    ],
)
def test_what_may_pass_is_worth_another_try_and_is_not_sent_again_at_once(script, reply):
    for ask in (lambda repo: repo.head(), lambda repo: Pulls(repo).get(1)):
        with pytest.raises(UnavailableError):
            ask(script(reply))
        assert len(script.requests) == 1


@pytest.mark.parametrize(
    ("headers", "requests"),
    [
        ({"Retry-After": "60"}, 1),
        ({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(2**32)}, 1),
        ({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}, 2),
        ({"X-RateLimit-Remaining": "9", "X-RateLimit-Reset": str(2**32), "X-RateLimit-Limit": "9"}, 2),
    ],
)
def test_nothing_is_asked_until_a_rate_limit_has_ended(script, headers, requests):
    repo = script(*[refusal(429, "Slow down", **headers)] * 2)
    for _ in range(2):
        with pytest.raises(UnavailableError):
            repo.head()
    assert len(script.requests) == requests


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        (refusal(401, "Bad credentials"), "Check GITHUB_TOKEN."),
        (refusal(403, "Resource not accessible"), "needs write access to Contents and Pull requests."),
        (refusal(409, "Git Repository is empty."), "(Git Repository is empty.)."),
        (refusal(422, "Validation Failed", {"message": "No commits between a and b"}), "(No commits between a and b)."),
        (refusal(422, "Validation Failed", {"field": "base", "code": "invalid"}), "(base: invalid)."),
        (refusal(422, "Validation Failed", "Could not resolve to a node"), "(Could not resolve to a node)."),
    ],
)
def test_a_refusal_gives_githubs_reason_and_only_advice_that_fits(script, reply, ending):
    with pytest.raises(GpuWasteError) as raised:
        script(reply).head()
    assert raised.type is GpuWasteError
    assert str(raised.value).endswith(ending)


def read(script, archive):
    link = Response(status=302, headers={"Location": f"{script.url}/archive?token=secret"})
    return script(REPOSITORY, link, archive).read("commit", is_readable)


def cut_before_its_last_file():
    tar, packer = gzip.decompress(ARCHIVE), zlib.compressobj(wbits=31)
    return packer.compress(tar[: tar.index(b"top/b.yaml")]) + packer.flush(zlib.Z_FULL_FLUSH)


def test_a_whole_archive_gives_every_file(script):
    assert list(read(script, Response(ARCHIVE)).contents) == ["a.yaml", "b.yaml"]


@pytest.mark.parametrize(
    "archive", [Response(cut_before_its_last_file()), Response(), Response(b"<html>"), Response(status=404), None]
)
def test_part_of_an_archive_is_never_taken_for_the_repository(script, archive):
    with pytest.raises(UnavailableError) as raised:
        read(script, archive)
    assert "secret" not in str(raised.value)


def test_a_review_is_asked_for_at_a_renamed_repositorys_new_address(script):
    moved = f"{script.url}/repos/acme/renamed/pulls/1"
    replies = Response(status=301, headers={"Location": moved}), json_response({"url": moved}), json_response({}, 201)
    Pulls(script(*replies)).ask_for_review(1, ["acme/platform"])
    assert script.requests[-1] == "POST /repos/acme/renamed/pulls/1/requested_reviewers"


def test_a_pull_request_that_is_as_long_as_github_allows_can_still_be_withdrawn(github):
    pulls, change = Pulls(connect(github.api_url)), FileChange(path="a.yaml", before="a: 1\n", after="a: 0\n")
    longest = PullRequest(branch="ours", title="t" * 256, body="b" * 65_536, files=(change,))
    pull = pulls.withdraw(pulls.put(longest, BaseCommit(pulls.repo.head(), ())).number, "It woke.")
    assert (pull.is_open, pull.declined_at) == (False, None)


def proposal(title="Scale it down", before="a: 1\n"):
    files = (
        FileChange(path="a.yaml", before=before, after="a: 0\n"),
        FileChange(path="b.yaml", before=None, after="b:\n"),
    )
    return PullRequest(branch="ours", title=title, body="Why.", files=files)


@pytest.fixture
def github():
    with LocalGitHub(files={"a.yaml": "a: 1\n"}) as github:
        yield github


def test_putting_it_again_updates_the_open_pull_request_and_withdrawing_it_again_changes_nothing(github):
    pulls = Pulls(connect(github.api_url))
    base = BaseCommit(pulls.repo.head(), ())
    first, second = pulls.put(proposal(), base), pulls.put(proposal("Scale it to zero"), base)
    assert first.number == second.number
    assert pulls.withdraw(first.number, "It woke.").body == pulls.withdraw(first.number, "It woke again.").body
    assert [pull["title"] for pull in github.pulls] == ["Scale it to zero (withdrawn)"]


def test_a_file_that_git_stores_otherwise_than_it_was_read_is_not_committed(github):
    pulls = Pulls(connect(github.api_url))
    with pytest.raises(GpuWasteError, match=r"Git attributes alter a\.yaml"):
        pulls.put(proposal(before="a: 1\r\n"), BaseCommit(pulls.repo.head(), ()))
    assert github.branches == ["main"]


def test_a_push_between_reading_a_branch_and_updating_it_is_never_overwritten(github, monkeypatch):
    pulls = Pulls(connect(github.api_url))
    pulls.put(proposal(), BaseCommit(pulls.repo.head(), ()))
    github.push({"other.txt": "the base moves"})
    move_branch = github.repository.move_branch

    def push_first(*arguments):
        github.push({"notes.txt": "mine"}, "ours")
        move_branch(*arguments)

    monkeypatch.setattr(github.repository, "move_branch", push_first)
    with pytest.raises(GpuWasteError, match="Someone has committed"):
        pulls.rebase(proposal(), BaseCommit(pulls.repo.head(), ()))
    assert github.files("ours")["notes.txt"] == "mine"


@pytest.mark.parametrize(
    ("rules", "is_protected", "required"),
    [([], False, False), (["deletion"], False, False), (["required_signatures"], False, True), ([], True, None)],
)
def test_a_rule_that_requires_signed_commits_is_seen_or_said_to_be_hidden(github, rules, is_protected, required):
    github.repository.rules = rules
    github.repository.is_protected = is_protected
    repo = connect(github.api_url)
    assert repo.requires_signatures() is required
    *_, check = check_repo(repo, is_readable)
    assert ("GITHUB_APP_ID" in str(check)) is bool(required)
