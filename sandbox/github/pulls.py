"""GitHub's REST endpoints for one repository's pull requests."""

from collections.abc import Callable
from urllib.parse import urlencode

from sandbox.github.repository import BOT_LOGIN, Pull, Repository
from sandbox.loopback import Json, Request, Response, json_response

Route = tuple[str, str, Callable[..., Response]]


class PullsApi:
    """The routes for pull requests. `link` gives the API's URL for a path, and `page_of` a pull request's web page."""

    def __init__(self, repository: Repository, link: Callable[[str], str], page_of: Callable[[Pull], str]) -> None:
        self._repository = repository
        self._link = link
        self._page_of = page_of
        self.routes: list[Route] = [
            ("GET", "/pulls", self._list),
            ("POST", "/pulls", self._open),
            ("GET", "/pulls/([0-9]+)", self._get),
            ("PATCH", "/pulls/([0-9]+)", self._edit),
            ("POST", "/pulls/([0-9]+)/requested_reviewers", self._request_review),
            ("GET", "/issues/([0-9]+)/comments", self._list_comments),
            ("POST", "/issues/([0-9]+)/comments", self._comment),
        ]

    def _list(self, request: Request) -> Response:
        pulls = [pull for pull in reversed(self._repository.pulls) if self._matches(pull, request.query)]
        page = int(request.query.get("page", 1))
        size = min(int(request.query.get("per_page", 30)), 100)
        following = f"{self._link('/pulls')}?{urlencode(request.query | {'page': str(page + 1)})}"
        headers = {"Link": f'<{following}>; rel="next"'} if page * size < len(pulls) else {}
        shown = pulls[(page - 1) * size : page * size]
        return json_response([self._json(pull) for pull in shown], headers=headers)

    def _matches(self, pull: Pull, query: dict[str, str]) -> bool:
        head = query.get("head", "")
        return (
            query.get("state", "open") in ("all", pull.state)
            and query.get("base", pull.base) == pull.base
            # GitHub ignores a head that does not name its owner, and lists everything.
            and (":" not in head or head == f"{self._repository.owner}:{pull.head}")
        )

    def _get(self, request: Request, number: str) -> Response:
        return json_response(self._json(self._repository.pull(int(number))))

    def _open(self, request: Request) -> Response:
        args = request.json()
        title = args.get("title", "")
        body = args.get("body") or ""
        pull = self._repository.open_pull(title, body, args["head"], args["base"], args.get("draft", False))
        return json_response(self._json(pull), 201)

    def _edit(self, request: Request, number: str) -> Response:
        pull = self._repository.pull(int(number))
        args = request.json()
        self._repository.reword(pull, args.get("title", pull.title), args.get("body", pull.body) or "")
        self._repository.set_state(pull, args.get("state", pull.state))
        return json_response(self._json(pull))

    def _request_review(self, request: Request, number: str) -> Response:
        pull = self._repository.pull(int(number))
        args = request.json()
        teams = [f"{self._repository.owner}/{team}" for team in args.get("team_reviewers", [])]
        self._repository.request_review(pull, [*args.get("reviewers", []), *teams])
        return json_response(self._json(pull), 201)

    def _list_comments(self, request: Request, number: str) -> Response:
        return json_response([{"body": body} for body in self._repository.pull(int(number)).comments])

    def _comment(self, request: Request, number: str) -> Response:
        self._repository.pull(int(number)).comments.append(request.json()["body"])
        return json_response(request.json(), 201)

    def _json(self, pull: Pull) -> Json:
        return {
            "id": pull.number,
            "number": pull.number,
            "title": pull.title,
            "body": pull.body or None,
            "state": pull.state,
            "draft": pull.draft,
            "merged": pull.merged,
            "merged_at": pull.closed_at if pull.merged else None,
            "closed_at": pull.closed_at,
            "user": {"login": BOT_LOGIN},
            "head": self._side(pull.head, self._repository.head_of(pull)),
            "base": self._side(pull.base, self._repository.git.branches[pull.base]),
            "url": self._link(f"/pulls/{pull.number}"),
            "issue_url": self._link(f"/issues/{pull.number}"),
            "html_url": self._page_of(pull),
        }

    def _side(self, branch: str, sha: str) -> Json:
        return {"ref": branch, "label": f"{self._repository.owner}:{branch}", "sha": sha}
