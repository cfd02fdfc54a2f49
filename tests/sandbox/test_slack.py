"""The real slack_sdk and slack_bolt against the local Slack."""

import queue
import time
from http.client import RemoteDisconnected

import pytest
from slack_bolt import App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.webhook import WebhookClient

from sandbox.slack import DeliveryError, LocalSlack, sockets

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
        ack(blocks=[{"type": "nonsense"}]) if body["text"] == "broken" else ack(f"You said {body['text']}")

    handler = SocketModeHandler(app, slack.app_token)
    handler.connect()
    while not slack.connected:
        time.sleep(0.01)
    yield bodies
    handler.close()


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
