"""GitHub's REST endpoints for one repository: its files, commits and branches."""

import base64
import re
from urllib.parse import quote

from sandbox.github.git import FOLDER, Commit, Entry, tarball
from sandbox.github.pulls import PullsApi, Route
from sandbox.github.repository import BOT_LOGIN, DEFAULT_BRANCH, GitHubError, Pull, Repository
from sandbox.loopback import Json, Request, Response, json_response

TOKEN = "local-github-token"
INLINE_CONTENT_LIMIT = 1024 * 1024  # larger files come with empty content


class RestApi:
    """The REST API of one repository, which routes each request and answers in GitHub's JSON."""

    def __init__(self, repository: Repository) -> None:
        self.url = ""
        self.html_url = ""
        self._repository = repository
        self._git = repository.git
        self._routes: list[Route] = [
            ("GET", "", self._get_repository),
            ("GET", "/git/refs?/heads/(.+)", self._get_ref),
            ("PATCH", "/git/refs/heads/(.+)", self._patch_ref),
            ("POST", "/git/refs", self._post_ref),
            ("GET", "/git/commits/(.+)", self._get_commit),
            ("POST", "/git/commits", self._post_commit),
            ("GET", "/git/trees/(.+)", self._get_tree),
            ("POST", "/git/trees", self._post_tree),
            ("GET", "/rules/branches/(.+)", self._get_rules),
            ("GET", "/branches/([^/]+)", self._get_branch),
            ("GET", "/contents/(.*)", self._get_contents),
            ("GET", "/tarball/?(.*)", self._get_tarball),
            *PullsApi(repository, self._link, self.pull_link).routes,
        ]

    def answer(self, request: Request) -> Response:
        try:
            return self._route(request)
        except GitHubError as error:
            return json_response(error.body, error.status)
        except KeyError as missing:
            return json_response({"message": f"Invalid request.\n\n{missing} wasn't supplied."}, 422)
        except ValueError:
            return json_response({"message": "Problems parsing JSON"}, 400)

    def _route(self, request: Request) -> Response:
        if request.path.startswith("/archives/"):  # like GitHub's, the link works without the token
            return self._archive(request.path.rpartition("/")[2])
        if request.token != TOKEN:
            raise GitHubError(401, "Bad credentials")
        prefix = f"/repos/(?i:{re.escape(self._repository.full_name)})"
        for method, pattern, handler in self._routes:
            if method != request.method:
                continue
            if match := re.fullmatch(prefix + pattern, request.path):
                return handler(request, *match.groups())
        raise GitHubError(404, "Not Found")

    def _link(self, path: str = "") -> str:
        return f"{self.url}/repos/{self._repository.full_name}{quote(path)}"

    def _commit_at(self, ref: str | None) -> Commit:
        if commit := self._git.resolve(ref or DEFAULT_BRANCH):
            return commit
        raise GitHubError(404, f"No commit found for the ref {ref}")

    def _get_repository(self, request: Request) -> Response:
        repository = self._repository
        names = {"name": repository.name, "full_name": repository.full_name}
        state = {"default_branch": DEFAULT_BRANCH, "archived": False, "permissions": {"pull": True, "push": True}}
        links = {"url": self._link(), "html_url": self.html_url}
        return json_response({"id": 1, "owner": {"login": repository.owner}, **names, **state, **links})

    def _get_rules(self, request: Request, branch: str) -> Response:
        return json_response([{"type": rule} for rule in self._repository.rules if branch == DEFAULT_BRANCH])

    def _get_branch(self, request: Request, branch: str) -> Response:
        is_protected = self._repository.is_protected and branch == DEFAULT_BRANCH
        protection = {"protected": is_protected, "protection_url": self._link(f"/branches/{branch}/protection")}
        return json_response(
            {"name": branch, "commit": self._pointer("commits", self._commit_at(branch).sha)} | protection
        )

    def _get_ref(self, request: Request, branch: str) -> Response:
        if branch not in self._git.branches:
            raise GitHubError(404, "Not Found")
        return json_response(self._ref(branch))

    def _patch_ref(self, request: Request, branch: str) -> Response:
        args = request.json()
        self._repository.move_branch(branch, args["sha"], args.get("force", False))
        return json_response(self._ref(branch))

    def _post_ref(self, request: Request) -> Response:
        args = request.json()
        return json_response(self._ref(self._repository.create_branch(args["ref"], args["sha"])), 201)

    def _ref(self, branch: str) -> Json:
        target = {"type": "commit", **self._pointer("commits", self._git.branches[branch])}
        return {"ref": f"refs/heads/{branch}", "url": self._link(f"/git/refs/heads/{branch}"), "object": target}

    def _pointer(self, kind: str, sha: str) -> Json:
        """Returns the id and the URL by which GitHub refers to a commit or a tree."""
        return {"sha": sha, "url": self._link(f"/git/{kind}/{sha}")}

    def _get_commit(self, request: Request, sha: str) -> Response:
        if sha not in self._git.commits:
            raise GitHubError(404, "Not Found")
        return json_response(self._commit(self._git.commits[sha]))

    def _post_commit(self, request: Request) -> Response:
        args = request.json()
        author = args.get("author", {}).get("name", BOT_LOGIN)
        commit = self._repository.create_commit(args["message"], args["tree"], args.get("parents", []), author)
        return json_response(self._commit(commit), 201)

    def _commit(self, commit: Commit) -> Json:
        return self._pointer("commits", commit.sha) | {
            "message": commit.message,
            "author": {"name": commit.author, "email": f"{commit.author}@example.com"},
            "tree": self._pointer("trees", commit.tree),
            "parents": [self._pointer("commits", parent) for parent in commit.parents],
        }

    def _get_tree(self, request: Request, ref: str) -> Response:
        sha = ref if ref in self._git.trees else self._commit_at(ref).tree
        return json_response(self._tree(sha, recursive="recursive" in request.query))

    def _post_tree(self, request: Request) -> Response:
        args = request.json()
        sha = self._repository.create_tree(args["tree"], args.get("base_tree"))
        return json_response(self._tree(sha, recursive=False), 201)

    def _tree(self, sha: str, recursive: bool) -> Json:
        entries = [self._tree_entry(entry) for entry in self._git.listing(sha, recursive)]
        return self._pointer("trees", sha) | {"tree": entries, "truncated": False}

    def _tree_entry(self, entry: Entry) -> Json:
        common = {"path": entry.path, "mode": entry.mode, "sha": entry.sha}
        if entry.mode == FOLDER:
            return common | {"type": "tree"}
        return common | {"type": "blob", "size": len(self._git.blobs[entry.sha])}

    def _get_contents(self, request: Request, path: str) -> Response:
        root = Entry("", FOLDER, self._commit_at(request.query.get("ref")).tree)
        entry = next((e for e in [root, *self._git.listing(root.sha, recursive=True)] if e.path == path), None)
        if entry is None:
            raise GitHubError(404, "Not Found")
        if entry.mode == FOLDER:
            inside = self._git.listing(entry.sha, prefix=f"{path}/" if path else "")
            return json_response([self._contents_entry(child) for child in inside])
        return json_response(self._contents_entry(entry) | _inline_content(self._git.blobs[entry.sha]))

    def _contents_entry(self, entry: Entry) -> Json:
        names = {"name": entry.path.rpartition("/")[2], "url": self._link(f"/contents/{entry.path}")}
        return self._tree_entry(entry) | names | {"type": "dir" if entry.mode == FOLDER else "file"}

    def _get_tarball(self, request: Request, ref: str) -> Response:
        link = f"{self.url}/archives/{self._repository.full_name}/{self._commit_at(ref).sha}"
        return Response(status=302, headers={"Location": link})

    def _archive(self, sha: str) -> Response:
        files = self._git.files(self._commit_at(sha).sha)
        top_folder = f"{self._repository.owner}-{self._repository.name}-{sha[:7]}"
        return Response(tarball(files, top_folder), content_type="application/x-gzip")

    def pull_link(self, pull: Pull) -> str:
        """Returns the address of the pull request's web page."""
        return f"{self.html_url.rstrip('/')}/pull/{pull.number}"


def _inline_content(content: bytes) -> Json:
    if len(content) > INLINE_CONTENT_LIMIT:
        return {"encoding": "none", "content": ""}
    return {"encoding": "base64", "content": base64.encodebytes(content).decode()}
