"""What the bot receives when a person does something, shaped as Slack shapes it."""

import time
import uuid

from sandbox.loopback import Json
from sandbox.slack.workspace import APP_ID, BOT_USER_ID, TEAM_ID, Conversation, Person

COMMAND = "/gpuwaste"


def message_action(conversation: Conversation, person: Person, message: Json, action: Json) -> Json:
    """Returns the payload for a press of a button or a menu option on a message."""
    ephemeral = message.get("is_ephemeral", False)
    container = {"message_ts": message["ts"], "channel_id": conversation.id, "is_ephemeral": ephemeral}
    return _block_actions(person, action) | {
        "channel": {"id": conversation.id, "name": _name(conversation)},
        "container": {"type": "message", **container},
        **({} if ephemeral else {"message": message}),  # Slack does not keep ephemeral messages
    }


def view_action(person: Person, view: Json, action: Json) -> Json:
    """Returns the payload for a press of a button or a menu option on a modal or a Home tab."""
    return _block_actions(person, action) | {"container": {"type": "view", "view_id": view["id"]}, "view": view}


def submission(person: Person, modal: Json, values: Json) -> Json:
    return _interactive("view_submission", person) | {
        "view": modal | {"state": {"values": values}},
        "response_urls": [],
    }


def slash_command(conversation: Conversation, person: Person, text: str) -> Json:
    return {
        "command": COMMAND,
        "text": text,
        "team_id": TEAM_ID,
        "channel_id": conversation.id,
        "channel_name": _name(conversation),
        "user_id": person.id,
        "user_name": person.name,
    }


def home_opened(direct: Conversation, person: Person, view: Json | None) -> Json:
    event = {"type": "app_home_opened", "user": person.id, "channel": direct.id, "tab": "home", "event_ts": _now()}
    return {
        "type": "event_callback",
        "team_id": TEAM_ID,
        "api_app_id": APP_ID,
        "event": event | ({"view": view} if view else {}),
        "event_id": f"Ev{uuid.uuid4().hex[:10].upper()}",
        "event_time": int(time.time()),
        "authorizations": [{"team_id": TEAM_ID, "user_id": BOT_USER_ID, "is_bot": True}],
    }


def _interactive(kind: str, person: Person) -> Json:
    user = {"id": person.id, "username": person.name, "name": person.name, "team_id": TEAM_ID}
    return {"type": kind, "team": {"id": TEAM_ID, "domain": "local"}, "user": user}


def _block_actions(person: Person, action: Json) -> Json:
    return _interactive("block_actions", person) | {"actions": [action | {"action_ts": _now()}]}


def _now() -> str:
    return f"{time.time():.6f}"


def _name(conversation: Conversation) -> str:
    return "directmessage" if conversation.person else conversation.name
