"""Claude's Messages API with a script in place of the model, for the real SDK to talk to."""

import json
import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from sandbox.loopback import Json, Request, Response, json_response, serving

KEY = "local-anthropic-key"

Script = Callable[[Json], Json | str | int]
"""A function that plays the model.

It takes the candidate in the prompt, and returns the tool's arguments, a reply in words, or an HTTP error status.
"""


class LocalClaude:
    """A local Messages API that answers from `script`, and keeps the body of each request in `requests`."""

    key = KEY

    def __init__(self, script: Script) -> None:
        self.script = script
        self.stop_reason = "tool_use"
        self.requests: list[Json] = []

    def __enter__(self) -> Self:
        self._servers = ExitStack()
        self.url = self._servers.enter_context(serving(self._answer))
        return self

    def __exit__(self, *_: object) -> None:
        self._servers.close()

    def _answer(self, request: Request) -> Response:
        if request.path != "/v1/messages":
            return _error(404, "Not found")
        if request.token != KEY:
            return _error(401, "Invalid key")
        body = request.json()
        self.requests.append(body)
        if body["tool_choice"]["type"] != "auto":
            return _error(400, "Thinking may not be enabled when tool_choice forces tool use.")
        reply = self.script(json.loads(re.sub("</?candidate>", "", body["messages"][0]["content"])))
        return _error(reply, "Scripted") if isinstance(reply, int) else json_response(self._message(body, reply))

    def _message(self, body: Json, reply: Json | str) -> Json:
        call = {"type": "tool_use", "id": "toolu_1", "name": body["tools"][0]["name"], "input": reply}
        said = {"type": "text", "text": reply} if isinstance(reply, str) else call
        stop = "end_turn" if isinstance(reply, str) else self.stop_reason
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": [{"type": "thinking", "thinking": "", "signature": "s"}, said],
            "stop_reason": stop,
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }


def _error(status: int, message: str) -> Response:
    return json_response({"type": "error", "error": {"type": "api_error", "message": message}}, status)
