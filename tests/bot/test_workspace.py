"""Whatever Slack answers, the result is whole, or else an error of our own that says whether the call did nothing."""

from datetime import timedelta

import pytest

from bot.blocks.kit import Message
from bot.delivery.workspace import SlackRefusedError, Workspace
from core.model.errors import UnavailableError
from gpuwaste.clients import slack_client
from gpuwaste.settings import Secrets
from sandbox.loopback import Response, json_response, serving

HELLO = Message("Hello", [])


class Script:
    """A Slack that gives these replies in turn."""

    def answer(self, request):
        return self.replies.pop(0)

    def __call__(self, *replies):
        self.replies = list(replies)
        return Workspace(slack_client(Secrets(slack_bot_token="xoxb-local", slack_api_url=self.url)))


@pytest.fixture(scope="module")
def script():
    script = Script()
    with serving(script.answer) as script.url:
        yield script


def page(*, more, **items):
    return json_response({"ok": True, "response_metadata": {"next_cursor": "next" * more}, **items})


def message(ts, key=None):
    return {"ts": ts} | ({"metadata": {"event_payload": {"key": key}}} if key else {})


IN_DOUBT = [
    None,
    Response(),
    Response(b'{"ok": true, "ts'),
    Response(b"<html>Sign in</html>"),
    Response(b"<html>Bad gateway</html>", 502),
    json_response({"ok": False, "error": "fatal_error"}),
]


@pytest.mark.parametrize("reply", IN_DOUBT)
def test_a_post_that_may_have_arrived_is_neither_sent_again_nor_taken_for_refused(script, reply):
    with pytest.raises(UnavailableError):
        script(reply, page(more=False, ts="1")).post("C1", HELLO, {}, None)


@pytest.mark.parametrize("reply", IN_DOUBT)
def test_a_list_whose_second_page_fails_is_not_taken_for_the_whole(script, reply):
    with pytest.raises(UnavailableError):
        script(page(more=True, channels=[]), reply).channel_id("gpu")


def test_a_refusal_has_its_code_and_names_the_missing_scope(script):
    with pytest.raises(SlackRefusedError, match="the scope chat:write") as raised:
        script(json_response({"ok": False, "error": "missing_scope", "needed": "chat:write"})).post(
            "C1", HELLO, {}, None
        )
    assert raised.value.code == "missing_scope"


def test_a_message_is_looked_for_past_a_short_page_and_among_the_latest_200_alone(script):
    ours = page(more=False, messages=[message("2", "ours"), message("1", "ours")])
    for newer, found in ((199, message("2", "ours")), (200, None)):
        others = page(more=True, messages=[message("3")] * newer)
        assert script(others, ours).find("C1", "key", "ours", None) == found


def test_a_thread_is_read_to_its_end_where_its_latest_reply_is(script):
    first, last = (page(more=ts == "1", messages=[message(ts, "ours"), *[message("x")] * 199]) for ts in "12")
    assert script(first, last).find("C1", "key", "ours", "0")["ts"] == "2"


def test_a_time_zone_that_is_unknown_here_goes_by_its_offset(script):
    person = script(page(more=False, user={"id": "U1", "tz": "Europe/Newer", "tz_offset": 7200})).person("a@b.example")
    assert person.zone.utcoffset(None) == timedelta(hours=2)
