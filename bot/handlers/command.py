"""/gpuwaste. It is for every cluster that shares the app, unless its first word names one."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from slack_bolt import Ack, App

from bot.blocks import kit, report
from bot.blocks.kit import Block, Message
from bot.blocks.showback import showback
from bot.blocks.trail import trail
from bot.handlers.clicks import apology
from core.model.errors import GpuWasteError
from core.service.clicks.inbox import Inbox

# Slack refuses a message with more.
MOST_BLOCKS, MOST_CHARTS = 50, 2
CHART = "data_visualization"
LEFT_OUT = "There is no room for every cluster. To ask one, put its name first."
MOST_CHARACTERS = 600
VERBS = ("report", "decisions", "explain", "undo", "scan", "showback", "fit", "alerts", "wait")


def register(app: App, inbox: Inbox) -> None:
    @app.command("/gpuwaste")
    def command(ack: Ack, command: dict[str, Any]) -> None:
        # People paste names from a card, with its formatting.
        words = [word.strip("`*") for word in html.unescape(command.get("text", "")[:MOST_CHARACTERS]).split()]
        try:
            answer = _Asker(command["user_id"], command["user_name"], command["channel_id"]).ask(
                words, inbox.everyone()
            )
        except GpuWasteError as error:
            answer = report.note(apology(error))
        if answer:
            ack(text=answer.text, blocks=answer.blocks, response_type="ephemeral")
        else:
            ack()


@dataclass(frozen=True)
class _Asker:
    user: str
    user_name: str
    channel: str

    def ask(self, words: list[str], inboxes: Sequence[Inbox]) -> Message | None:
        if words and words[0].lower() not in VERBS and (named := [one for one in inboxes if one.cluster == words[0]]):
            words, inboxes = words[1:], named
        verb, name = words[0].lower() if words else "report", " ".join(words[1:])
        if verb not in VERBS or (verb == "explain" and not name) or (verb == "undo" and inboxes[1:]):
            return report.usage([one.cluster for one in inboxes])
        if verb in ("alerts", "wait"):  # the answer could overtake a word that it is coming
            for inbox in inboxes:
                inbox.ask("wait" if verb == "wait" else "alerts", name, self.user, self.channel)
            return None
        return _as_one([kit.signed(self._answer(verb, name, one), one.cluster) for one in inboxes])

    def _answer(self, verb: str, name: str, inbox: Inbox) -> Message:
        match verb:
            case "decisions":
                return trail(inbox.holds(), inbox.deeds())
            case "explain":
                inbox.ask_why(name, self.user, self.channel)
                return report.note(f"Looking at {name}…")
            case "showback":
                return showback(bill) if (bill := inbox.showback(name)) else report.report(None)
            case "fit":
                inbox.ask("fit", name, self.user, self.channel)
                return report.note("Looking…")
            case "scan":
                inbox.ask_for_scan(self.user, self.channel)
                return report.note("Scanning…")
            case "undo":
                who = {"user": self.user, "user_name": self.user_name, "channel": self.channel}
                inbox.record_click(button="undo", value=f"name:{name}", source="reply", **who)
                return report.note("Undoing…")
        return report.report(inbox.latest_report(), name)


def _as_one(answers: Sequence[Message]) -> Message:
    """Each is whole or left out, since its last block names its cluster. With too many charts, none has one."""
    kinds = [block["type"] for answer in answers for block in answer.blocks]
    dropped = CHART if kinds.count(CHART) > MOST_CHARTS else None
    blocks: list[Block] = []
    for answer in answers:
        its_own = [block for block in answer.blocks if block["type"] != dropped]
        if blocks and len(blocks) + len(its_own) >= MOST_BLOCKS:
            blocks += filter(None, [kit.small_print(LEFT_OUT)])
            break
        blocks += its_own
    return Message(answers[0].text, blocks[:MOST_BLOCKS])
