"""What the page's visitor sees of the local Slack, and what they can do in it."""

from sandbox.loopback import Json
from sandbox.slack import LocalSlack
from sandbox.slack.controls import buttons, choices
from sandbox.slack.payloads import COMMAND
from sandbox.slack.workspace import BOT_NAME, BOT_USER_ID, Conversation, Person


class Visitor:
    """The person at the demo page. Each action takes the JSON that the page posts for it."""

    def __init__(self, slack: LocalSlack) -> None:
        self._slack = slack

    def screen(self) -> Json:
        """Returns everything that the page draws: names by id, conversations, and each person's views."""
        workspace = self._slack.workspace
        names = {person.id: person.name for person in workspace.people} | {BOT_USER_ID: BOT_NAME}
        visitor, *others = workspace.people
        return {
            "names": names | {channel.id: channel.name for channel in workspace.channels},
            "channels": [self._conversation(channel) for channel in workspace.channels],
            "directs": [self._conversation(direct) for direct in workspace.directs if direct.messages],
            "people": [self._views(visitor), *(self._views(p) for p in others if workspace.direct(p).messages)],
        }

    def click(self, args: Json) -> None:
        """Presses a button or a menu option. Raises LookupError if the message or view no longer has it."""
        if "view" in args:
            read_view = {"home": self._slack.home, "modal": self._slack.modal}[args["view"]]
            shown = [read_view(args["user"]) or {}]
        else:
            shown = [message for message in self._visible(args["channel"]) if message["ts"] == args["ts"]]
        # Matched by content, not position: the bot may have rewritten the card since it was drawn.
        pressed = {key: value for key, value in args["button"].items() if key != "block_id"}
        for surface in shown:
            for control in (*buttons(surface), *choices(surface)):
                if pressed.items() <= control.items():
                    self._slack.press(surface, control | args["button"])  # Slack too sends the block id that was seen
                    return
        raise LookupError("That message has just changed. Look again, then press the button.")

    def command(self, args: Json) -> None:
        command, _, text = args["text"].strip().partition(" ")
        if command != COMMAND:
            raise LookupError(f"Only the bot's command works here. Try {COMMAND} report")
        self._slack.command(text.strip(), args["channel"])

    def open_home(self, args: Json) -> None:
        self._slack.open_home(args["user"])

    def submit(self, args: Json) -> None:
        self._slack.submit(args["values"], args["user"])

    def cancel(self, args: Json) -> None:
        self._slack.workspace.close_modal(args["id"])

    def _views(self, person: Person) -> Json:
        home = self._slack.home(person.email)
        modal = self._slack.modal(person.email)
        return {"id": person.id, "name": person.name, "home": home, "modal": modal}

    def _conversation(self, conversation: Conversation) -> Json:
        return {"id": conversation.id, "name": conversation.name, "messages": self._visible(conversation.id)}

    def _visible(self, conversation_id: str) -> list[Json]:
        """Returns a conversation's messages, ephemeral ones too: oldest first, but with replies after their parent."""
        whispers = [message for message in self._slack.ephemerals if message["channel"] == conversation_id]
        messages = self._slack.messages(conversation_id) + whispers
        return sorted(messages, key=lambda message: (message.get("thread_ts", message["ts"]), message["ts"]))
