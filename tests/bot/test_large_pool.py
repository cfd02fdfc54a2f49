"""What does not fit on a card is a click away."""

import re

import pytest

from sandbox.cluster import Cluster, Namespace, Node, busy, notebook, quiet, until
from sandbox.research_files import deployment_manifest
from tests.support import eventually, loaded, replica
from tests.support.bot import FILES, labels_of, running_bot, text_of

TEAM = "team-lab"


def turn(bot, message, label):
    shown = bot.slack.ephemerals
    bot.slack.click(message, label)
    eventually(lambda: bot.slack.ephemerals != shown)
    return bot.slack.ephemerals[-1]


@pytest.mark.slow
def test_500_findings_are_one_card_with_the_largest_first_and_every_one_can_be_reached(redis_url):
    pods = [notebook("hub", f"user{n}x", [until(9 if n == 321 else 5, busy())], f"n{n // 10}") for n in range(500)]
    nodes = [Node(f"n{n}", "lab", 10) for n in range(50)]
    cluster = Cluster(nodes, pods, [Namespace("hub", "lab", TEAM)], hours=12, interval=240)
    cluster.state.allowlist = True
    with loaded(cluster, False) as store, running_bot(store, redis_url, FILES, [TEAM]) as bot:
        bot.scan()
        (card,) = bot.slack.messages(TEAM)
        assert re.search(r"user\d+x", text_of(card))[0] == "user321x"
        pages = [turn(bot, card, "Show all 500")]
        while "Next" in labels_of(pages[-1]):
            pages.append(turn(bot, pages[-1], "Next"))
        assert len({name for page in pages for name in re.findall(r"user\d+x", text_of(page))}) == 500

        bot.slack.choose(pages[0], "Keep a year")
        bot.work()
        assert bot.slack.ephemerals[-1]["text"].startswith("Kept user321x until")
        assert "Show all 499" in labels_of(bot.card(TEAM))


def test_a_proposal_past_the_cards_fourth_can_be_approved_from_the_rest(redis_url):
    pods = [replica("ml", f"app{n}", [quiet()], "n", age=150 - n) for n in range(6)]
    files = {f"{n}.yaml": deployment_manifest("ml", f"app{n}", "Serves.", 1, "a100", {}) for n in range(6)}
    cluster = Cluster([Node("n", "a100", 6)], pods, [Namespace("ml", "lab", TEAM)], interval=240)
    with loaded(cluster) as store, running_bot(store, redis_url, files, [TEAM]) as bot:
        bot.scan()
        bot.slack.click(turn(bot, bot.card(TEAM), "Show them"), "Approve", nth=1)
        bot.work()
        assert ["app5" in pull["title"] for pull in bot.github.pulls] == [True]
        assert "/pull/1" in text_of(turn(bot, bot.card(TEAM), "Show them"))
