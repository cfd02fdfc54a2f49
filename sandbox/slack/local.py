"""The local Slack as its users see it: read the messages, press the buttons, type the command."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Self

from sandbox.loopback import Json, serving
from sandbox.slack.api import APP_TOKEN, BOT_TOKEN, Interaction, WebApi
from sandbox.slack.methods import SlackError
from sandbox.slack.sockets import DeliveryError, Sockets
from sandbox.slack.workspace import APP_ID, TEAM_ID, Conversation, Person, Workspace

COMMAND = "/gpuwaste"


class LocalSlack:
    """A workspace whose bot is a member of every channel.

    People are named by email. Where none is named, the actor is the person whose direct messages these
    are, or else the first of `people`.
    """

    bot_token = BOT_TOKEN
    app_token = APP_TOKEN

    def __init__(self, channels: Sequence[str] = (), people: Sequence[str] = ()) -> None:
        self.workspace = Workspace(channels, people or ["you@example.com"])
        self._api = WebApi(self.workspace)
        self._sockets = Sockets()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._api.socket_url = stack.enter_context(self._sockets.listening())
            self._url = stack.enter_context(serving(self._api.answer))
            self._servers = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._servers.close()

    @property
    def api_url(self) -> str:
        return f"{self._url}/api/"

    @property
    def connected(self) -> int:
        return len(self._sockets.connections)

    @property
    def calls(self) -> list[str]:
        """The name of every Web API method that was called, in order."""
        return list(self._api.calls)

    @property
    def scopes(self) -> list[str]:
        """The bot token's scopes. Change the list to change them."""
        return self._api.scopes

    @property
    def rejections(self) -> list[str]:
        """Why blocks were refused."""
        return list(self.workspace.rejections)

    @property
    def ephemerals(self) -> list[Json]:
        """Messages that only one person saw. `channel` and `user` hold the ids of where and who."""
        with self.workspace.lock:
            return deepcopy(self.workspace.ephemerals)

    def messages(self, channel_or_email: str) -> list[Json]:
        """Copies of a conversation's messages, oldest first."""
        with self.workspace.lock:
            return deepcopy(self._conversation(channel_or_email).messages)

    def user_id(self, email: str) -> str:
        return self._person(email).id

    def channel_id(self, channel_or_email: str) -> str:
        return self._conversation(channel_or_email).id

    def fail(self, method: str, error: str, times: int = 1) -> None:
        """Refuse the next calls of `method`.

        "ratelimited" answers 429 with Retry-After. "drop" performs the call, then hangs up without answering.
        """
        with self.workspace.lock:
            self._api.faults[method].extend([error] * times)

    def click(self, message: Json, label: str, user: str | None = None, nth: int = 0) -> None:
        """Press the nth button whose label starts with `label`, and wait for the acknowledgement.

        The button is taken from `message` as given, so an old copy stands for a screen that is out of date.
        """
        matching = [button for button in buttons(message) if button["text"]["text"].startswith(label)]
        if nth >= len(matching):
            labels = [button["text"]["text"] for button in buttons(message)]
            raise LookupError(f"The message has no button {nth} named {label!r}. It has {labels}.")
        self.press(message, matching[nth], user)

    def press(self, message: Json, button: Json, user: str | None = None) -> None:
        """Press one of `buttons(message)`."""
        conversation = self._conversation(message["channel"])
        person = self._actor(conversation, user)
        stored = conversation.message(message["ts"]) or self._ephemeral(message["ts"])
        payload = _block_actions(conversation, person, message, button)
        self._deliver("interactive", payload, Interaction(conversation, person, stored))

    def command(self, text: str, channel: str, user: str | None = None) -> None:
        """Type the slash command followed by `text`, and wait for the acknowledgement."""
        conversation = self._conversation(channel)
        interaction = Interaction(conversation, self._actor(conversation, user))
        answer = self._deliver("slash_commands", _slash_command(interaction, text), interaction)
        if answer.get("text") or answer.get("blocks"):
            self._show(interaction, answer)

    def _show(self, interaction: Interaction, answer: Json) -> None:
        try:
            with self.workspace.lock:
                self._api.respond(interaction, answer)
        except SlackError as error:
            raise DeliveryError(f"Slack refused the bot's answer: {'; '.join(error.args)}") from None

    def _deliver(self, kind: str, payload: Json, interaction: Interaction) -> Json:
        response_url = self._url + self._api.response_path(interaction)
        common = {"api_app_id": APP_ID, "response_url": response_url, "trigger_id": uuid.uuid4().hex}
        return self._sockets.deliver(kind, payload | common)

    def _ephemeral(self, ts: str) -> Json | None:
        return next((message for message in self.workspace.ephemerals if message["ts"] == ts), None)

    def _actor(self, conversation: Conversation, email: str | None) -> Person:
        return self._person(email) if email else conversation.person or self.workspace.people[0]

    def _person(self, email: str) -> Person:
        if person := self.workspace.person(email):
            return person
        raise LookupError(f"Nobody in the workspace has the address {email!r}.")

    def _conversation(self, key: str) -> Conversation:
        if conversation := self.workspace.find(key):
            return conversation
        raise LookupError(f"The workspace has no channel or person named {key!r}.")


def buttons(message: Json) -> Iterator[Json]:
    """A message's buttons in reading order, each with the id of its block."""
    for position, block in enumerate(message.get("blocks", [])):
        for element in [*block.get("elements", []), block.get("accessory") or {}]:
            if element.get("type") == "button":
                # Slack makes up the ids that the sender left out.
                yield {"action_id": "unnamed", **element, "block_id": block.get("block_id", f"b{position}")}


def _block_actions(conversation: Conversation, person: Person, message: Json, button: Json) -> Json:
    ephemeral = message.get("is_ephemeral", False)
    container = {"message_ts": message["ts"], "channel_id": conversation.id, "is_ephemeral": ephemeral}
    return {
        "type": "block_actions",
        "team": {"id": TEAM_ID, "domain": "local"},
        "user": {"id": person.id, "username": person.name, "name": person.name, "team_id": TEAM_ID},
        "channel": {"id": conversation.id, "name": _name_in_payloads(conversation)},
        "container": {"type": "message", **container},
        "actions": [button | {"action_ts": f"{time.time():.6f}"}],
        **({} if ephemeral else {"message": message}),  # Slack does not keep ephemeral messages
    }


def _slash_command(interaction: Interaction, text: str) -> Json:
    return {
        "command": COMMAND,
        "text": text,
        "team_id": TEAM_ID,
        "channel_id": interaction.conversation.id,
        "channel_name": _name_in_payloads(interaction.conversation),
        "user_id": interaction.person.id,
        "user_name": interaction.person.name,
    }


def _name_in_payloads(conversation: Conversation) -> str:
    return "directmessage" if conversation.person else conversation.name
