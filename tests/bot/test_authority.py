"""Who may approve, and the trail of who did."""

import csv
import json

import pytest

from sandbox.slack.controls import buttons
from tests.support import eventually, gpuwaste
from tests.support.bot import ME, PLATFORM

pytestmark = pytest.mark.slow

ONE = "one@example.com"
RANKER, HUB = ("team-vision", "vision/ranker"), (PLATFORM, "timeout: 14400")


def approve(bot, card, user):
    bot.slack.click(*bot.saying(*card), "Approve", user)
    bot.work()


@pytest.mark.parametrize(
    ("settings", "card", "who_may"),
    [
        ({"approvers": {"Vision": ["@Leads"]}}, RANKER, "leads"),
        ({"approvers": {"*": ["leads"], "speech": ["staff"]}}, RANKER, "leads"),
        ({"approvers": {"vision": ["gone"]}, "platform_approvers": ["leads"]}, RANKER, "gone and leads"),
        ({"approvers": {"*": ["staff"]}, "platform_approvers": ["leads"]}, HUB, "leads"),
        ({"approvers": {"vision": ["staff", "leads"], "speech": ["@leads"]}}, HUB, "leads"),
    ],
)
def test_a_person_outside_the_groups_is_told_who_may_and_a_member_is_not_stopped(bot, settings, card, who_may):
    bot.slack.groups.update(leads=[ONE], staff=[ME])
    bot.restart(**settings)
    bot.scan()
    approve(bot, card, ME)
    assert (bot.github.pulls, bot.slack.ephemerals[-1]["text"]) == ([], f"Only members of {who_may} may approve this.")
    approve(bot, card, ONE)
    assert len(bot.github.pulls) == 1


def test_a_limit_on_others_leaves_a_team_its_own_changes(bot):
    bot.restart(approvers={"speech": ["leads"]}, platform_approvers=["leads"])
    bot.scan()
    approve(bot, RANKER, ME)
    assert len(bot.github.pulls) == 1


def test_nobody_is_let_in_while_slack_will_not_say_who_is_in_a_group(bot):
    bot.slack.groups.update(leads=[ME])
    bot.restart(approvers={"*": ["leads"]})
    bot.scan()
    bot.slack.fail("usergroups.users.list", "plan_upgrade_required")
    approve(bot, RANKER, ME)
    assert bot.github.pulls == []
    assert "plan_upgrade_required" in bot.slack.ephemerals[-1]["text"]


def test_a_button_carries_only_an_id(bot):
    bot.scan()
    assert {button["value"].strip("0123456789abcdef") for button in buttons(bot.card("team-vision"))} == {":"}


def test_the_trail_has_who_what_when_and_why_and_a_spreadsheet_reads_it_as_text(bot, redis_url):
    bot.scan(hours_ago=1)
    bot.slack.choose(bot.card("team-search"), "Give a reason")
    eventually(bot.slack.modal)
    bot.slack.submit({"Why": (reason := '=HYPERLINK("x"), [red]ünï\n| b')})
    bot.work()
    bot.go_to(hours_ago=0)
    approve(bot, RANKER, ONE)

    def trail(*flags):
        return gpuwaste("decisions", *flags, REDIS_URL=redis_url).stdout

    entries = json.loads(trail("--format=json"))["decisions"]
    assert [(e["what"], e["who_name"], e["workloads"], e["why"]) for e in entries] == [
        ("snoozed", "me", ["search/unlisted"], reason),
        ("approved", "one", ["vision/ranker"], ""),
        ("opened", None, ["vision/ranker"], ""),
    ]
    assert (entries[1]["at"], entries[1]["who"]) == (f"{bot.now:%Y-%m-%dT%H:%M:%SZ}", bot.slack.user_id(ONE))
    rows = list(csv.DictReader(trail("--format=csv").splitlines(keepends=True)))
    assert (rows[0]["why"][:12], rows[2]["pull_url"]) == ("'=HYPERLINK(", bot.github.pulls[0]["html_url"])
    assert "[red]" in trail()
    assert trail("--format=markdown").count("\n|") == 5


def test_the_trail_and_the_daily_totals_are_forgotten_after_history_days(bot):
    bot.restart(history_days=2)
    bot.scan(hours_ago=100)
    bot.press("team-vision", "Keep")
    bot.scan(hours_ago=0)
    assert bot.worker.ledger.transact(lambda tx: [len(t.all()) for t in (tx.audit, tx.days, tx.holds)]) == [0, 1, 1]
