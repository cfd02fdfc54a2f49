"""The local Slack as its users see it: read the messages, press the buttons, type the command."""

import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Self

from sandbox.loopback import Json, serving
from sandbox.slack import payloads
from sandbox.slack.api import APP_TOKEN, BOT_TOKEN, Interaction, WebApi
from sandbox.slack.arguments import SlackError
from sandbox.slack.controls import Entries, InputError, buttons, choices, filled_in, labelled
from sandbox.slack.sockets import DeliveryError, Sockets
from sandbox.slack.workspace import APP_ID, OUT_OF_REACH, READ_ONLY, Conversation, Person, Trigger, Workspace


class LocalSlack:
    """A workspace whose bot is a member of every channel.

    People are named by email. Where none is named, the actor is the person whose direct messages or view
    this is, or else the first of `people`.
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
        """Returns how many Socket Mode connections are open."""
        return len(self._sockets.connections)

    @property
    def calls(self) -> list[str]:
        """Returns the name of every Web API method that was called, in order."""
        return list(self._api.calls)

    @property
    def scopes(self) -> list[str]:
        """Returns the bot token's scopes. Change the list to change them."""
        return self._api.scopes

    @property
    def groups(self) -> dict[str, list[str]]:
        """Returns the emails in each user group, by its handle. Change the dict to change them."""
        return self.workspace.groups

    @property
    def members(self) -> dict[str, list[str]]:
        """Returns the emails in each channel, by its name. A channel that is not in the dict has everyone."""
        return self.workspace.members

    @property
    def time_zones(self) -> dict[str, str]:
        """Returns each person's IANA time zone, by email. Whoever is not in the dict is in UTC."""
        return self.workspace.time_zones

    @property
    def rejections(self) -> list[str]:
        """Returns every reason for which the bot's blocks and views have been refused so far."""
        return list(self.workspace.rejections)

    @property
    def ephemerals(self) -> list[Json]:
        """Returns copies of the messages that only one person saw. `channel` and `user` are ids: where, and who."""
        with self.workspace.lock:
            return deepcopy(self.workspace.ephemerals)

    def messages(self, channel_or_email: str) -> list[Json]:
        """Returns copies of a conversation's messages, oldest first."""
        with self.workspace.lock:
            return deepcopy(self._conversation(channel_or_email).messages)

    def modal(self, user: str | None = None) -> Json | None:
        """Returns a copy of the modal that the person has open, or None."""
        with self.workspace.lock:
            return deepcopy(self.workspace.modals.get(self._actor(user)))

    def home(self, user: str | None = None) -> Json | None:
        """Returns a copy of the person's Home tab, or None if the bot has published none."""
        with self.workspace.lock:
            return deepcopy(self.workspace.homes.get(self._actor(user)))

    def user_id(self, email: str) -> str:
        return self._person(email).id

    def channel_id(self, channel_or_email: str) -> str:
        return self._conversation(channel_or_email).id

    def fail(self, method: str, error: str, times: int = 1) -> None:
        """Makes the next calls of `method` fail with `error`.

        "ratelimited" answers 429 with Retry-After. "drop" performs the call, then hangs up without answering.
        """
        with self.workspace.lock:
            self._api.faults[method].extend([error] * times)

    def shut(self, channel: str, error: str) -> None:
        """Keeps the bot out of a channel until `reopen`. The error "restricted_action" only stops it from posting."""
        if error not in (*OUT_OF_REACH, READ_ONLY):
            raise ValueError(f"A channel cannot be shut with {error!r}.")
        self._conversation(channel).refusal = error

    def reopen(self, channel: str) -> None:
        self._conversation(channel).refusal = ""

    def hang_up(self) -> None:
        """Drops every socket, with no warning."""
        self._sockets.hang_up()

    def deafen(self) -> None:
        """Silences all sockets, old and new, until `hear`: they stay open, but get no hello, pong or delivery."""
        self._sockets.deafen()

    def hear(self) -> None:
        """Undoes `deafen`, and greets the sockets that connected meanwhile."""
        self._sockets.hear()

    def click(self, message: Json, label: str, user: str | None = None, nth: int = 0) -> None:
        """Presses the nth button whose label starts with `label`, and waits for the acknowledgement.

        `message` may also be a view. It is taken as given, so an old copy stands for a screen that is out of date.
        """
        self.press(message, labelled(buttons(message), label, nth), user)

    def choose(self, message: Json, label: str, user: str | None = None, nth: int = 0) -> None:
        """Chooses the nth overflow menu option whose label starts with `label`, and waits for the acknowledgement."""
        self.press(message, labelled(choices(message), label, nth), user)

    def press(self, message: Json, button: Json, user: str | None = None) -> None:
        """Presses one of `buttons(message)` or `choices(message)`, and waits for the acknowledgement."""
        if message.get("type") in ("home", "modal"):
            person = self._actor(user, self.workspace.viewer(message))
            self._deliver("interactive", payloads.view_action(person, message, button), person)
            return
        conversation = self._conversation(message["channel"])
        person = self._actor(user, conversation.person)
        stored = conversation.message(message["ts"]) or self._ephemeral(message["ts"])
        payload = payloads.message_action(conversation, person, message, button)
        self._deliver("interactive", payload | self._response_url(Interaction(conversation, person, stored)), person)

    def command(self, text: str, channel: str, user: str | None = None) -> None:
        """Types the slash command followed by `text`, and waits for the acknowledgement."""
        conversation = self._conversation(channel)
        person = self._actor(user, conversation.person)
        interaction = Interaction(conversation, person)
        payload = payloads.slash_command(conversation, person, text) | self._response_url(interaction)
        answer = self._deliver("slash_commands", payload, person)
        if answer.get("text") or answer.get("blocks"):
            self._show(interaction, answer)

    def submit(self, values: Entries, user: str | None = None) -> None:
        """Fills in the open modal by its labels, submits it, and waits for the acknowledgement.

        Raises InputError and leaves the modal open if Slack or the bot finds fault with an input.
        """
        person = self._actor(user)
        modal = self.modal(user)
        if modal is None:
            raise LookupError(f"{person.name} has no modal open.")
        answer = self._deliver("interactive", payloads.submission(person, modal, filled_in(modal, values)), person)
        if answer.get("response_action") == "errors":
            raise InputError(" ".join(answer["errors"].values()))
        self.workspace.close_modal(modal["id"])

    def open_home(self, user: str | None = None) -> None:
        """Opens the Home tab, and waits for the acknowledgement, which Bolt sends before its listener runs."""
        person = self._actor(user)
        self._sockets.deliver(
            "events_api", payloads.home_opened(self.workspace.direct(person), person, self.home(user))
        )

    def _show(self, interaction: Interaction, answer: Json) -> None:
        try:
            with self.workspace.lock:
                self._api.respond(interaction, answer)
        except SlackError as error:
            raise DeliveryError(f"Slack refused the bot's answer: {'; '.join(error.args)}") from None

    def _response_url(self, interaction: Interaction) -> Json:
        return {"response_url": self._url + self._api.response_path(interaction)}

    def _deliver(self, kind: str, payload: Json, person: Person) -> Json:
        """Sends the bot a payload with a new trigger id, and returns the payload of its acknowledgement."""
        trigger_id = uuid.uuid4().hex
        self.workspace.triggers[trigger_id] = Trigger(person)
        return self._sockets.deliver(kind, payload | {"api_app_id": APP_ID, "trigger_id": trigger_id})

    def _ephemeral(self, ts: str) -> Json | None:
        return next((message for message in self.workspace.ephemerals if message["ts"] == ts), None)

    def _actor(self, email: str | None, owner: Person | None = None) -> Person:
        """Returns the person with this email, or else `owner`, or else the workspace's first person."""
        return self._person(email) if email else owner or self.workspace.people[0]

    def _person(self, email: str) -> Person:
        if person := self.workspace.person(email):
            return person
        raise LookupError(f"Nobody in the workspace has the address {email!r}.")

    def _conversation(self, key: str) -> Conversation:
        if conversation := self.workspace.find(key):
            return conversation
        raise LookupError(f"The workspace has no channel or person named {key!r}.")
