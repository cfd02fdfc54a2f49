"""What Slack is told when it refuses something itself, or when one answer is for many clusters."""

import json
from types import SimpleNamespace

import pytest
from slack_bolt import App, BoltRequest
from slack_sdk import WebClient

from bot.blocks.cards import holds
from bot.handlers import clicks, command
from core.model.errors import UnavailableError
from core.model.waste.named_part import NamedPart
from sandbox.loopback import json_response, serving
from sandbox.slack.limits import problems
from tests.support.values import finding, offer, report


class Slack:
    """It opens no form, and takes an answer only at /open."""

    def answer(self, request):
        if request.path == "/open":
            self.answers.append(request.json()["text"])
        is_ok = request.path in ("/open", "/api/auth.test")
        return json_response({"ok": is_ok}, 404 if request.path == "/expired" else 200)

    def send(self, inbox, body):
        self.answers = []
        app = App(client=WebClient("xoxb-local", f"{self.url}/api/"), process_before_response=True)
        clicks.register(app, inbox)
        command.register(app, inbox)
        return app.dispatch(BoltRequest(body=body, mode="socket_mode"))

    def click(self, inbox, action, answer_at):
        body = {"type": "block_actions", "user": {"id": "U1"}, "channel": {"id": "C1"}, "trigger_id": "1"}
        return self.send(inbox, body | {"actions": [action], "response_url": self.url + answer_at})


@pytest.fixture(scope="module")
def slack():
    slack = Slack()
    with serving(slack.answer) as slack.url:
        yield slack


def down(cluster):
    raise UnavailableError("Redis is down.")


@pytest.mark.parametrize("button", ["approve", "findings_all"])
@pytest.mark.parametrize(("answer_at", "is_acknowledged"), [("/open", True), ("/expired", False)])
def test_a_click_that_failed_is_acknowledged_only_if_its_apology_arrived(slack, button, answer_at, is_acknowledged):
    response = slack.click(SimpleNamespace(for_cluster=down), {"action_id": button, "value": "id:0"}, answer_at)
    assert (response.status == 200, slack.answers) == (is_acknowledged, [clicks.TRY_AGAIN] * is_acknowledged)


def test_a_form_that_slack_does_not_open_gets_an_apology(slack):
    inbox = SimpleNamespace(for_cluster=lambda _: SimpleNamespace(offer=lambda _: offer(finding())))
    response = slack.click(inbox, {"action_id": "menu", "selected_option": {"value": f"{holds.FORM}:id:0"}}, "/open")
    assert (response.status, slack.answers) == (200, [clicks.NO_FORM])


@pytest.mark.parametrize(("clusters", "charts", "is_cut"), [(2, 2, False), (3, 0, False), (20, 0, True)])
def test_an_answer_for_many_clusters_is_one_that_slack_takes(slack, clusters, charts, is_cut):
    part = NamedPart(name="vision", findings=[finding()])
    stored = {"latest_report": lambda: report(finding()), "report_named": lambda *_: part}
    each = [SimpleNamespace(cluster=f"c{n}", standing_holds=dict, **stored) for n in range(clusters)]
    body = {"command": "/gpuwaste", "text": "report vision", "user_id": "U1", "user_name": "me", "channel_id": "C1"}
    blocks = json.loads(slack.send(SimpleNamespace(of_all_clusters=lambda: each), body).body)["blocks"]
    assert (problems(blocks), str(blocks).count("data_visualization")) == ([], charts)
    assert (command.LEFT_OUT if is_cut else f"Cluster c{clusters - 1}") in str(blocks[-1])
