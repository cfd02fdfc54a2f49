"""The demo page in Chromium, showing messages and pull requests that the real SDKs made."""

import queue

import pytest
import requests
from github import Auth, Github
from playwright.sync_api import expect
from slack_sdk import WebClient
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse

from sandbox.github import LocalGitHub
from sandbox.page import serving_page
from sandbox.slack import LocalSlack, views
from tests.support.sockets import hang_up

pytestmark = pytest.mark.slow

OWNER = "user-1@example.com"
HOSTILE = "<img src=x onerror=alert(1)><script>alert(1)</script>"


def plain(text):
    return {"type": "plain_text", "text": text}


def section(text):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}


def actions(label, **rest):
    return {"type": "actions", "elements": [{"type": "button", "text": plain(label), **rest}]}


def options(*labels):
    return [{"text": plain(label), "value": label.lower()} for label in labels]


def field(label, kind, optional=False, **rest):
    element = {"type": kind, "action_id": "it", **rest}
    return {"type": "input", "block_id": label, "label": plain(label), "optional": optional, "element": element}


def rich(kind, *elements, **rest):
    return {"type": "rich_text", "elements": [{"type": kind, "elements": list(elements), **rest}]}


def chart(kind="bar", title="Week", values=(48, 24)):
    data = [{"label": day, "value": value} for day, value in zip(["Mon", "Tue"], values, strict=True)]
    axis = {"categories": ["Mon", "Tue"], "y_label": title}
    drawing = {"type": kind, "series": [{"name": "Held", "data": data[::-1]}], "axis_config": axis}
    return {"type": "data_visualization", "title": title, "chart": drawing}


@pytest.fixture
def slack():
    with LocalSlack(["platform", "vision"], ["you@example.com", OWNER]) as slack:
        yield slack


@pytest.fixture
def github():
    with LocalGitHub(files={"apps/web app.yaml": "kind: Deployment\nreplicas: 2\n"}) as github:
        yield github


@pytest.fixture
def address(slack, github):
    with serving_page(slack, github) as address:
        yield address


@pytest.fixture
def client(slack):
    return WebClient(slack.bot_token, base_url=slack.api_url)


@pytest.fixture
def show(page, address, client):
    def show(*blocks):
        client.chat_postMessage(channel="platform", text="Notification", blocks=list(blocks))
        page.goto(address)
        page.locator(".message").wait_for()
        return page.locator(".message")

    return show


@pytest.fixture
def heard(slack, client):
    """The payloads that a connected bot receives."""
    payloads = queue.SimpleQueue()

    def acknowledge(socket, request):
        payloads.put(request.payload)
        answer = {"text": f"*{request.payload['text']}*: $12"} if request.type == "slash_commands" else None
        socket.send_socket_mode_response(SocketModeResponse(request.envelope_id, answer))

    socket = SocketModeClient(slack.app_token, web_client=client)
    socket.socket_mode_request_listeners.append(acknowledge)
    socket.connect()
    yield payloads
    hang_up(socket)


def test_it_opens_on_the_first_channel_with_something_to_approve(page, address, client, slack):
    client.chat_postMessage(channel="platform", text="Only advice")
    client.chat_postMessage(channel="vision", text="Card", blocks=[actions("Approve")])
    client.chat_postMessage(channel=slack.user_id(OWNER), text="Your notebook is idle")
    page.goto(address)
    expect(page.locator("#title")).to_have_text("# vision")
    expect(page.locator("nav .count")).to_have_text(["1", "1", "1"])
    page.get_by_role("link", name="user-1").click()
    expect(page.locator(".message .text")).to_have_text("Your notebook is idle")


def test_mrkdwn_is_drawn_as_slack_draws_it(show, slack):
    message = show(
        section(f"*bold `a*b`* _slanted_ snake_case_name <@{slack.user_id(OWNER)}> <!date^1^{{date}}|1 May>"),
        section("> quoted\n<https://example.com/_a_?b=1&amp;c=2|label> &amp;lt; ```*x* &lt; y```"),
    )
    texts = {tag: message.locator(f".block {tag}").all_inner_texts() for tag in ("b", "i", "code", "pre")}
    assert texts == {"b": ["bold a*b"], "i": ["slanted"], "code": ["a*b"], "pre": ["*x* < y"]}
    expect(message).to_contain_text("snake_case_name @user-1 1 May")
    expect(message).to_contain_text("label &lt;")
    expect(message.locator("blockquote")).to_have_text("quoted")
    expect(message.get_by_role("link")).to_have_attribute("href", "https://example.com/_a_?b=1&c=2")


def test_rich_text_keeps_its_styles_lists_and_spacing(show):
    item = {"type": "rich_text_section", "elements": [{"type": "text", "text": "*one*", "style": {"bold": True}}]}
    message = show(
        rich("rich_text_list", item, style="ordered"),
        rich("rich_text_preformatted", {"type": "text", "text": "-  a\n+  b"}),
    )
    expect(message.locator("ol li b")).to_have_text("*one*")
    assert message.locator("pre").inner_text() == "-  a\n+  b"


def test_bars_are_in_proportion_and_in_the_order_of_the_categories(show):
    message = show(chart(), chart("area", values=(0, 0)))
    monday, tuesday = (float(bar.get_attribute("height")) for bar in message.locator("rect").all())
    assert monday == pytest.approx(2 * tuesday)
    assert "NaN" not in message.inner_html()
    expect(message.locator(".legend")).to_have_text(["Held", "Held"])


def test_hostile_text_in_a_message_stays_text(show):
    message = show(
        {"type": "header", "text": plain(HOSTILE)},
        section(f"{HOSTILE} <javascript:alert(1)|here> &lt;!channel&gt;"),
        rich("rich_text_section", {"type": "link", "url": "javascript:alert(1)", "text": HOSTILE}),
        actions(HOSTILE, url="javascript:alert(1)"),
        chart(title=HOSTILE[:50]),
    )
    assert message.inner_text().count(HOSTILE) == 4
    expect(message).to_contain_text("here <!channel>")
    expect(message.locator(".block :is(img, script, a, .mention)")).to_have_count(0)


def test_a_button_asks_first_then_reaches_the_bot_whose_update_appears(page, show, client, slack, heard):
    question = {"title": plain("Sure?"), "text": plain("It stops."), "confirm": plain("Yes"), "deny": plain("No")}
    message = show(actions("Stop", action_id="stop", value="web", confirm=question))
    for answer in ("No", "Yes"):
        message.get_by_role("button", name="Stop").click()
        page.get_by_role("dialog").get_by_role("button", name=answer).click()
    payload = heard.get(timeout=60)
    client.chat_update(channel=payload["channel"]["id"], ts=payload["message"]["ts"], text="Stopped")
    expect(message).to_contain_text("Stopped")
    assert (payload["actions"][0]["value"], payload["user"]["name"]) == ("web", "you")
    assert heard.empty()


def test_a_channel_is_mentioned_by_its_name(show, slack):
    expect(show(section(f"See <#{slack.channel_id('vision')}>")).locator(".mention")).to_have_text("#vision")


def test_replies_are_indented_under_their_parent(page, address, client):
    parent = client.chat_postMessage(channel="platform", text="First")
    client.chat_postMessage(channel="platform", text="Second")
    client.chat_postMessage(channel="platform", text="Reply", thread_ts=parent["ts"])
    page.goto(address)
    expect(page.locator(".message .text")).to_have_text(["First", "Reply", "Second"])
    first, reply, second = (text.bounding_box()["x"] for text in page.locator(".message .text").all())
    assert first == second < reply


def test_an_overflow_option_reaches_the_bot_with_its_own_block(page, show, heard):
    menu = {"type": "overflow", "action_id": "more", "options": options("Snooze", "Keep")}
    message = show(section("Web") | {"accessory": menu}, {"type": "actions", "block_id": "api", "elements": [menu]})
    message.get_by_role("button", name="More options").last.click()
    page.get_by_role("menuitem", name="Keep").click()
    [action] = heard.get(timeout=60)["actions"]
    assert (action["block_id"], action["selected_option"]["value"]) == ("api", "keep")
    expect(page.get_by_role("menu")).to_have_count(0)


def test_an_open_menu_outlasts_an_edit_of_its_message(page, show, client, slack, heard):
    menu = {"type": "overflow", "action_id": "more", "options": options("Keep")}
    message = show(section("$4") | {"accessory": menu, "block_id": "before"})
    message.get_by_role("button", name="More options").click()
    [posted] = slack.messages("platform")
    edited = section("$5") | {"accessory": menu, "block_id": "after"}
    client.chat_update(channel=posted["channel"], ts=posted["ts"], text="Edited", blocks=[edited])
    for _ in range(3):  # the first may have set out before the edit, and the third follows the drawing of the second
        page.wait_for_event("response")
    page.get_by_role("menuitem", name="Keep").click(timeout=5000)
    assert heard.get(timeout=60)["actions"][0]["selected_option"]["value"] == "keep"
    expect(message).to_contain_text("$5")


@pytest.fixture
def modal(page, show, client, heard, monkeypatch):
    monkeypatch.setattr(views, "TRIGGER_SECONDS", 600)
    show(actions("Keep")).get_by_role("button").click()
    spans = options("Week", "Month")
    blocks = [
        field("Why", "plain_text_input"),
        field("For", "static_select", options=spans, initial_option=spans[1]),
        field("Workloads", "multi_static_select", options=options("Web", "Api", "Job")),
        field("Note", "plain_text_input", optional=True, multiline=True),
    ]
    view = {"type": "modal", "title": plain("Keep it"), "submit": plain("Save"), "blocks": blocks}
    client.views_open(trigger_id=heard.get(timeout=60)["trigger_id"], view=view)
    return page.get_by_role("dialog", name="Keep it")


def test_a_modal_keeps_what_is_typed_until_it_is_submitted(page, modal, client, heard):
    modal.get_by_label("Why").fill("A demo")
    client.chat_postMessage(channel="platform", text="Meanwhile")
    expect(page.locator(".message")).to_have_count(2)
    modal.get_by_role("button", name="Save").click()
    expect(modal.get_by_role("alert")).to_have_text("'Workloads' is required.")
    for label in ("Web", "Job"):
        modal.get_by_label(label).check()
    modal.get_by_role("button", name="Save").click()
    values = {label: block["it"] for label, block in heard.get(timeout=60)["view"]["state"]["values"].items()}
    assert (values["Why"]["value"], values["Note"]["value"]) == ("A demo", None)
    assert values["For"]["selected_option"]["value"] == "month"
    assert values["Workloads"]["selected_options"] == options("Web", "Job")
    expect(modal).to_have_count(0)


def test_a_cancelled_modal_closes_and_tells_the_bot_nothing(page, modal, slack, heard):
    with page.expect_response("**/api/cancel"):
        modal.get_by_role("button", name="Cancel").click()
    expect(modal).to_have_count(0)
    assert slack.modal() is None
    assert heard.empty()


def test_home_is_opened_and_used_as_the_visitor_or_as_someone_with_direct_messages(page, address, client, slack, heard):
    client.chat_postMessage(channel=slack.user_id(OWNER), text="Your notebook is idle")
    page.goto(address)
    page.get_by_role("link", name="Home", exact=True).click()
    for name in ("you", "user-1"):
        page.get_by_label("View as").select_option(label=name)
        user = heard.get(timeout=60)["event"]["user"]
        client.views_publish(user_id=user, view={"type": "home", "blocks": [actions(f"Undo for {name}")]})
        page.get_by_role("button", name=f"Undo for {name}").click()
        payload = heard.get(timeout=60)
        assert (payload["user"]["name"], payload["view"]["type"]) == (name, "home")
    expect(page.get_by_role("textbox")).to_have_count(0)


def test_the_answer_to_a_command_is_marked_as_private(page, show, heard):
    show(section("Card"))
    page.get_by_role("textbox").fill("/gpuwaste report")
    page.keyboard.press("Enter")
    expect(page.locator(".message", has_text="Only visible to you")).to_contain_text("report: $12")
    expect(page.get_by_role("textbox")).to_be_empty()


def test_it_says_why_a_click_or_a_message_went_nowhere(page, show):
    show(actions("Approve")).get_by_role("button").click()
    expect(page.get_by_role("alert")).to_have_text("No bot is connected.")
    page.get_by_role("textbox").fill("hello")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Try /gpuwaste report")


def test_a_phone_needs_no_sideways_scrolling_and_has_a_menu(page, show):
    page.set_viewport_size({"width": 360, "height": 700})
    show(section("x" * 300), chart(), rich("rich_text_preformatted", {"type": "text", "text": "y" * 300}))
    assert page.locator("#messages").evaluate("list => list.scrollWidth") <= 360
    page.get_by_role("button", name="Show conversations").click()
    page.get_by_role("link", name="vision").click()
    expect(page.locator("#title")).to_have_text("# vision")
    expect(page.get_by_role("navigation")).to_be_hidden()


def test_a_pull_request_shows_its_diff_and_markdown_but_no_markup_of_its_own(page, address, github):
    github.push({"apps/web app.yaml": f"kind: Deployment\nreplicas: 0 # {HOSTILE}\n"}, branch="fix")
    body = f"| GPUs |\n|--:|\n| 4 |\n\n{HOSTILE} [a](javascript:alert(1)) [b](ftp://b)\n\n<!-- marker -->"
    with Github(auth=Auth.Token(github.token), base_url=github.api_url) as client:
        page.goto(client.get_repo(github.repo).create_pull("main", "fix", title=HOSTILE, body=body).html_url)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{HOSTILE} #1")
    expect(page.locator(".box header code")).to_have_text("apps/web app.yaml")
    expect(page.locator(".removed > *")).to_have_text(["2", "", "-replicas: 2"])
    expect(page.locator(".added > *")).to_have_text(["", "2", f"+replicas: 0 # {HOSTILE}"])
    expect(page.locator(".markdown td")).to_have_text("4")
    expect(page.locator("main :is(img, script, a)")).to_have_count(0)
    expect(page.locator(".markdown")).not_to_contain_text("marker")


@pytest.mark.parametrize(("button", "state", "replicas"), [("Merge", "merged", 0), ("Close", "closed", 2)])
def test_a_pull_request_is_merged_or_closed_from_its_page_and_only_once(page, address, github, button, state, replicas):
    github.push({"apps/web app.yaml": "kind: Deployment\nreplicas: 0\n"}, branch="fix")
    github.repository.open_pull("Scale", "", "fix", "main", False)
    page.goto(f"{address}/pull/1")
    page.get_by_role("button", name=button).click()
    expect(page.locator(".state")).to_have_text(state)
    expect(page.get_by_role("button")).to_have_count(0)
    expect(page.locator(".added td")).to_have_text("+replicas: 0")
    assert requests.post(f"{address}/api/merge", json={"number": 1}).status_code == 409
    assert f"replicas: {replicas}" in github.files()["apps/web app.yaml"]


def test_the_server_refuses_what_the_page_would_never_send(address, client):
    posted = client.chat_postMessage(channel="platform", text="Card", blocks=[actions("Go", value="new")])
    stale = {"channel": posted["channel"], "ts": posted["ts"], "button": {"value": "old"}}
    assert "just changed" in requests.post(f"{address}/api/click", json=stale).json()["error"]
    assert requests.post(f"{address}/api/click", json={}).status_code == 400
    assert requests.post(f"{address}/api/command", data={"text": "/gpuwaste"}).status_code == 415
    assert requests.get(f"{address}/static/..%2Fserver.py").status_code == 404
    assert requests.get(f"{address}/pull/1").status_code == 404
