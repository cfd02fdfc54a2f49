"""Handles buttons, menus and the form. What decides something is stored before it is acknowledged.

Bolt sends the acknowledgement when a listener returns. Without one, Slack itself shows that the click failed.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import structlog
from slack_bolt import Ack, App, Respond
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from bot import metrics
from bot.blocks import kit
from bot.blocks.cards import holds, pages
from core.model.errors import GpuWasteError, UnavailableError
from core.model.remedies.offers import Offer
from core.service.clicks.holds import BY_WORKLOAD_ID
from core.service.clicks.inbox import Inbox

log = structlog.get_logger()

Json = dict[str, Any]
TRY_AGAIN = "gpuwaste cannot reach its store just now, so that may not have been recorded. Please try again."
GONE = "This is no longer on offer."
NO_FORM = "Slack did not open the form. Please try again."
DECIDING = ("approve", "approve_gentler", "snooze", "keep")


def register(app: App, inbox: Inbox) -> None:
    """Has Bolt call the listeners. It fills in their arguments by name."""
    listeners = _Listeners(inbox)
    app.action(re.compile("^(approve|approve_gentler|restore|snooze|keep|undo|menu|acknowledge)$"))(listeners.click)
    app.action(re.compile("^(findings|offers|holds)_"))(listeners.turn_page)
    app.action("why")(listeners.ask_why)
    app.action("link")(listeners.follow_link)
    app.view("hold")(listeners.submit_form)
    app.event("app_home_opened")(listeners.open_home)


def apology(error: GpuWasteError) -> str:
    """Returns what to tell a person whose click or command failed."""
    return TRY_AGAIN if isinstance(error, UnavailableError) else str(error)


@dataclass(frozen=True)
class _Listeners:
    inbox: Inbox

    def click(self, ack: Ack, body: Json, action: Json, respond: Respond, client: WebClient) -> None:
        """Stores the press of a button or a choice from a menu, or opens the form if that was the choice."""
        cluster = kit.cluster_of(action)
        place = _place(body)
        if action["action_id"] == "menu":
            button, days, value = action["selected_option"]["value"].split(":", 2)
        else:
            button = action["action_id"]
            days = None
            value = action["value"]

        if f"{button}:{days}" == holds.FORM:
            trouble = self._open_form(client, body["trigger_id"], {"cluster": cluster, "value": value, **place})
        else:
            is_on_a_page = place["source"] == "reply" and button in DECIDING
            reviewed = self._offer_behind(cluster, value) if is_on_a_page else None
            trouble = self._store(cluster, body, button=button, days=days, value=value, **place)
            if reviewed and not trouble:
                with suppress(OSError):  # the click is stored, and must be acknowledged all the same
                    respond(**kit.signed(pages.answered_offer_page(reviewed), cluster)._asdict(), replace_original=True)

        if not trouble:
            ack()
        elif "response_url" in body:
            _answer(ack, respond, text=kit.escape(trouble), replace_original=False)
        else:  # the Home has nowhere to answer
            client.chat_postMessage(channel=body["user"]["id"], text=kit.escape(trouble))
            ack()

    def submit_form(self, ack: Ack, body: Json, view: Json) -> None:
        """Stores a Snooze or Keep from the form. If that fails, the form stays open with what was typed."""
        context = json.loads(view["private_metadata"])
        if trouble := self._store(context.pop("cluster"), body, **context, **holds.answers(view)):
            ack(response_action="errors", errors={"length": trouble})
        else:
            ack()

    def turn_page(self, ack: Ack, body: Json, action: Json, respond: Respond, client: WebClient) -> None:
        """Shows one person a page of a card's further offers, of an offer's findings or of some holds."""
        cluster = kit.cluster_of(action)
        id_, page = action["value"].split(":")
        try:
            inbox = self.inbox.for_cluster(cluster)
            if action["action_id"] == "offers_one":
                offer = inbox.offer(id_)
                message = pages.offer_page(offer, inbox.standing_holds().values()) if offer else kit.note(GONE)
            elif action["action_id"].startswith("offers"):
                message = pages.offers_page(id_, *inbox.offers_on(id_), int(page))
            elif action["action_id"].startswith("holds"):
                message = pages.holds_page(id_, inbox.standing_holds().values(), int(page))
            else:
                offer = inbox.offer(id_)
                message = pages.findings_page(offer, int(page)) if offer else kit.note(GONE)
        except GpuWasteError as error:
            message = kit.note(apology(error))
        content = kit.signed(message, cluster)._asdict()
        if "response_url" in body:
            _answer(ack, respond, **content, replace_original=_place(body)["source"] == "reply")
        else:  # the Home has nowhere to answer
            client.chat_postMessage(channel=body["user"]["id"], **content)
            ack()

    def ask_why(self, ack: Ack, body: Json, action: Json, respond: Respond) -> None:
        """Queues the explanation of the workload that a direct message is about."""
        try:
            inbox = self.inbox.for_cluster(kit.cluster_of(action))
            inbox.ask_why(action["value"], body["user"]["id"], _place(body)["channel"])
        except GpuWasteError as error:
            _answer(ack, respond, text=kit.escape(apology(error)), replace_original=False)
        else:
            ack()

    def follow_link(self, ack: Ack) -> None:
        """Acknowledges a button that only opens an address, which Slack reports all the same."""
        ack()

    def open_home(self, event: Json) -> None:
        if event.get("tab") == "home":
            self.inbox.ask_for_home(event["user"])

    def _store(self, cluster: str, body: Json, **fields: Any) -> str | None:
        """Queues a click for its cluster's worker. Returns what to tell the person if that failed."""
        user = body["user"]
        name = user.get("username", user["id"])
        try:
            with metrics.CLICKS.time():
                self.inbox.for_cluster(cluster).record_click(user=user["id"], user_name=name, **fields)
        except GpuWasteError as error:
            metrics.CLICKS_NOT_STORED.inc()
            log.error("click not recorded", cause=str(error))
            return apology(error)
        return None

    def _offer_behind(self, cluster: str, value: str) -> Offer | None:
        """Returns the offer that a button decides on, unless it is about one workload or the offer cannot be read."""
        offer_id = value.partition(":")[0]
        if offer_id == BY_WORKLOAD_ID:
            return None
        try:
            return self.inbox.for_cluster(cluster).offer(offer_id)
        except GpuWasteError:
            return None

    def _open_form(self, client: WebClient, trigger: str, context: dict[str, str]) -> str | None:
        """Opens the form for an offer. Returns what to tell the person if that failed."""
        offer_id = context["value"].partition(":")[0]
        try:
            offer = self.inbox.for_cluster(context["cluster"]).offer(offer_id)
            if not offer:
                return GONE
            client.views_open(trigger_id=trigger, view=holds.form(offer.proposal, context))
        except GpuWasteError as error:
            return apology(error)
        except SlackApiError as error:  # a trigger lasts three seconds
            log.warning("form not opened", cause=str(error.response.get("error")))
            return NO_FORM
        return None


def _answer(ack: Ack, respond: Respond, **message: Any) -> None:
    """Answers the person who clicked, and acknowledges only if that arrived. The SDK raises nothing if it did not."""
    reply = respond(response_type="ephemeral", **message)
    if reply.status_code == 200:
        ack()
    else:
        log.warning("click not answered", status=reply.status_code, cause=str(reply.body)[:200])


def _place(body: Json) -> dict[str, str]:
    """Returns where a click was made: its channel, and whether on a message, a private reply or the App Home."""
    if "channel" not in body:
        return {"channel": "", "source": "home"}
    is_reply = body.get("container", {}).get("is_ephemeral")
    return {"channel": body["channel"]["id"], "source": "reply" if is_reply else "message"}
