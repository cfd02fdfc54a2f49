"""The real slack_sdk and slack_bolt against the local Slack."""

import json
import queue
import time
from http.client import RemoteDisconnected

import pytest
from slack_bolt import App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.models.blocks import (
    ActionsBlock,
    InputBlock,
    Option,
    OverflowMenuElement,
    PlainTextInputElement,
    StaticMultiSelectElement,
    StaticSelectElement,
)
from slack_sdk.models.views import View
from slack_sdk.webhook import WebhookClient
from websockets.sync.client import connect

from sandbox.slack import DeliveryError, LocalSlack, sockets, views
from sandbox.slack.controls import buttons
from tests.support.sockets import hang_up

CHANNELS = ["platform", "vision", "speech", "search", "robotics"]
FIRST, SECOND = "user-1@example.com", "user-2@example.com"
METADATA = {"event_type": "card", "event_payload": {"id": "7"}}


def button(label, action_id, value):
    text = {"type": "plain_text", "text": label}
    return {"type": "button", "text": text, "action_id": action_id, "value": value}


CARD = [
    {"type": "actions", "block_id": "one", "elements": [button("Snooze 7 days", "snooze", "a")]},
    {"type": "section", "text": {"type": "mrkdwn", "text": "b"}, "accessory": button("Snooze", "snooze", "b")},
    {"type": "actions", "elements": [button("Unheard", "unheard", "c")]},
]

OPTIONS = [Option(label=label, value=label.lower()) for label in ("Weekly", "Week", "Month")]
MENU = ActionsBlock(block_id="more", elements=[OverflowMenuElement(action_id="snooze", options=OPTIONS)])
FORM = View(
    type="modal",
    callback_id="keep",
    private_metadata="7",
    title="Keep",
    submit="Save",
    blocks=[
        InputBlock(block_id="why", label="Why keep it?", element=PlainTextInputElement(action_id="a", max_length=10)),
        InputBlock(
            block_id="span",
            label="For",
            element=StaticSelectElement(action_id="a", options=OPTIONS, initial_option=OPTIONS[2]),
        ),
        InputBlock(
            block_id="also",
            label="Also",
            optional=True,
            element=StaticMultiSelectElement(action_id="a", options=OPTIONS),
        ),
        InputBlock(block_id="note", label="Note", optional=True, element=PlainTextInputElement(action_id="a")),
    ],
)


@pytest.fixture
def slack():
    with LocalSlack(channels=CHANNELS, people=[FIRST, SECOND]) as slack:
        yield slack


@pytest.fixture
def client(slack):
    return WebClient(slack.bot_token, base_url=slack.api_url, retry_handlers=[])


@pytest.fixture
def heard(slack, client):
    """The payloads that a connected Bolt app receives."""
    app, bodies = App(client=client), queue.SimpleQueue()

    @app.action("snooze")
    def snooze(ack, body):
        bodies.put(body)
        ack()

    @app.command("/gpuwaste")
    def command(ack, body):
        bodies.put(body)
        blocks = {"broken": [{"type": "nonsense"}], "card": CARD}.get(body["text"])
        ack(f"You said {body['text']}", blocks=blocks)

    @app.view("keep")
    def keep(ack, body, view):
        bodies.put(body)
        vague = view["state"]["values"]["why"]["a"]["value"] == "because"
        ack(response_action="errors", errors={"why": "Say more."}) if vague else ack()

    @app.event("app_home_opened")
    def home(event):
        bodies.put(event)

    handler = SocketModeHandler(app, slack.app_token)
    handler.connect()
    yield bodies
    hang_up(handler.client)


def error_of(call, **args):
    with pytest.raises(SlackApiError) as raised:
        call(**args)
    return raised.value.response["error"]


def test_each_token_works_only_for_its_own_methods(slack, client):
    assert client.auth_test()["bot_id"]
    assert client.apps_connections_open(app_token=slack.app_token)["url"].startswith("ws://127.0.0.1:")
    assert error_of(client.auth_test, token="xoxb-other") == "invalid_auth"
    assert error_of(client.apps_connections_open, app_token=slack.bot_token) == "invalid_auth"


def test_other_methods_are_unknown_but_recorded(slack, client):
    assert error_of(client.conversations_list) == "unknown_method"
    assert slack.calls == ["conversations.list"]


def test_channels_come_in_short_pages(client):
    pages = [[c["name"] for c in page["channels"]] for page in client.users_conversations(limit=200)]
    assert pages == [CHANNELS[:3], CHANNELS[3:]]
    assert error_of(client.users_conversations, cursor="nonsense") == "invalid_cursor"


def test_a_person_is_found_by_email_and_messaged_directly(slack, client):
    user = client.users_lookupByEmail(email=SECOND)["user"]["id"]
    client.chat_postMessage(channel=client.conversations_open(users=[user])["channel"]["id"], text="Hello")
    assert user == slack.user_id(SECOND)
    assert client.users_info(user=user)["user"]["profile"]["email"] == SECOND
    assert [message["text"] for message in slack.messages(SECOND)] == ["Hello"]
    assert slack.messages(FIRST) == []


def test_an_update_keeps_metadata_which_history_gives_only_on_request(client):
    posted = client.chat_postMessage(channel="#vision", text="Old", blocks=CARD, metadata=METADATA)
    client.chat_update(channel=posted["channel"], ts=posted["ts"], text="New")
    [plain] = client.conversations_history(channel=posted["channel"])["messages"]
    [full] = client.conversations_history(channel=posted["channel"], include_all_metadata=True)["messages"]
    assert plain["text"] == "New"
    assert not {"metadata", "blocks"} & plain.keys()
    assert full["metadata"] == METADATA


def test_mistakes_get_the_errors_that_slack_gives(client):
    posted = client.chat_postMessage(channel="vision", text="Hello")
    channel, ts = posted["channel"], posted["ts"]
    assert error_of(client.chat_postMessage, channel="nowhere", text="x") == "channel_not_found"
    assert error_of(client.chat_update, channel="vision", ts=ts, text="x") == "channel_not_found"
    assert error_of(client.chat_update, channel=channel, ts="1.000000", text="x") == "message_not_found"
    assert error_of(client.chat_update, channel=channel, ts=ts, text="x" * 4001) == "msg_too_long"
    assert error_of(client.users_lookupByEmail, email="nobody@example.com") == "users_not_found"


def test_refused_blocks_are_explained_and_not_posted(slack, client):
    blocks = [{"type": "divider"}] * 51
    assert error_of(client.chat_postMessage, channel="vision", text="x", blocks=blocks) == "invalid_blocks"
    assert slack.rejections == ["blocks: 51 items, over the limit of 50"]
    assert slack.messages("vision") == []


def test_messages_are_copies(slack, client):
    client.chat_postMessage(channel="vision", text="x", blocks=CARD)
    slack.messages("vision")[0]["blocks"].clear()
    assert slack.messages("vision")[0]["blocks"] == CARD


def test_an_ephemeral_message_stays_out_of_the_channel(slack, client):
    client.chat_postEphemeral(channel=slack.channel_id("vision"), user=slack.user_id(SECOND), text="Psst")
    assert [(m["user"], m["text"]) for m in slack.ephemerals] == [(slack.user_id(SECOND), "Psst")]
    assert slack.messages("vision") == []


def test_an_injected_error_lasts_as_many_calls_as_asked(slack, client):
    slack.fail("auth.test", "fatal_error", times=2)
    assert [error_of(client.auth_test), error_of(client.auth_test)] == ["fatal_error"] * 2
    assert client.auth_test()["ok"]


def test_a_rate_limit_says_when_to_retry(slack, client):
    slack.fail("auth.test", "ratelimited")
    with pytest.raises(SlackApiError) as raised:
        client.auth_test()
    assert (raised.value.response.status_code, raised.value.response.headers["Retry-After"]) == (429, "1")


def test_a_dropped_call_is_performed_but_not_answered(slack, client):
    slack.fail("chat.postMessage", "drop")
    with pytest.raises(RemoteDisconnected):
        client.chat_postMessage(channel="vision", text="Hello")
    assert len(slack.messages("vision")) == 1


def test_a_click_reaches_bolt_with_its_button_person_and_message(slack, client, heard):
    posted = client.chat_postMessage(channel="vision", text="x", blocks=CARD, metadata=METADATA)
    slack.click(slack.messages("vision")[0], "Snooze", user=SECOND, nth=1)
    body = heard.get_nowait()
    assert body["actions"][0]["value"] == "b"
    assert body["user"]["id"] == slack.user_id(SECOND)
    assert (body["channel"]["id"], body["container"]["message_ts"]) == (posted["channel"], posted["ts"])
    assert body["message"]["metadata"] == METADATA


def test_a_response_url_whispers_or_replaces_five_times(slack, client, heard):
    client.chat_postMessage(channel=slack.user_id(SECOND), text="x", blocks=CARD)
    slack.click(slack.messages(SECOND)[0], "Snooze")
    webhook = WebhookClient(heard.get_nowait()["response_url"])
    webhook.send(text="Replaced", replace_original=True)
    assert [webhook.send(text="Psst").status_code for _ in range(5)] == [200, 200, 200, 200, 404]
    assert slack.messages(SECOND)[0]["text"] == "Replaced"
    assert [message["user"] for message in slack.ephemerals] == [slack.user_id(SECOND)] * 4


def test_the_acknowledgement_of_a_command_is_shown_to_its_sender_if_valid(slack, heard):
    slack.command("report", "speech")
    with pytest.raises(DeliveryError, match="invalid_blocks"):
        slack.command("broken", "speech")
    [answer] = slack.ephemerals
    assert answer["text"] == "You said report"
    assert (answer["channel"], answer["user"]) == (slack.channel_id("speech"), slack.user_id(FIRST))


def test_a_click_fails_when_nothing_acknowledges_it(slack, client, heard, monkeypatch):
    monkeypatch.setattr(sockets, "ACK_SECONDS", 0.1)
    client.chat_postMessage(channel="vision", text="x", blocks=CARD)
    with pytest.raises(DeliveryError, match="did not acknowledge"):
        slack.click(slack.messages("vision")[0], "Unheard")


def test_a_click_fails_with_no_bot_or_no_such_button(slack, client):
    client.chat_postMessage(channel="vision", text="x", blocks=CARD)
    with pytest.raises(DeliveryError, match="No bot"):
        slack.click(slack.messages("vision")[0], "Snooze")
    with pytest.raises(LookupError, match="Snooze 7 days"):
        slack.click(slack.messages("vision")[0], "Approve")


def test_an_overflow_option_reaches_bolt_as_the_selected_one(slack, client, heard):
    client.chat_postMessage(channel="vision", text="x", blocks=[MENU])
    [message] = slack.messages("vision")
    slack.choose(message, "Week", nth=1)
    [action] = heard.get_nowait()["actions"]
    assert (action["type"], action["block_id"], action["selected_option"]["value"]) == ("overflow", "more", "week")
    assert list(buttons(message)) == []


def test_a_button_in_the_answer_to_a_command_can_replace_that_answer(slack, heard):
    slack.command("card", "speech")
    heard.get_nowait()
    slack.click(slack.ephemerals[0], "Snooze")
    WebhookClient(heard.get_nowait()["response_url"]).send(text="Page 2", blocks=[MENU], replace_original=True)
    [answer] = slack.ephemerals
    assert (answer["text"], answer["blocks"]) == ("Page 2", [MENU.to_dict()])
    assert slack.messages("speech") == []


@pytest.fixture
def trigger(slack, heard, monkeypatch):
    """The trigger_id of a command by the second person, which outlasts a slow machine."""
    monkeypatch.setattr(views, "TRIGGER_SECONDS", 600)
    slack.command("keep", "speech", user=SECOND)
    return heard.get_nowait()["trigger_id"]


def test_a_trigger_opens_one_modal_for_its_person(slack, client, trigger):
    client.views_open(trigger_id=trigger, view=FORM)
    assert (slack.modal(), slack.modal(SECOND)["callback_id"]) == (None, "keep")
    assert error_of(client.views_open, trigger_id=trigger, view=FORM) == "exchanged_trigger_id"
    assert error_of(client.views_open, trigger_id="made-up", view=FORM) == "invalid_trigger_id"


def test_a_trigger_expires(client, trigger, monkeypatch):
    monkeypatch.setattr(views, "TRIGGER_SECONDS", 0)
    assert error_of(client.views_open, trigger_id=trigger, view=FORM) == "expired_trigger_id"


def test_a_refused_view_is_explained_and_not_shown(slack, client):
    assert error_of(client.views_publish, user_id=slack.user_id(FIRST), view=FORM) == "invalid_arguments"
    assert slack.rejections == ["view.type: 'modal' is not one of home"]
    assert slack.home() is None


@pytest.mark.parametrize(
    ("entries", "span", "also"),
    [({}, OPTIONS[2], []), ({"For": "Week", "Also": ["Mon", "We"]}, OPTIONS[1], [OPTIONS[2], OPTIONS[0]])],
)
def test_a_submission_holds_every_input_and_closes_the_modal(slack, client, heard, trigger, entries, span, also):
    client.views_open(trigger_id=trigger, view=FORM)
    slack.submit({"Why": "A demo", **entries}, SECOND)
    body = heard.get_nowait()
    assert (body["user"]["id"], body["view"]["private_metadata"]) == (slack.user_id(SECOND), "7")
    assert body["view"]["state"]["values"] == {
        "why": {"a": {"type": "plain_text_input", "value": "A demo"}},
        "span": {"a": {"type": "static_select", "selected_option": span.to_dict()}},
        "also": {"a": {"type": "multi_static_select", "selected_options": [each.to_dict() for each in also]}},
        "note": {"a": {"type": "plain_text_input", "value": None}},
    }
    assert slack.modal(SECOND) is None


@pytest.mark.parametrize(("why", "fault"), [("", "is required"), ("x" * 11, "too long"), ("because", "Say more")])
def test_a_faulty_input_leaves_the_modal_open(slack, client, trigger, why, fault):
    client.views_open(trigger_id=trigger, view=FORM)
    with pytest.raises(ValueError, match=fault):
        slack.submit({"Why": why}, SECOND)
    assert slack.modal(SECOND)


def test_the_home_tab_is_opened_published_and_clicked(slack, client, heard):
    slack.open_home(SECOND)
    event = heard.get(timeout=60)
    client.views_publish(user_id=event["user"], view=View(type="home", blocks=[*CARD, MENU]))
    home = slack.home(SECOND)
    assert (event["tab"], slack.home()) == ("home", None)
    slack.click(home, "Snooze", user=SECOND)
    slack.choose(home, "Month")
    for body in (heard.get_nowait(), heard.get_nowait()):
        assert (body["user"]["id"], body["view"]) == (slack.user_id(SECOND), home)
        assert body["container"] == {"type": "view", "view_id": home["id"]}
        assert not {"channel", "message", "response_url"} & body.keys()


def channels_of(client, **args):
    return [channel["name"] for page in client.users_conversations(**args) for channel in page["channels"]]


def test_people_have_groups_channels_and_time_zones(slack, client):
    slack.groups["admins"] = [SECOND]
    slack.members["platform"] = [SECOND]
    slack.time_zones[SECOND] = "Asia/Tokyo"
    first, second = slack.user_id(FIRST), slack.user_id(SECOND)
    [group] = client.usergroups_list()["usergroups"]
    assert (group["handle"], group["id"][0]) == ("admins", "S")
    assert client.usergroups_users_list(usergroup=group["id"])["users"] == [second]
    assert error_of(client.usergroups_users_list, usergroup="admins") == "no_such_subteam"
    assert [channels_of(client, user=user) for user in (first, second)] == [CHANNELS[1:], CHANNELS]
    assert [client.users_info(user=user)["user"]["tz"] for user in (first, second)] == ["UTC", "Asia/Tokyo"]


@pytest.mark.parametrize("error", ["is_archived", "not_in_channel", "channel_not_found"])
def test_a_shut_channel_is_unlisted_and_refuses_calls_until_reopened(slack, client, error):
    posted = client.chat_postMessage(channel="platform", text="x")
    slack.shut("platform", error)
    assert channels_of(client) == CHANNELS[1:]
    for call in (client.chat_postMessage, client.chat_update, client.conversations_history):
        assert error_of(call, channel=posted["channel"], ts=posted["ts"], text="y") == error
    slack.reopen("platform")
    assert client.chat_postMessage(channel="platform", text="z")["ok"]


def test_a_restricted_channel_refuses_only_new_messages(slack, client):
    posted = client.chat_postMessage(channel="platform", text="x")
    slack.shut("platform", "restricted_action")
    assert error_of(client.chat_postMessage, channel="platform", text="y") == "restricted_action"
    assert client.chat_update(channel=posted["channel"], ts=posted["ts"], text="y")["ok"]
    assert channels_of(client) == CHANNELS


def test_a_bot_is_connected_as_soon_as_its_handshake_is_answered(slack, client, monkeypatch):
    answer = sockets.ServerConnection.handshake

    def answer_and_stall(*args, **kwargs):
        answer(*args, **kwargs)
        time.sleep(0.1)  # as a busy machine may

    monkeypatch.setattr(sockets.ServerConnection, "handshake", answer_and_stall)
    with connect(client.apps_connections_open(app_token=slack.app_token)["url"], proxy=None):
        assert slack.connected == 1


def test_a_deaf_socket_gets_its_hello_and_pongs_only_after_hearing_again(slack, client):
    slack.deafen()
    with connect(client.apps_connections_open(app_token=slack.app_token)["url"], proxy=None) as socket:
        assert not socket.ping().wait(0.2)
        with pytest.raises(TimeoutError):
            socket.recv(timeout=0)
        slack.hear()
        assert json.loads(socket.recv(timeout=60))["type"] == "hello"
        assert socket.ping().wait(60)


def test_a_deaf_socket_stays_open_but_delivers_nothing(slack, heard):
    slack.deafen()
    with pytest.raises(DeliveryError, match="deaf"):
        slack.command("lost", "speech")
    assert slack.connected == 1
    slack.hear()
    slack.command("heard", "speech")
    assert heard.get_nowait()["text"] == "heard"
