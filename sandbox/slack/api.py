"""Slack over HTTP: tokens, injected faults, and the response URLs that clicks and commands hand out."""

import uuid
from collections import defaultdict, deque
from dataclasses import dataclass
from urllib.parse import parse_qsl

from sandbox.loopback import Json, Request, Response, json_response
from sandbox.slack.arguments import SlackError
from sandbox.slack.chat import content_of
from sandbox.slack.methods import METHODS
from sandbox.slack.workspace import Conversation, Person, Workspace

BOT_TOKEN = "xoxb-local"
APP_TOKEN = "xapp-local"
OPEN_SOCKET = "apps.connections.open"
USES_OF_A_RESPONSE_URL = 5
# Reported with every answer, as Slack does, but not enforced.
SCOPES = (
    *("chat:write", "commands", "im:write", "users:read", "users:read.email", "usergroups:read"),
    *("channels:read", "groups:read", "channels:history", "groups:history", "im:history"),
)


@dataclass
class Interaction:
    """One click or command: who made it, where, and on which message."""

    conversation: Conversation
    person: Person
    message: Json | None = None
    responses: int = 0


class WebApi:
    """Slack's HTTP side, which answers Web API calls and posts to response URLs, and fails where `faults` says."""

    def __init__(self, workspace: Workspace) -> None:
        self.socket_url = ""
        self.scopes = list(SCOPES)
        self.calls: list[str] = []
        self.faults: defaultdict[str, deque[str]] = defaultdict(deque)
        self._workspace = workspace
        self._interactions: dict[str, Interaction] = {}

    def response_path(self, interaction: Interaction) -> str:
        """Returns a new URL path at which the bot can answer this interaction."""
        path = f"/responses/{uuid.uuid4().hex}"
        self._interactions[path] = interaction
        return path

    def respond(self, interaction: Interaction, args: Json) -> None:
        """Shows the bot's answer to an interaction.

        Only the person who acted sees it, unless the bot asks otherwise.
        """
        content = content_of(self._workspace, args)
        if args.get("replace_original") and interaction.message:
            self._workspace.rewrite(interaction.message, content)
        elif args.get("response_type") == "in_channel":
            self._workspace.post(interaction.conversation, content)
        else:
            self._workspace.whisper(interaction.conversation, interaction.person, content)

    def answer(self, request: Request) -> Response | None:
        with self._workspace.lock:
            if request.path.startswith("/api/"):
                return self._answer_method(request.path.removeprefix("/api/"), request)
            return self._answer_response_url(request)

    def _answer_method(self, method: str, request: Request) -> Response | None:
        """Returns the answer to a Web API call, or None if an injected fault drops it after the call is performed."""
        self.calls.append(method)
        fault = self.faults[method].popleft() if self.faults[method] else None
        if fault == "ratelimited":
            return _refusal(SlackError(fault), 429, {"Retry-After": "1"})
        if fault not in (None, "drop"):
            return _refusal(SlackError(str(fault)))
        try:
            response = json_response(
                {"ok": True, **self._call(method, request)}, headers={"X-OAuth-Scopes": ",".join(self.scopes)}
            )
        except SlackError as error:
            response = _refusal(error)
        return None if fault == "drop" else response

    def _call(self, method: str, request: Request) -> Json:
        if method != OPEN_SOCKET and method not in METHODS:
            raise SlackError("unknown_method")
        args = _arguments(request)
        _check_token(request.token or args.get("token"), APP_TOKEN if method == OPEN_SOCKET else BOT_TOKEN)
        return {"url": self.socket_url} if method == OPEN_SOCKET else METHODS[method](self._workspace, args)

    def _answer_response_url(self, request: Request) -> Response:
        interaction = self._interactions.get(request.path)
        if interaction is None:
            return _refusal(SlackError("expired_url"), 404)
        interaction.responses += 1
        if interaction.responses > USES_OF_A_RESPONSE_URL:
            return _refusal(SlackError("used_url"), 404)
        try:
            self.respond(interaction, _arguments(request))
        except SlackError as error:
            return _refusal(error, 400)
        return json_response({"ok": True})


def _check_token(given: str | None, expected: str) -> None:
    if not given:
        raise SlackError("not_authed")
    if given != expected:
        raise SlackError("invalid_auth")


def _arguments(request: Request) -> Json:
    try:
        return request.query | (request.json() if request.is_json else dict(parse_qsl(request.body.decode())))
    except ValueError:
        raise SlackError("invalid_json") from None


def _refusal(error: SlackError, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    details = {"errors": error.details} if error.details else {}
    return json_response({"ok": False, "error": error.name, **details}, status, headers)
