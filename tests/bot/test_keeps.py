"""Keep means keep: a change that would reach a kept workload says so, to everyone, or is withdrawn."""

import json
import re

import pytest

from core.actions import ACTIONS
from core.ledger.jobs import Lane
from core.model.base import replace
from core.model.remedies.offers import OfferState
from core.service.clicks.decide import REST_NOT_KNOWN
from core.service.clicks.inbox import Inbox
from gpuwaste.cli.waste import explain, plan, scan
from sandbox.cluster import Cluster, Node, StateMetrics, notebook, quiet
from tests.support import eventually, loaded
from tests.support.bot import FILES, ME, PLATFORM, labels_of, running_bot, text_of

OWNER = "one@example.com"
VALUES = "hubs/hub/values.yaml"
TWO = "hub/Pod/jupyter-two"
CULLER = {"culler_url": "http://gpuwaste.gpuwaste.svc:8080"}


def hub_card(bot):
    (card,) = bot.saying(PLATFORM, "notebooks on hub")
    return card


def hub_offer(bot):
    offers = bot.app.ledger.transact(lambda tx: tx.offers.all()).values()
    return next(offer for offer in offers if offer.proposal.action == "cull_idle_notebook")


def open_the_form(bot, card, label):
    bot.slack.choose(card, label)
    eventually(bot.slack.modal)


def keep_two(bot):
    bot.slack.submit({"For how long": "Keep 90", "Which workloads": "two", "Why": "thesis"})
    bot.work()


def told(bot):
    return [message["text"] for message in bot.slack.messages(ME)]


def test_a_timeout_names_the_kept_notebook_counts_it_and_tells_its_keeper_twice(bot):
    bot.scan()
    cost = hub_offer(bot).proposal.weekly_cost_usd
    open_the_form(bot, hub_card(bot), "Choose workloads")
    keep_two(bot)
    assert hub_offer(bot).proposal.weekly_cost_usd == pytest.approx(cost)
    assert "two · kept by me until" in text_of(hub_card(bot))
    assert told(bot) == []

    bot.slack.click(hub_card(bot), "Approve")
    bot.slack.fail("chat.postMessage", "drop")
    bot.work()
    body = bot.github.pulls[0]["body"]
    assert "- `hub/jupyter-two`: `kept by me until" in body
    assert "because: thesis" in body
    assert "| `hub/jupyter-two` (kept) |" in body
    bot.github.merge(1)
    bot.follow()
    bot.tick(0)
    assert told(bot) == ["A proposed change would reach what you kept", "A merged change reaches what you kept"]


def test_a_keep_of_one_notebook_after_the_opening_updates_the_pull_request(bot):
    bot.scan()
    open_the_form(bot, hub_card(bot), "Choose workloads")
    bot.slack.click(hub_card(bot), "Approve")
    bot.work()
    bot.github.repository.pull(1).body += "\n\nA reviewer's note."
    keep_two(bot)

    (pull,) = bot.github.pulls
    assert (pull["state"], len(pull["comments"]), len(told(bot))) == ("open", 1, 1)
    assert "because: thesis" in pull["body"]
    assert pull["body"].endswith("A reviewer's note.")

    bot.slack.click(hub_card(bot), "Undo")
    bot.work()
    assert "thesis" not in bot.github.pulls[0]["body"]
    assert TWO in {finding.key for finding in hub_offer(bot).proposal.findings}


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [({}, CULLER), (CULLER, {})])
def test_a_hubs_pull_request_is_withdrawn_when_the_settings_call_for_the_other_culler(bot, before, after):
    """An open timeout would otherwise pass for the GPU culler, and name no kept notebook."""
    bot.restart(**before)
    bot.scan()
    bot.slack.click(hub_card(bot), "Approve")
    bot.work()
    bot.scan()
    assert hub_offer(bot).state is OfferState.OPENED
    bot.restart(**after)
    bot.scan()
    assert [pull["state"] for pull in bot.github.pulls] == ["closed"]


@pytest.mark.slow
def test_the_gpu_culler_leaves_out_a_notebook_that_is_kept_later_and_can_be_restored(bot):
    bot.restart(**CULLER)
    bot.scan()
    cost = hub_offer(bot).proposal.weekly_cost_usd
    open_the_form(bot, hub_card(bot), "Choose workloads")
    bot.slack.click(hub_card(bot), "Approve")
    bot.work()
    keep_two(bot)
    (pull,) = bot.github.pulls
    assert (pull["state"], "jupyter-two" in pull["body"], told(bot)) == ("open", False, [])
    assert hub_offer(bot).proposal.weekly_cost_usd < cost

    bot.github.merge(1)
    bot.github.push({VALUES: f"# Since.\n{bot.github.files()[VALUES]}debug:\n  enabled: true\n"})
    bot.follow()
    bot.slack.click(hub_card(bot), "Restore")
    bot.work()
    restored = bot.github.files(bot.github.pulls[1]["head"])[VALUES]
    assert restored == f"# Since.\n{FILES[VALUES]}debug:\n  enabled: true\n"


@pytest.mark.slow
def test_the_gpu_culler_claims_no_saving_for_a_notebook_whose_owner_cannot_be_warned(bot):
    bot.restart(**CULLER)
    bot.scan()
    proposal = hub_offer(bot).proposal
    owned, other = proposal.findings
    findings = [owned, replace(other, user=None)]
    advice = ACTIONS[proposal.action].advise(proposal.target, findings, bot.app.scanner.scan(bot.now))
    assert (proposal.weekly_saving_hours, replace(proposal, advice=advice).weekly_saving_hours) == (336, 168)


@pytest.mark.slow
def test_a_keep_from_the_form_counts_though_the_offer_has_changed_while_it_was_typed(bot):
    bot.scan(hours_ago=12)
    open_the_form(bot, hub_card(bot), "Choose workloads")
    bot.scan(hours_ago=7)  # two has worked, and has left the card
    keep_two(bot)
    assert {key: hold.reason for key, hold in bot.app.ledger.standing_holds().items()} == {TWO: "thesis"}


@pytest.mark.slow
def test_a_keep_counts_for_a_workload_that_the_card_gained_when_approve_checked_it_again(redis_url):
    pods = [notebook("hub", "old", [quiet()], "lab", age=500), notebook("hub", "new", [quiet()], "lab", age=7)]
    cluster = Cluster([Node("lab", "lab", 2)], pods, state=StateMetrics(allowlist=True), hours=190, interval=240)
    with loaded(cluster, False) as store, running_bot(store, redis_url, FILES, []) as bot:
        bot.scan(hours_ago=5)
        assert [finding.user for finding in hub_offer(bot).proposal.findings] == ["old"]
        bot.go_to(0)
        bot.github.push({VALUES: re.sub(r"timeout: \d+", "timeout: 604800", FILES[VALUES])})
        bot.slack.click(hub_card(bot), "Approve")
        bot.work()

        open_the_form(bot, hub_card(bot), "Choose workloads")
        bot.slack.submit({"For how long": "Keep 90", "Which workloads": ["old", "new"]})
        bot.work()
        assert {hold.owner for hold in bot.app.ledger.standing_holds().values()} == {"old", "new"}
        assert bot.slack.ephemerals == []


def test_a_keep_of_several_says_so_if_one_of_them_has_gone(bot):
    bot.scan()
    proposal = hub_offer(bot).proposal
    click = {"button": "keep", "value": f"{proposal.id}:{proposal.revision}", "user_name": "me"}
    where = {"user": bot.slack.user_id(ME), "channel": bot.slack.channel_id(PLATFORM)}
    Inbox(bot.app.ledger).record_click(**click, **where, workloads=[proposal.findings[0].id, "gone"])
    bot.work()
    assert list(bot.app.ledger.standing_holds()) == [proposal.findings[0].key]
    assert text_of(bot.slack.ephemerals[-1]).endswith(REST_NOT_KNOWN)


def test_a_keep_of_the_whole_target_withdraws_the_pull_request_even_with_no_scan(bot):
    bot.scan()
    open_the_form(bot, bot.card("team-vision"), "Give a reason")
    bot.press("team-vision", "Approve")
    bot.slack.submit({"For how long": "Keep 90", "Why": "launch"})
    (quick,) = (stream for stream in bot.worker.streams if stream.lane is Lane.QUICK)
    bot.worker.work_once(quick)
    bot.worker.pull_requests.poll()
    (pull,) = bot.github.pulls
    assert pull["state"] == "closed"
    assert "because: launch" in pull["body"]


def test_a_keep_just_after_approve_counts_and_nothing_is_opened(bot):
    bot.scan()
    card = bot.card("team-vision")
    bot.slack.click(card, "Approve")
    bot.slack.click(card, "Keep")
    (quick,) = (stream for stream in bot.worker.streams if stream.lane is Lane.QUICK)
    while bot.worker.work_once(quick):
        pass
    bot.work()
    assert (bot.github.pulls, list(bot.app.ledger.standing_holds())) == ([], ["vision/Deployment/ranker"])
    bot.press("team-vision", "Undo")
    assert labels_of(bot.card("team-vision"))[0] == "Approve"


def test_a_snooze_from_a_stale_screen_does_not_shorten_a_keep(bot):
    bot.scan()
    card = bot.card("team-vision")
    for label in ("Keep", "Snooze"):
        bot.slack.click(card, label)
        bot.work()
    assert [hold.kind for hold in bot.app.ledger.standing_holds().values()] == ["keep"]


def test_several_kept_at_once_can_be_listed_and_undone_one_by_one(bot):
    bot.scan()
    bot.slack.click(hub_card(bot), "Keep")
    bot.work()
    assert hub_offer(bot).state is OfferState.HELD
    bot.slack.click(hub_card(bot), "List these 2")
    eventually(lambda: bot.slack.ephemerals)
    bot.slack.click(bot.slack.ephemerals[-1], "Undo")
    bot.work()
    assert list(bot.app.ledger.standing_holds()) == [TWO]


@pytest.mark.parametrize("place", ["home", "team-vision"])
def test_an_owner_undoes_another_persons_keep_of_their_own_notebook_and_no_other(bot, place):
    bot.scan()
    bot.slack.click(hub_card(bot), "Keep")
    bot.work()
    if place == "home":
        bot.slack.open_home(OWNER)
        bot.work()
        bot.slack.click(bot.slack.home(OWNER), "Undo")
    else:
        assert "Only the person" in bot.ask("undo two", place, OWNER)
        bot.slack.command(f"undo {OWNER}", place, OWNER)
    bot.work()
    assert list(bot.app.ledger.standing_holds()) == [TWO]


def test_the_home_lists_what_one_click_kept_in_a_direct_message(bot):
    bot.scan()
    bot.slack.click(hub_card(bot), "Keep")
    bot.slack.open_home(ME)
    bot.work()
    bot.slack.click(bot.slack.home(ME), "List these 2")
    assert labels_of(bot.card(ME)) == ["Undo", "Undo"]


def test_the_report_in_slack_marks_what_is_kept(bot):
    bot.scan()
    bot.press("team-vision", "Keep")
    for command in ("report", "report vision"):
        assert "vision/ranker · kept by me until" in bot.ask(command)


def test_scan_explain_and_plan_read_and_mark_keeps(bot, capsys, tmp_path):
    bot.scan()
    bot.press("team-vision", "Keep")
    (tmp_path / "ranker.yaml").write_text(bot.github.files()["apps/ranker.yaml"])
    bot.restart(format="json", checkout=tmp_path)
    capsys.readouterr()

    scan.run(bot.app)
    held = {one["name"]: one["held"] for one in json.loads(capsys.readouterr().out)["findings"] if one["held"]}
    assert held == {"ranker": f"kept by me until {bot.app.ledger.standing_holds().popitem()[1].until:%Y-%m-%d}"}
    explain.run("vision/ranker", bot.app)
    assert "Kept by me until" in capsys.readouterr().out
    plan.run(bot.app)
    printed = capsys.readouterr()
    assert "ranker" not in printed.out
    assert "No proposal for vision/ranker: kept by me" in printed.err
    assert "Kept by me until" in bot.ask("explain vision/ranker")
