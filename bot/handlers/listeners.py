"""The buttons and the slash command."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

import structlog
from slack_bolt import Ack, App, Respond

from bot.blocks import report
from core.model.errors import GpuWasteError
from core.service.inbox import Inbox

log = structlog.get_logger()

BUTTONS = re.compile("^(approve|snooze|keep|undo)$")
NOT_RECORDED = "gpuwaste cannot reach its store just now, so nothing was recorded. Please try again."


def register(app: App, inbox: Inbox, clock: Callable[[], datetime]) -> None:
    @app.action(BUTTONS)
    def click(ack: Ack, body: dict[str, Any], action: dict[str, Any], respond: Respond) -> None:
        user = body["user"]
        try:
            inbox.record_click(
                action["action_id"],
                action["value"],
                user["id"],
                user.get("username", user["id"]),
                body["channel"]["id"],
                clock(),
            )
        except GpuWasteError as error:
            log.error("click not recorded", cause=str(error))
            ack()
            respond(text=NOT_RECORDED, response_type="ephemeral", replace_original=False)
        else:
            ack()

    @app.command("/gpuwaste")
    def command(ack: Ack, command: dict[str, Any]) -> None:
        try:
            asks_for_report = command.get("text", "").strip().lower() in ("report", "")
            answer = report.report(inbox.latest_report()) if asks_for_report else report.usage()
        except GpuWasteError as error:
            answer = report.note(str(error))
        ack(text=answer.text, blocks=answer.blocks, response_type="ephemeral")
