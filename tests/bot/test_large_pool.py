"""What does not fit on a card is a click away."""

import re

import pytest

from bot.blocks.cards.card import ONLY_WHAT_IS_OPEN
from bot.blocks.cards.pages import ANSWERED
from sandbox.cluster import Cluster, Namespace, Node, busy, notebook, quiet, until
from sandbox.research_files import deployment_manifest
from tests.support import eventually, loaded, replica
from tests.support.bot import FILES, labels_of, running_bot, text_of
from tests.support.memo import asking_once

pytestmark = pytest.mark.slow

TEAM = "team-lab"


def turn(bot, message, label):
    shown = bot.slack.ephemerals
    bot.slack.click(message, label)
    eventually(lambda: bot.slack.ephemerals != shown)
    return bot.slack.ephemerals[-1]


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
        assert labels_of(bot.card(TEAM))[-2:] == ["Show all 500", "Undo"]  # the kept one stays in the list


@pytest.fixture(scope="module")
def twelve():
    """Twelve idle services in one pool, of which app0 has wasted the most."""
    pods = [replica("ml", f"app{n}", [quiet()], "n", age=150 - n) for n in range(12)]
    cluster = Cluster([Node("n", "a100", 12)], pods, [Namespace("ml", "lab", TEAM)], interval=240)
    cluster.state.allowlist = True
    with loaded(cluster, False) as store, asking_once(store.url):
        yield store


@pytest.fixture
def bot(twelve, redis_url):
    files = {f"{n}.yaml": deployment_manifest("ml", f"app{n}", "Serves.", 1, "a100", {}) for n in range(12)}
    with running_bot(twelve, redis_url, files, [TEAM]) as bot:
        bot.scan()
        yield bot


def places(card):
    """Where each service's title is on a card, and where each Approve is, by block."""
    texts = [text_of({"blocks": [block]}) for block in card["blocks"]]
    titles = {match[1]: at for at, text in enumerate(texts) if (match := re.search(r"Scale (app\d+)", text))}
    return titles, {at for at, text in enumerate(texts) if text.startswith("Approve") and "Snooze" in text}


def test_a_card_does_not_deny_the_cash_that_its_offers_would_save_together(bot):
    assert "saves cash once the emptied nodes go" in bot.ask("report")
    assert "Priced at" in text_of(bot.card(TEAM))
    assert "cash" not in text_of(bot.card(TEAM))


@pytest.mark.parametrize(("label", "says"), [("Approve", "/pull/1"), ("Snooze", "snoozed `ml/app0`")])
def test_a_decided_offer_stays_in_its_place_and_no_approve_moves(bot, label, says):
    titles, approves = places(bot.card(TEAM))
    assert list(titles) == [f"app{n}" for n in range(12)]
    bot.press(TEAM, label)
    bot.scan()
    card = bot.card(TEAM)
    assert places(card) == (titles, approves - {min(approves)})
    assert says in text_of({"blocks": [card["blocks"][min(approves)]]})


def test_each_offer_shows_its_own_cost_and_one_in_brief_is_approved_only_after_its_review(bot):
    card = bot.card(TEAM)
    costs = re.findall(r"Scale app\d+ to zero\*? · \$(\d+) wasted", text_of(card))
    assert len(set(costs)) == 12
    assert labels_of(card).count("Approve") == 4
    assert text_of(card).count("local data go too") == 1

    review = turn(bot, card, "Review")
    assert "+  replicas: 0" in text_of(review)
    bot.slack.click(review, "Approve")
    bot.work()
    assert [pull["title"] for pull in bot.github.pulls] == ["Scale app4 to zero"]
    assert places(bot.card(TEAM)) == places(card)
    assert "/pull/1" in text_of(bot.card(TEAM))


@pytest.mark.parametrize("label", ["Approve", "Keep"])
def test_a_reviewed_offer_loses_its_buttons_once_one_is_pressed(bot, label):
    review = turn(bot, bot.card(TEAM), "Review")
    bot.slack.click(review, label)
    bot.work()
    page, outcome = bot.slack.ephemerals
    assert (labels_of(page), len(page["blocks"])) == ([], len(review["blocks"]))
    assert ANSWERED in text_of(page)
    assert "app4" in text_of(outcome)


def test_the_rows_of_a_partly_settled_card_still_add_up_and_it_says_what_is_counted(bot):
    assert ONLY_WHAT_IS_OPEN not in text_of(bot.card(TEAM))
    bot.press(TEAM, "Keep")
    text = text_of(bot.card(TEAM))
    title, *rows = (int(usd.replace(",", "")) for usd in re.findall(r"\$([\d,]+) wasted", text))
    assert (sum(rows), len(rows)) == (title, 11)
    assert ONLY_WHAT_IS_OPEN in text
    assert "Would have changed 0.yaml" in text
