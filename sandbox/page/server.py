"""Serves the page's files, and passes its clicks and commands on to the local Slack."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sandbox.github import LocalGitHub
from sandbox.loopback import Json, Request, Response, json_response, serving
from sandbox.page.pull import pull_request_html
from sandbox.slack import DeliveryError, LocalSlack
from sandbox.slack.controls import buttons
from sandbox.slack.payloads import COMMAND
from sandbox.slack.workspace import BOT_NAME, BOT_USER_ID, Conversation

STATIC = Path(__file__).parent / "static"
# Not the mimetypes module: it reads the machine's own tables, and some of those get .js wrong.
CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Cache-Control": "no-store",
    # Markdown tables align their columns with style attributes.
    "Content-Security-Policy": "default-src 'self'; style-src-attr 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
}
NOT_FOUND = Response(b"Not found", 404)


@contextmanager
def serving_page(slack: LocalSlack, github: LocalGitHub, port: int = 0) -> Iterator[str]:
    """Yield the page's address, and point links to pull requests at it.

    The visitor is the workspace's first person, and in direct messages the person they were sent to.
    """
    with serving(_Page(slack, github).answer, port) as address:
        github.html_url = address
        yield address


class _Page:
    def __init__(self, slack: LocalSlack, github: LocalGitHub) -> None:
        self._slack = slack
        self._github = github
        self._files = {f"/static/{file.name}": file for file in STATIC.glob("*.*") if file.suffix in CONTENT_TYPES}
        self._files["/"] = STATIC / "index.html"
        self._actions = {"/api/click": self._click, "/api/command": self._command}

    def answer(self, request: Request) -> Response:
        if request.method == "POST" and request.path in self._actions:
            response = _perform(self._actions[request.path], request)
        else:
            response = self._get(request.path) if request.method == "GET" else NOT_FOUND
        return replace(response, headers=HEADERS)

    def _get(self, path: str) -> Response:
        if path == "/api/workspace":
            return json_response(self._workspace())
        if file := self._files.get(path):
            return _document(file.read_bytes(), file.suffix)
        for pull in self._github.pulls:
            if path == f"/pull/{pull['number']}":
                html = pull_request_html(self._github.repo, pull, self._github.diff(pull["number"]))
                return _document(html.encode(), ".html")
        return NOT_FOUND

    def _workspace(self) -> Json:
        workspace = self._slack.workspace
        names = {person.id: person.name for person in workspace.people} | {BOT_USER_ID: BOT_NAME}
        return {
            "names": names | {channel.id: channel.name for channel in workspace.channels},
            "channels": [self._conversation(channel) for channel in workspace.channels],
            "directs": [self._conversation(direct) for direct in workspace.directs if direct.messages],
        }

    def _conversation(self, conversation: Conversation) -> Json:
        return {"id": conversation.id, "name": conversation.name, "messages": self._visible(conversation.id)}

    def _visible(self, conversation_id: str) -> list[Json]:
        whispers = [message for message in self._slack.ephemerals if message["channel"] == conversation_id]
        return sorted(self._slack.messages(conversation_id) + whispers, key=lambda message: message["ts"])

    def _click(self, args: Json) -> None:
        # Matched by content, not position: the bot may have rewritten the card since it was drawn.
        for message in self._visible(args["channel"]):
            for button in buttons(message):
                if message["ts"] == args["ts"] and args["button"].items() <= button.items():
                    self._slack.press(message, button)
                    return
        raise LookupError("That message has just changed. Look again, then press the button.")

    def _command(self, args: Json) -> None:
        command, _, text = args["text"].strip().partition(" ")
        if command != COMMAND:
            raise LookupError(f"Only the bot's command works here. Try {COMMAND} report")
        self._slack.command(text.strip(), args["channel"])


def _perform(action: Callable[[Json], None], request: Request) -> Response:
    if not request.is_json:  # browsers let other sites post forms here, but not JSON
        return json_response({"error": "Send JSON."}, 415)
    try:
        action(request.json())
    except (KeyError, ValueError, AttributeError):
        return json_response({"error": "The request is malformed."}, 400)
    except (LookupError, DeliveryError) as error:
        return json_response({"error": str(error)}, 409)
    return json_response({})


def _document(content: bytes, suffix: str) -> Response:
    return Response(content, content_type=f"{CONTENT_TYPES[suffix]}; charset=utf-8")
