"""Serves the page's files, and passes its clicks and commands on to the local Slack."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sandbox.github import LocalGitHub
from sandbox.loopback import Json, Request, Response, json_response, serving
from sandbox.page.pull import pull_request_html
from sandbox.page.visitor import Visitor
from sandbox.slack import DeliveryError, LocalSlack
from sandbox.slack.controls import InputError

STATIC = Path(__file__).parent / "static"
MANUAL = Path(__file__).parents[2] / "docs"
# Not the mimetypes module: it reads the machine's own tables, and some of those get .js wrong.
CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".md": "text/plain",
}
HEADERS = {
    "Cache-Control": "no-store",
    # Markdown tables align their columns with style attributes.
    "Content-Security-Policy": "default-src 'self'; style-src-attr 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
}
NOT_FOUND = Response(b"Not found", 404)


@contextmanager
def serving_page(slack: LocalSlack, github: LocalGitHub, port: int = 0) -> Iterator[str]:
    """Serves the page, yields its address, and points links to pull requests at it.

    The visitor is the workspace's first person, and in direct messages the person they were sent to.
    """
    with serving(_Page(slack, github).answer, port) as address:
        github.html_url = address
        yield address


class _Page:
    def __init__(self, slack: LocalSlack, github: LocalGitHub) -> None:
        self._visitor = visitor = Visitor(slack)
        self._github = github
        self._files = {f"/static/{file.name}": file for file in STATIC.glob("*.*") if file.suffix in CONTENT_TYPES}
        self._files |= {f"/docs/{file.name}": file for file in MANUAL.glob("*.md")}
        self._files["/"] = STATIC / "index.html"
        self._actions = {
            "/api/click": visitor.click,
            "/api/command": visitor.command,
            "/api/home": visitor.open_home,
            "/api/submit": visitor.submit,
            "/api/cancel": visitor.cancel,
            "/api/merge": lambda args: github.merge(self._open_pull(args["number"])),
            "/api/close": lambda args: github.close(self._open_pull(args["number"])),
        }

    def _open_pull(self, number: int) -> int:
        """Returns a pull request's number, or raises LookupError if it is not open."""
        if not any(pull["number"] == number and pull["state"] == "open" for pull in self._github.pulls):
            raise LookupError("This pull request is no longer open. Reload the page.")
        return number

    def answer(self, request: Request) -> Response:
        if request.method == "POST" and request.path in self._actions:
            response = _perform(self._actions[request.path], request)
        else:
            response = self._get(request.path) if request.method == "GET" else NOT_FOUND
        return replace(response, headers=HEADERS)

    def _get(self, path: str) -> Response:
        if path == "/api/workspace":
            return json_response(self._visitor.screen())
        if file := self._files.get(path):
            return _document(file.read_bytes(), file.suffix)
        for pull in self._github.pulls:
            if path == f"/pull/{pull['number']}":
                html = pull_request_html(self._github.repo, pull, self._github.diff(pull["number"]))
                return _document(html.encode(), ".html")
        return NOT_FOUND


def _perform(action: Callable[[Json], None], request: Request) -> Response:
    """Runs one of the visitor's actions with the request's JSON, and turns a failure into an HTTP error."""
    if not request.is_json:  # browsers let other sites post forms here, but not JSON
        return json_response({"error": "Send JSON."}, 415)
    try:
        action(request.json())
    except InputError as error:
        return json_response({"error": str(error)}, 422)
    except (KeyError, TypeError, ValueError, AttributeError):
        return json_response({"error": "The request is malformed."}, 400)
    except (LookupError, DeliveryError) as error:
        return json_response({"error": str(error)}, 409)
    return json_response({})


def _document(content: bytes, suffix: str) -> Response:
    return Response(content, content_type=f"{CONTENT_TYPES[suffix]}; charset=utf-8")
