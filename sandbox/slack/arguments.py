"""Reading the arguments of a Web API call, and refusing it as Slack would."""

import json
from typing import Any

from sandbox.loopback import Json
from sandbox.slack.workspace import Person, Workspace

YES = (True, "1", "true")


class SlackError(Exception):
    """A refusal, under the name that Slack gives it."""

    def __init__(self, name: str, *details: str) -> None:
        super().__init__(name, *details)
        self.name = name
        self.details = details


def decoded(value: object, error: str) -> Any:
    """Returns a structured argument, parsed if it is text, and refuses the call with `error` if that is not JSON.

    Form-encoded requests carry their structured arguments as JSON text.
    """
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise SlackError(error) from None


def person_of(workspace: Workspace, key: str, error: str) -> Person:
    """Returns the person with this id or email, and refuses the call with `error` if there is none."""
    person = workspace.person(key)
    if person is None:
        raise SlackError(error)
    return person


def page(name: str, items: list[Json], args: Json, most: int) -> Json:
    """Returns the page of `items` that the call's cursor and limit ask for, under the key `name`."""
    cursor = args.get("cursor") or "from-0"
    offset = cursor.removeprefix("from-")
    if offset == cursor or not offset.isdecimal():
        raise SlackError("invalid_cursor")
    end = int(offset) + min(int(args.get("limit") or most), most)
    more = end < len(items)
    following = {"next_cursor": f"from-{end}" if more else ""}
    return {name: items[int(offset) : end], "has_more": more, "response_metadata": following}
