"""The Web API methods that open a modal and publish a Home tab."""

import time
import uuid

from sandbox.loopback import Json
from sandbox.slack.arguments import SlackError, decoded, person_of
from sandbox.slack.view_limits import view_problems
from sandbox.slack.workspace import APP_ID, BOT_ID, TEAM_ID, Workspace

TRIGGER_SECONDS = 3.0


def views_open(workspace: Workspace, args: Json) -> Json:
    view = _accepted(workspace, args, "modal")
    trigger = workspace.triggers.get(args.get("trigger_id", ""))
    if trigger is None:
        raise SlackError("invalid_trigger_id")
    if trigger.used:
        raise SlackError("exchanged_trigger_id")
    if time.monotonic() - trigger.issued >= TRIGGER_SECONDS:
        raise SlackError("expired_trigger_id")
    trigger.used = True
    workspace.modals[trigger.person] = view | {"id": f"V{uuid.uuid4().hex[:10].upper()}"}
    return {"view": workspace.modals[trigger.person]}


def views_publish(workspace: Workspace, args: Json) -> Json:
    view = _accepted(workspace, args, "home")
    person = person_of(workspace, args.get("user_id", ""), "invalid_arguments")
    workspace.homes[person] = view | {"id": f"V{person.id[1:]}"}  # a Home tab keeps its id
    return {"view": workspace.homes[person]}


def _accepted(workspace: Workspace, args: Json, kind: str) -> Json:
    """Returns the call's view with the fields that Slack adds. Raises SlackError if Slack would refuse it."""
    view: Json = decoded(args.get("view"), "invalid_arguments")
    if found := view_problems(view, (kind,)):
        workspace.rejections.extend(found)
        raise SlackError("invalid_arguments", *found)
    origin = {"team_id": TEAM_ID, "app_id": APP_ID, "bot_id": BOT_ID, "hash": uuid.uuid4().hex}
    return {"callback_id": "", "private_metadata": "", **view, **origin, "state": {"values": {}}}
