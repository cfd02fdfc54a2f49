"""The whole demo as a visitor meets it: the installed command, real Prometheus and Redis, and Chromium."""

import json
import math
import re
import socket
import subprocess
import time

import pytest
from playwright.sync_api import expect

from sandbox import demo, research_past, rules
from tests.support import eventually


def press(card, label):
    card.get_by_role("button", name=label).first.click()


@pytest.fixture(scope="module")
def running():
    with demo.running() as addresses:
        yield addresses


@pytest.mark.slow
def test_every_query_of_the_dashboard_returns_data(running):
    dashboard = json.loads((rules.FILE.parent / "dashboard.json").read_text())
    variables = {one["name"]: one for one in dashboard["templating"]["list"] if one["type"] == "query"}

    def ask(promql, over_time=False):
        """As Grafana would with every variable at All."""
        promql, now = re.sub(r"\$(\w+)", lambda found: variables[found[1]]["allValue"], promql), time.time()
        if over_time:
            return rules.ask(running.prometheus, "query_range", query=promql, start=now - 6 * 3600, end=now, step=60)
        return rules.ask(running.prometheus, "query", query=promql)

    eventually(lambda: ask("gpuwaste_last_scan_timestamp_seconds > 0 and gpuwaste_wait_ece")["result"])
    drawn = {}
    for panel in (panel for panel in dashboard["panels"] if panel["type"] != "row"):
        for target in panel["targets"]:
            found = ask(target["expr"], not target.get("instant"))["result"]
            values = [float(series.get("value", series.get("values", [0])[-1])[1]) for series in found]
            assert values, panel["title"]
            assert all(map(math.isfinite, values)), panel["title"]
            for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
                assert all(label in series["metric"] for series in found), panel["title"]
            drawn[panel["title"], target["refId"]] = values
    assert drawn["Value freed", "A"] == [research_past.FREED["freed_usd"]]
    assert drawn["GPU-hours freed", "A"] == [research_past.FREED["freed_gpu_hours"]]
    assert drawn["Available, allocated and active GPUs", "A"] == [
        float(ask("gpuwaste_fleet_gpus")["result"][0]["value"][1])
    ]
    for variable in variables.values():
        assert ask(re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1])["result"]
    loaded = rules.ask(running.prometheus, "rules")["groups"]
    assert {group["name"] for group in loaded} == {group["name"] for group in rules.shipped()}


@pytest.mark.slow
def test_a_visitor_approves_snoozes_undoes_and_asks_for_a_report(running, page):
    page.goto(running.page)
    expect(page.locator(".banner")).to_contain_text("simulated")

    page.get_by_role("link", name="team-vision").click()
    forgotten = page.locator(".message:not(.ephemeral)", has_text="caption-demo")
    press(forgotten, "Approve")
    with page.context.expect_page() as opened:
        forgotten.locator("a[href*='/pull/']").first.click()
    expect(opened.value.locator(".diff .added")).to_contain_text("replicas: 0")
    opened.value.close()

    for channel, line in (("team-search", "time-sliced-"), ("team-language", "kueue.x-k8s.io/queue-name")):
        page.get_by_role("link", name=channel).click()
        press(offer := page.locator(".message", has_text=line), "Approve")
        expect(offer.locator("a[href*='/pull/']")).to_be_visible()

    page.get_by_role("link", name="gpu-platform").click()
    expect(page.locator("#title")).to_have_text("# gpu-platform")
    expect(page.locator(".message", has_text="Approve opens a pull request on hubs/")).to_contain_text("extraConfig")
    other = page.locator(".message", has=page.get_by_role("button", name=re.compile("Snooze|Undo"))).first
    press(other, "Snooze")
    press(other, "Undo")
    expect(other.get_by_role("button", name="Undo")).to_have_count(0)
    expect(other.get_by_role("button", name="Snooze").first).to_be_visible()

    page.get_by_role("textbox").fill("/gpuwaste report")
    page.keyboard.press("Enter")
    expect(page.locator(".message", has_text="Only visible to you").last).to_contain_text(re.compile(r"\$\d"))

    expect(page.locator(".message", has_text="The week in GPUs")).to_contain_text("from $9,840 the week before")
    expect(page.locator(".message", has_text="The week in GPUs")).to_contain_text("with its idle GPUs back")
    page.locator(".message", has_text="hubs/jupyterhub").get_by_role("button", name="More options").click()
    page.get_by_role("menuitem", name="Choose workloads").click()
    page.get_by_label("you@example.com").check()
    page.get_by_label("Why").fill("A deadline")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".message", has_text="hubs/jupyterhub")).to_contain_text("A deadline")
    page.get_by_role("link", name="Home").click()
    expect(page.locator(".home")).to_contain_text("A deadline")


@pytest.mark.slow
def test_a_visitor_sees_the_bill_and_what_fits_and_acknowledges_the_miner(running, page):
    page.goto(running.page)
    page.get_by_role("link", name="gpu-security").click()
    press(miner := page.locator(".message", has_text="search/warm-cache"), "Acknowledge")
    expect(miner).to_contain_text("Acknowledged by")

    def ask(command):
        page.get_by_role("textbox").fill(f"/gpuwaste {command}")
        page.keyboard.press("Enter")

    def shows_the_bill():
        ask("showback")
        page.wait_for_timeout(1000)
        return page.locator(".ephemeral", has_text="8,736 GPU-hours").first.is_visible()

    eventually(shows_the_bill)  # the first bill is stored after the first cards, and until then it says to try again
    for command, says in {
        "fit": "Release the idle notebook researcher-",
        "alerts": "2 open alerts",
        "wait 1 a100": "start at once",
    }.items():
        ask(command)
        expect(page.locator(".ephemeral", has_text=says)).to_be_visible()


@pytest.mark.slow
def test_a_visitor_merges_the_hubs_culler_and_is_warned_about_their_own_notebook(page):
    with demo.running() as running:  # of its own, since another visitor has snoozed that notebook
        page.goto(running.page)
        page.get_by_role("link", name="gpu-platform").click()
        press(offer := page.locator(".message", has_text="after warning their owners"), "Approve")
        with page.context.expect_page() as opened:
            offer.locator("a[href*='/pull/']").first.click()
        expect(opened.value.locator(".diff")).to_contain_text("/v1/notebooks-to-stop")
        expect(opened.value.get_by_text("This adds a GPU culler")).to_contain_text("4 h after its owner is warned")
        opened.value.get_by_role("button", name="Merge pull request").click()
        page.locator("#directs a").first.click()
        expect(page.locator(".message").last).to_contain_text("It will be stopped on")


@pytest.mark.slow
def test_the_manuals_commands_work_in_a_shell_that_is_set_up_as_the_demo_says(running):
    script = " && ".join([running.write_shell_setup(), "gpuwaste plan --checkout gitops", "gpuwaste decisions"])
    done = subprocess.run(["bash", "-c", script], env=demo.environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "+++ b/platform/pools/a100-experiments.yaml" in done.stdout
    assert demo.SETTINGS["GPUWASTE_CULLER_URL"] in done.stdout


def test_the_users_own_settings_and_proxies_do_not_reach_the_bot(monkeypatch):
    private = {"GPUWASTE_REPO", "ANTHROPIC_API_KEY", "SLACK_BOT_TOKEN", "REDIS_URL", "https_proxy"}
    for name in private:
        monkeypatch.setenv(name, "the user's own")
    assert not private & demo.environment().keys()
    assert "PATH" in demo.environment()


def test_a_port_in_use_is_named_with_the_way_out():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(demo.DemoError, match=f"port {port} .* --port"), demo.running(port):
            pass


@pytest.mark.slow
def test_a_visitor_merges_a_change_and_restores_it(running, page):
    page.goto(running.page)
    page.get_by_role("link", name="team-language").click()
    card = page.locator(".message", has_text="Autoscale chat")
    press(card, "Approve")
    with page.context.expect_page() as opened:
        card.locator("a[href*='/pull/']").click()
    press(opened.value, "Merge pull request")
    card.get_by_role("button", name="Restore").click(timeout=60_000)  # merges are looked for twice a minute
    with page.context.expect_page() as undoing:
        card.locator("a[href*='/pull/']").nth(1).click()
    expect(undoing.value.locator(".diff .removed", has_text="kind: ScaledObject")).to_be_visible()
