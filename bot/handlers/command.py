"""Handles /gpuwaste. A command is for every cluster that shares the app, unless its first word names one."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from slack_bolt import Ack, App

from bot.blocks import kit
from bot.blocks.answers import report
from bot.blocks.answers.showback import showback
from bot.blocks.kit import Block, Message
from bot.handlers.clicks import apology
from core.model.errors import GpuWasteError, QuestionError
from core.service.clicks.inbox import Inbox

# Slack refuses a message with more.
MOST_BLOCKS = 50
MOST_CHARTS = 2
CHART = "data_visualization"
LEFT_OUT = "There is no room for every cluster. To ask one, put its name first."
MOST_CHARACTERS = 600
# Slack may make a link of an owner's email address.
LINK = re.compile(r"<mailto:([^|>]*)[^>]*>")
VERBS = ("report", "decisions", "explain", "undo", "restore", "scan", "showback", "fit", "alerts", "wait")


def register(app: App, inbox: Inbox) -> None:
    @app.command("/gpuwaste")
    def command(ack: Ack, command: dict[str, Any]) -> None:
        # People paste names from a card, with its formatting.
        text = LINK.sub(r"\1", command.get("text", "")[:MOST_CHARACTERS])
        words = [word.strip("`*") for word in html.unescape(text).split()]
        asker = _Asker(command["user_id"], command["user_name"], command["channel_id"])
        try:
            answer = asker.ask(words, inbox.of_all_clusters())
        except GpuWasteError as error:
            answer = kit.note(apology(error))
        if answer:
            ack(text=answer.text, blocks=answer.blocks, response_type="ephemeral")
        else:
            ack()


@dataclass(frozen=True)
class _Asker:
    """The person who typed the command, and where."""

    user: str
    user_name: str
    channel: str

    def ask(self, words: list[str], inboxes: Sequence[Inbox]) -> Message | None:
        """Returns the immediate answer to a command, or None if the only answer is the one that a worker will send."""
        if words and words[0].lower() not in VERBS:
            named = [inbox for inbox in inboxes if inbox.cluster == words[0]]
            if named:
                inboxes = named
                words = words[1:]
        verb = words[0].lower() if words else "report"
        rest = " ".join(words[1:])

        if verb not in VERBS or (verb == "explain" and not rest) or (verb in ("undo", "restore") and len(inboxes) > 1):
            return report.usage([inbox.cluster for inbox in inboxes])
        answers = []
        for inbox in inboxes:
            try:
                answer = self._answer(verb, rest, inbox)
            except QuestionError as error:  # another cluster may know the name
                answer = kit.note(str(error))
            if answer:
                answers.append(kit.signed(answer, inbox.cluster))
        return _as_one(answers) if answers else None

    def _answer(self, verb: str, name: str, inbox: Inbox) -> Message | None:
        """Returns one cluster's answer from what is stored, or else queues the work.

        Slack cannot edit this answer, so a "Looking…" would stay beside the real one. Only a scan is slow enough.
        """
        match verb:
            case "report":
                latest = inbox.latest_report()
                holds = inbox.standing_holds()
                if latest and name:
                    return report.named_report(latest, inbox.report_named(name, latest), holds)
                return report.report(latest, holds)
            case "showback" if not inbox.asks_for_a_month(name):
                bill = inbox.showback(name)
                return showback(bill) if bill else report.report(None)
            case "scan":
                inbox.ask_for_scan(self.user, self.channel)
                return kit.note("A scan has been asked for. Its result will follow here.")
            case "explain":
                inbox.ask_why(name, self.user, self.channel)
            case "undo" | "restore":
                who = {"user": self.user, "user_name": self.user_name, "channel": self.channel}
                inbox.record_click(button=verb, value=f"name:{name}", source="reply", **who)
            case "alerts" | "decisions" | "fit" | "showback" | "wait":
                inbox.ask(verb, name, self.user, self.channel)
        return None


def _as_one(answers: Sequence[Message]) -> Message:
    """Joins the clusters' answers into one message that is within Slack's limits.

    Each answer is whole or left out, since its last block names its cluster. With too many charts, none has one.
    """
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
