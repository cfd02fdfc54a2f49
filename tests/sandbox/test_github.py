"""The real PyGithub against the local GitHub."""

import io
import tarfile

import pytest
import requests
from github import Auth, Github, GithubException, InputGitTreeElement

from sandbox.github import LocalGitHub

FILES = {"apps/web.yaml": "kind: Deployment\r\nreplicas: 2\r\n", "bin/sync": "true", "logo.png": b"\x89PNG\xff"}
EDIT = {"apps/web.yaml": "kind: Deployment\r\nreplicas: 0\r\n"}


@pytest.fixture
def github():
    with LocalGitHub(repo="acme/gitops", files=FILES, modes={"bin/sync": "100755"}) as github:
        yield github


def connect(github, token=None):
    unhurried = {"seconds_between_requests": None, "seconds_between_writes": None, "retry": None}
    return Github(auth=Auth.Token(token or github.token), base_url=github.api_url, **unhurried)


@pytest.fixture
def repo(github):
    with connect(github) as client:
        yield client.get_repo("acme/gitops")


def commit(repo, files, on_base_tree=True):
    parent = repo.get_git_commit(repo.get_git_ref("heads/main").object.sha)
    elements = [InputGitTreeElement(path, "100644", "blob", content=text) for path, text in files.items()]
    tree = repo.create_git_tree(elements, parent.tree) if on_base_tree else repo.create_git_tree(elements)
    return repo.create_git_commit("Scale to zero", tree, [parent]).sha


def propose(repo, branch="fix/web", body="Why"):
    repo.create_git_ref(f"refs/heads/{branch}", commit(repo, EDIT))
    return repo.create_pull("main", branch, title="Scale web to zero", body=body)


def refusal(call, *args, **kwargs):
    with pytest.raises(GithubException) as raised:
        call(*args, **kwargs)
    return raised.value


def test_another_token_or_repository_is_refused(github):
    assert refusal(connect(github, "other").get_repo, "acme/gitops").status == 401
    assert refusal(connect(github).get_repo, "acme/gitops-old").status == 404


def test_a_pull_request_changes_only_its_own_branch_and_lines(github, repo):
    github.html_url = "https://example.com/acme/gitops"
    before = github.files()
    assert propose(repo).html_url == "https://example.com/acme/gitops/pull/1"
    assert [(p["number"], p["head"], p["state"], p["body"]) for p in github.pulls] == [(1, "fix/web", "open", "Why")]
    assert github.branches == ["main", "fix/web"]
    assert (github.files(), github.files("fix/web")) == (before, before | EDIT)
    assert github.modes("fix/web")["bin/sync"] == "100755"
    assert github.commits("fix/web") == ["Scale to zero", "Add the manifests"]
    assert github.diff(1).endswith("@@ -1,2 +1,2 @@\n kind: Deployment\r\n-replicas: 2\r\n+replicas: 0\r\n")


def test_a_diff_leaves_out_what_main_gained_later(github, repo):
    propose(repo)
    before = github.diff(1)
    github.push({"apps/new.yaml": "kind: Job\n", "logo.png": None})
    assert github.diff(1) == before
    assert sorted(github.files()) == ["apps/new.yaml", "apps/web.yaml", "bin/sync"]


def test_a_diff_shows_a_lost_mode_and_a_missing_newline(github, repo):
    repo.create_git_ref("refs/heads/fix", commit(repo, {"bin/sync": "true\n"}))
    repo.create_pull("main", "fix", title="End the line")
    assert "old mode 100755\nnew mode 100644\n" in github.diff(1)
    assert github.diff(1).endswith("-true\n\\ No newline at end of file\n+true\n")


def test_a_tree_without_a_base_drops_the_other_files(github, repo):
    repo.create_git_ref("refs/heads/fix", commit(repo, EDIT, on_base_tree=False))
    assert github.files("fix") == EDIT


def test_the_same_files_make_the_same_tree(repo):
    one, other = (repo.get_git_commit(commit(repo, EDIT)) for _ in range(2))
    assert one.sha != other.sha
    assert one.tree.sha == other.tree.sha


def test_trees_are_listed_by_level_or_whole(repo):
    top = repo.get_git_tree("main").tree
    assert [(entry.path, entry.type) for entry in top] == [("apps", "tree"), ("bin", "tree"), ("logo.png", "blob")]
    assert [(entry.path, entry.mode) for entry in repo.get_git_tree(top[1].sha).tree] == [("sync", "100755")]
    assert {entry.path for entry in repo.get_git_tree("main", recursive=True).tree} == {*FILES, "apps", "bin"}


def test_contents_are_read_at_a_ref(repo):
    propose(repo)
    assert repo.get_contents("apps/web.yaml", ref="fix/web").decoded_content == EDIT["apps/web.yaml"].encode()
    assert repo.get_contents("logo.png").decoded_content == FILES["logo.png"]
    assert [entry.path for entry in repo.get_contents("apps")] == ["apps/web.yaml"]
    assert refusal(repo.get_contents, "absent.yaml").status == 404


def test_the_tarball_has_one_top_folder(repo):
    download = requests.get(repo.get_archive_link("tarball", "main"), timeout=10)
    with tarfile.open(fileobj=io.BytesIO(download.content)) as tar:
        [top] = {name.partition("/")[0] for name in tar.getnames()}
        assert tar.extractfile(f"{top}/logo.png").read() == FILES["logo.png"]
        assert sum(member.isfile() for member in tar) == len(FILES)


def test_a_branch_moves_backwards_or_sideways_only_by_force(github, repo):
    ref = repo.create_git_ref("refs/heads/fix", repo.get_git_ref("heads/main").object.sha)
    ref.edit(commit(repo, EDIT))
    github.push({"notes.md": "Mine\n"}, branch="fix")
    assert refusal(ref.edit, commit(repo, EDIT)).data["message"] == "Update is not a fast forward"
    ref.edit(commit(repo, EDIT), force=True)
    assert "notes.md" not in github.files("fix")


@pytest.mark.parametrize(
    ("branch", "message"),
    [("main", "Reference already exists"), ("main/fix", "update failed"), ("a..b", "not a valid ref name")],
)
def test_a_branch_name_must_be_free_and_valid(repo, branch, message):
    error = refusal(repo.create_git_ref, f"refs/heads/{branch}", commit(repo, EDIT))
    assert error.status == 422
    assert message in error.data["message"]


def test_a_branch_has_one_open_pull_request_at_a_time(github, repo):
    propose(repo)
    error = refusal(repo.create_pull, "main", "acme:fix/web", title="Again")
    assert error.data["errors"][0]["message"] == "A pull request already exists for acme:fix/web."
    github.close(1)
    assert repo.create_pull("main", "fix/web", title="Again").number == 2


def test_a_pull_request_needs_a_branch_with_new_commits(repo):
    repo.create_git_ref("refs/heads/same", repo.get_git_ref("heads/main").object.sha)
    empty = refusal(repo.create_pull, "main", "same", title="Nothing")
    assert empty.data["errors"][0]["message"] == "No commits between main and same"
    assert refusal(repo.create_pull, "main", "absent", title="Nothing").data["errors"][0]["field"] == "head"


def test_a_body_has_a_limit(repo):
    assert propose(repo, "fits", "x" * 65_536).number == 1
    assert refusal(propose, repo, "overflows", "x" * 65_537).data["errors"][0]["field"] == "body"


def test_pull_requests_are_filtered_and_paged(github, repo):
    for number in range(1, 33):
        propose(repo, f"fix/{number}")
    github.close(2)
    assert [pull.number for pull in repo.get_pulls()] == [*range(32, 2, -1), 1]
    assert [pull.state for pull in repo.get_pulls(state="all", head="acme:fix/2")] == ["closed"]
    assert list(repo.get_pulls(head="acme:fix/2")) == []


def test_an_injected_failure_stops_only_the_matching_request(github, repo):
    github.fail("POST", "/pulls", 502)
    assert refusal(propose, repo).status == 502
    assert github.pulls == []
    assert repo.create_pull("main", "fix/web", title="Again").number == 1
