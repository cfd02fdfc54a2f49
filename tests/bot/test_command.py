"""The slash command and the App Home."""

import socket

import pytest

from bot.delivery import questions
from core.ledger.jobs import Lane
from core.model.errors import GpuWasteError
from sandbox import servers
from tests.support import eventually
from tests.support.bot import ME, PLATFORM, labels_of, text_of

pytestmark = pytest.mark.slow

ONE = "one@example.com"


def test_the_report_has_the_totals_and_the_largest_first(bot):
    assert "No scan has finished yet" in bot.ask("report")
    bot.scan()
    report = bot.ask(" Report ")
    assert report.startswith("7 GPUs idle, 0 jobs waiting, $3,412 a week")
    assert "The largest$1,344 · vision/ranker" in report
    assert "1 that could not be judged" in report


@pytest.mark.parametrize(
    ("text", "has", "lacks"),
    [
        ("report Vision", "vision: $2,688 wasted", "nowhere/lost"),
        ("report lab", "lab: $704 wasted", "vision/ranker"),
        ("report visoin", "Did you mean vision?", "$"),
        ("report <mailto:one@example.com|one@example.com>", "one@example.com: $672 wasted", "ranker"),
        ("report serving", "vision/ranker", "example.com"),
        ("report ranker-5d9c7b6f4-b4n8q", "ranker: $1,344 wasted", "unlisted"),
        ("report platform", "one@example.com", "ranker"),
        ("explain One@example.com", "one@example.comIdle: no GPU work", "jupyter"),
        ("explain ranker", "Idle: no GPU work for 15 days", "speech"),
        ("explain train-x7k2p", "speech/train", "ranker"),
        ("explain training", "Ask about speech/train", "ranker"),
        ("explain lab", "Give one of one@example.com and two.", "jupyter"),
        ("explain platform", "one@example.com", "ranker"),
        ("explain one@exmaple.com", "Did you mean one@example.com?", "Idle:"),
        ("explain `vision/ranker`", "Idle: no GPU work for 15 days", "speech"),
        ("explain speech/wakes", "Also measured", "Idle:"),
        ("explain vision/rankr", "vision/ranker", "Idle:"),
        ("explain", "/gpuwaste explain NAME", "Looking"),
        ("help", "/gpuwaste undo", "$"),
        ("<!channel> please", "/gpuwaste report", "channel"),
    ],
)
def test_each_question_gets_its_own_answer(bot, text, has, lacks):
    bot.scan()
    answer = bot.ask(text)
    assert has in answer
    assert lacks not in answer
    assert "$" not in answer or "Priced at" in answer


def test_scan_scans_and_says_what_it_found(bot):
    assert bot.ask("scan") == "Scanned: 7 GPUs idle, 0 jobs waiting, $3,412 a week."
    assert len(bot.slack.messages("team-vision")) == 1


def test_decisions_lists_what_stands_and_undo_ends_ones_latest(bot):
    bot.scan(hours_ago=1)
    bot.press("team-search", "Snooze")
    bot.go_to(hours_ago=0)
    bot.press("team-vision", "Keep")
    assert "kept `vision/ranker`" in bot.ask("decisions")
    assert bot.ask("undo") == "vision/ranker can be proposed again."
    listed = bot.ask("decisions")
    assert "kept `vision/ranker`" not in listed
    assert "snoozed `search/unlisted`" in listed
    assert "me · undone · vision/ranker" in listed


def test_another_persons_decision_is_undone_only_from_its_cards_channel(bot):
    bot.scan()
    bot.press("team-vision", "Keep")
    assert "Only the person who decided" in bot.ask("undo vision/ranker", "team-speech", ONE)
    assert "can be proposed again" in bot.ask("undo vision/ranker", "team-vision", ONE)
    assert "no such Snooze or Keep" in bot.ask("undo vision/ranker")


def home_of(bot, user):
    bot.slack.open_home(user)
    eventually(lambda: bot.worker.ledger.transact(lambda tx: tx.backlog(Lane.QUICK)))
    bot.work()
    return bot.slack.home(user)


def test_the_home_has_a_persons_workloads_and_their_teams_items_and_no_others(bot):
    bot.slack.members.update({name: [ME] for name in (PLATFORM, "team-speech", "team-vision", "team-search")})
    bot.scan()
    bot.press("team-search", "Keep")
    bot.press("team-speech", "Snooze")
    home = home_of(bot, ONE)
    own, _, teams = text_of(home).partition("Open in your teams")
    assert own.startswith("Your workloadsone@example.com · no GPU work")
    assert "two" not in own
    assert "`Scale ranker to zero`\nAwaits a decision" in teams
    assert "SnoozedNothing.Kept" in teams
    assert "kept `search/unlisted`" in teams
    assert "lost" not in teams
    assert "waste of the last 7 days. Priced at $4.00 a GPU-hour" in teams
    assert labels_of(home) == []  # the Keep is another person's

    bot.slack.choose(home, "Snooze 30 days")
    bot.work()
    assert "snoozed `one@example.com`" in text_of(bot.slack.home(ONE))
    assert "snoozed `speech/train`" in text_of(home_of(bot, ME))


def test_the_home_shows_an_offer_again_once_undo_has_brought_it_back(bot):
    bot.scan()
    bot.press("team-vision", "Keep")
    bot.scan()
    home = home_of(bot, ME)
    assert "Scale ranker to zero" not in text_of(home)
    bot.slack.click(home, "Undo")
    bot.work()
    assert "`Scale ranker to zero`\nAwaits a decision" in text_of(bot.slack.home(ME))
    assert labels_of(bot.slack.home(ME)) == []


def test_undo_and_decisions_take_the_names_that_were_shown(bot):
    bot.scan()
    bot.press(ONE, "Keep")
    bot.press("team-vision", "Keep")
    listed = bot.ask("decisions one@example.com")
    assert "kept · one@example.com" in listed
    assert "ranker" not in listed
    assert "Did you mean ranker?" in bot.ask("undo rankr")
    assert "nothing was undone" in bot.ask("undo vision")
    assert bot.ask("undo ranker-5d9c7b6f4-b4n8q") == "vision/ranker can be proposed again."
    assert bot.ask("undo one@example.com", ONE, ONE) == "one@example.com can be proposed again."


@pytest.mark.parametrize("text", ["fit 2", "explain ranker", "showback last month"])
def test_with_prometheus_down_the_one_answer_comes_at_the_first_attempt_and_names_no_flag(bot, text, monkeypatch):
    monkeypatch.setattr(questions, "PATIENCE_SECONDS", 600)
    bot.restart(prometheus=f"http://127.0.0.1:{servers.free_port()}", kubeconfig="none")
    bot.slack.command(text, PLATFORM)
    assert bot.work() == []
    assert list(map(text_of, bot.slack.ephemerals)) == [questions.CANNOT_READ]


@pytest.mark.parametrize("text", ["fit 2", "explain ranker", "showback last month"])
def test_a_prometheus_that_never_answers_is_not_waited_for(bot, text, monkeypatch):
    monkeypatch.setattr(questions, "SILENCE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        bot.restart(prometheus=f"http://127.0.0.1:{silent.getsockname()[1]}", kubeconfig="none")
        bot.slack.command(text, PLATFORM)
        assert bot.work() == []
    assert list(map(text_of, bot.slack.ephemerals)) == [questions.CANNOT_READ]


@pytest.fixture
def looking(bot, monkeypatch):
    """Makes `explain` wait until it has been announced as slow. Returns the direct messages of those moments."""
    explain = questions.explain_workload
    seen = []

    def slowly(*arguments):
        eventually(lambda: bot.slack.messages(ME))
        seen.extend(bot.slack.messages(ME))
        return explain(*arguments)

    monkeypatch.setattr(questions, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(questions, "explain_workload", slowly)
    return seen


@pytest.mark.parametrize(("asked_in", "private_copies"), [(ME, 0), (PLATFORM, 1)])
def test_a_slow_answer_replaces_its_announcement_and_shows_where_it_was_asked(bot, looking, asked_in, private_copies):
    bot.slack.command("explain ranker", asked_in)
    bot.work()
    (announcement,) = looking
    (answer,) = bot.slack.messages(ME)
    assert text_of(announcement) == questions.LOOKING_INTO.format(question="/gpuwaste explain ranker")
    assert answer["ts"] == announcement["ts"]
    assert "Idle: no GPU work" in text_of(answer)
    assert list(map(text_of, bot.slack.ephemerals)) == [text_of(answer)] * private_copies
    assert bot.worker.ledger.transact(lambda tx: tx.messages.names()) == []


def test_a_slow_answer_arrives_once_if_it_was_asked_where_the_bot_cannot_speak(bot, looking):
    bot.slack.fail("chat.postEphemeral", "channel_not_found")
    bot.slack.command("explain ranker", PLATFORM)
    bot.work()
    (answer,) = bot.slack.messages(ME)
    assert "Idle: no GPU work" in text_of(answer)
    assert bot.slack.ephemerals == []


def test_a_quick_answer_is_sent_directly_if_it_was_asked_where_the_bot_cannot_speak(bot):
    bot.slack.fail("chat.postEphemeral", "channel_not_found")
    bot.slack.command("decisions nobody", PLATFORM)
    bot.work()
    (answer,) = bot.slack.messages(ME)
    assert text_of(answer).startswith("Nothing named nobody has been decided on.")


def test_a_slow_question_that_is_given_up_leaves_no_announcement_standing(bot, looking, monkeypatch):
    def fails(_):
        raise GpuWasteError("No answer.")

    monkeypatch.setattr(questions, "explanation", fails)
    bot.slack.command("explain ranker", ME)
    bot.work()
    assert len({message["ts"] for message in looking}) == 1
    assert list(map(text_of, bot.slack.messages(ME) + bot.slack.ephemerals)) == ["No answer."]
