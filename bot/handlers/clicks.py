"""Buttons, menus and the form. What decides something is stored before it is acknowledged.

Bolt sends the acknowledgement when a listener returns. Without one, Slack itself shows that the click failed.
"""

import json
import re
from typing import Any

import structlog
from slack_bolt import Ack, App, Respond
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from bot import metrics
from bot.blocks import holds, kit, pages
from bot.blocks.report import note
from core.model.errors import GpuWasteError, UnavailableError
from core.service.clicks.inbox import Inbox

log = structlog.get_logger()

Json = dict[str, Any]
TRY_AGAIN = "gpuwaste cannot reach its store just now, so that may not have been recorded. Please try again."
GONE = "This is no longer on offer."
NO_FORM = "Slack did not open the form. Please try again."


def register(app: App, inbox: Inbox) -> None:
    def store(cluster: str, body: Json, **fields: Any) -> str | None:
        """What to tell the person, if it could not be."""
        user = body["user"]
        try:
            with metrics.CLICKS.time():
                inbox.of(cluster).record_click(user=user["id"], user_name=user.get("username", user["id"]), **fields)
        except GpuWasteError as error:
            metrics.CLICKS_NOT_STORED.inc()
            log.error("click not recorded", cause=str(error))
            return apology(error)
        return None

    @app.action(re.compile("^(approve|snooze|keep|undo|menu|acknowledge)$"))
    def click(ack: Ack, body: Json, action: Json, respond: Respond, client: WebClient) -> None:
        cluster, place = kit.cluster_of(action), _place(body)
        button, days, value = (
            action["selected_option"]["value"].split(":", 2)
            if action["action_id"] == "menu"
            else (action["action_id"], None, action["value"])
        )
        if f"{button}:{days}" == holds.FORM:
            trouble = open_form(client, body["trigger_id"], {"cluster": cluster, "value": value, **place})
        else:
            trouble = store(cluster, body, button=button, days=days, value=value, **place)
        if not trouble:
            ack()
        elif "response_url" in body:
            _answer(ack, respond, text=kit.escape(trouble), replace_original=False)
        else:  # the Home has nowhere to answer
            client.chat_postMessage(channel=body["user"]["id"], text=kit.escape(trouble))
            ack()

    def open_form(client: WebClient, trigger: str, context: dict[str, str]) -> str | None:
        try:
            if offer := inbox.of(context["cluster"]).offer(context["value"].partition(":")[0]):
                client.views_open(trigger_id=trigger, view=holds.form(offer.proposal, context))
        except GpuWasteError as error:
            return apology(error)
        except SlackApiError as error:  # a trigger lasts three seconds
            log.warning("form not opened", cause=str(error.response.get("error")))
            return NO_FORM
        return None if offer else GONE

    @app.view("hold")
    def submit(ack: Ack, body: Json, view: Json) -> None:
        context = json.loads(view["private_metadata"])
        if trouble := store(context.pop("cluster"), body, **context, **holds.answers(view)):
            ack(response_action="errors", errors={"length": trouble})  # the form stays open, with what was typed
        else:
            ack()

    @app.action(re.compile("^(findings|offers)_"))
    def turn_page(ack: Ack, body: Json, action: Json, respond: Respond) -> None:
        cluster, (id_, page) = kit.cluster_of(action), action["value"].split(":")
        try:
            if action["action_id"].startswith("offers"):
                message = pages.offers_page(id_, inbox.of(cluster).offers_on(id_), int(page))
            else:
                offer = inbox.of(cluster).offer(id_)
                message = pages.findings_page(offer, int(page)) if offer else note(GONE)
        except GpuWasteError as error:
            message = note(apology(error))
        in_place = _place(body)["source"] == "reply"
        _answer(ack, respond, **kit.signed(message, cluster)._asdict(), replace_original=in_place)

    @app.action("link")
    def follow_link(ack: Ack) -> None:
        ack()

    @app.event("app_home_opened")
    def home_opened(event: Json) -> None:
        if event.get("tab") == "home":
            inbox.ask_for_home(event["user"])


def apology(error: GpuWasteError) -> str:
    return TRY_AGAIN if isinstance(error, UnavailableError) else str(error)


def _answer(ack: Ack, respond: Respond, **message: Any) -> None:
    """The SDK raises nothing when Slack refuses a response."""
    if (reply := respond(response_type="ephemeral", **message)).status_code == 200:
        ack()
    else:
        log.warning("click not answered", status=reply.status_code, cause=str(reply.body)[:200])


def _place(body: Json) -> dict[str, str]:
    if "channel" not in body:
        return {"channel": "", "source": "home"}
    is_reply = body.get("container", {}).get("is_ephemeral")
    return {"channel": body["channel"]["id"], "source": "reply" if is_reply else "message"}
