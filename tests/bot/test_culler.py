"""Who is warned that their notebook will stop, who is then on the hub's list, and what they hear afterwards."""

from datetime import timedelta
from http import HTTPStatus

import numpy as np
import pytest

from core.ledger import backup
from core.ledger.notebook_records import WarningEnding
from core.model.base import replace
from core.model.errors import UnavailableError
from core.service.scan.scanner import Scanner
from gpuwaste.http.stop_list import list_for_caller
from sandbox.cluster import Cluster, Node, StateMetrics, between, busy, notebook, quiet
from sandbox.hub import TokenIssuer
from sandbox.slack.controls import buttons
from tests.support import loaded
from tests.support.bot import PLATFORM, labels_of, running_bot, text_of
from tests.support.memo import asking_once

# Everyone is warned 10 hours before the end, and so is due at 6.
WARNED, DUE = 10, 6
USERS = ("idle", "seen", "works", "begins", "compiles", "restarts", "unwatched", "stopped")
CULLER = {"culler_url": "http://gpuwaste.gpuwaste.svc:8080", "email_domain": "example.com"}
IDLE, SEEN = "idle@example.com", "seen@example.com"


@pytest.fixture(scope="module")
def store():
    pods = [
        *(notebook("hub", user, [quiet()], "lab", age=35) for user in ("idle", "seen", "compiles", "stranger")),
        notebook("hub", "begins", [between(DUE + 0.04, 0, busy())], "lab", age=30),
        notebook("hub", "works", [between(6.3, 6.2, busy())], "lab", age=30),
        notebook("hub", "restarts", [quiet()], "lab", age=30, ended=8),
        notebook("hub", "restarts", [quiet()], "lab", age=7.5),
        notebook("hub", "stopped", [quiet()], "lab", age=30, ended=5.95),
        notebook("hub", "unwatched", [quiet()], "flaky", age=30),
        notebook("other", "idle", [quiet()], "lab", age=30),
    ]
    nodes = [Node("lab", "lab", 10), Node("flaky", "lab", blind=(8, 7))]
    cluster = Cluster(nodes, pods, state=StateMetrics(allowlist=True), hours=35, interval=120)
    with loaded(cluster, False) as store, asking_once(store.url):
        for user, cores in {"seen": 0.01, "compiles": 1}.items():  # in the last three minutes, which no hour shows
            store.add_series(
                "container_cpu_usage_seconds_total",
                {"namespace": "hub", "pod": f"jupyter-{user}"},
                lambda ago, cores=cores: np.clip(DUE + 0.05 - ago, 0, None) * 3600 * cores,
                hours=30,
            )
        yield store


@pytest.fixture
def bot(store, redis_url):
    people = [f"{user}@example.com" for user in USERS]
    with running_bot(store, redis_url, {"a.yaml": ""}, [], people, **CULLER) as bot:
        yield bot


def ask(bot, hours_ago, hub="hub"):
    """Returns the list, by user, for a culler that has been asking all along."""

    def has_just_asked(tx):
        if culler := tx.cullers.get(hub):
            tx.cullers.put(hub, replace(culler, asked_at=tx.now))

    bot.go_to(hours_ago)
    bot.worker.ledger.transact(has_just_asked)
    listed = {notebook.user: notebook for notebook in bot.app.stop_list.for_hub(hub)}
    bot.work()
    return listed


def warn(bot):
    ask(bot, WARNED)
    bot.scan(WARNED)


def warnings(bot):
    stored = bot.worker.ledger.transact(lambda tx: tx.warnings.all())
    return {warning.finding.user: warning for warning in stored.values()}


def test_only_those_who_were_warned_and_have_been_seen_idle_ever_since_are_listed(bot):
    warn(bot)
    assert warnings(bot).keys() == set(USERS)
    assert warnings(bot)["idle"].stop_at == bot.now + timedelta(hours=4)
    assert f"{warnings(bot)['idle'].stop_at:%Y-%m-%d %H:%M} UTC" in bot.saying(IDLE, "It will be stopped")[0]["text"]
    assert ask(bot, DUE + 0.01) == {}

    listed = ask(bot, DUE)
    assert {user: one.cpu_is_idle for user, one in listed.items()} == {"idle": False, "seen": True, "stopped": False}
    assert listed["idle"].model_dump() == {
        "user": "idle",
        "namespace": "hub",
        "pod": "jupyter-idle",
        "warned_at": (bot.now - timedelta(hours=4)).timestamp(),
        "cpu_is_idle": False,
    }
    assert warnings(bot).keys() == listed.keys()
    for user in ("works", "begins", "compiles", "unwatched", "restarts"):
        (message,) = bot.slack.messages(f"{user}@example.com")
        assert (labels_of(message), "It will be stopped on" in text_of(message)) == ([], False)
    assert ask(bot, DUE, "other") == {}


@pytest.mark.slow
def test_an_owner_hears_once_that_their_notebook_was_stopped(bot):
    warn(bot)
    ask(bot, DUE)
    ask(bot, DUE - 0.2)
    bot.scan()
    warning, news = bot.slack.messages("stopped@example.com")
    assert labels_of(warning) == []
    assert "has been stopped" in text_of(news)
    assert "files in your home folder are kept" in text_of(news)
    assert len(bot.slack.messages("restarts@example.com")) == 1


@pytest.mark.slow
def test_nobody_is_warned_before_the_hub_asks_and_the_warning_is_a_new_message(bot):
    bot.scan(WARNED)
    assert warnings(bot) == {}
    ask(bot, WARNED)
    question, warning = bot.saying(IDLE, "A later message"), bot.saying(IDLE, "It will be stopped on")
    assert [labels_of(message)[:1] for message in question + warning] == [[], ["Still need it"]]


@pytest.mark.parametrize("label", ["Still need it", pytest.param("Keep", marks=pytest.mark.slow)])
def test_an_answer_saves_a_notebook_and_after_undo_the_time_starts_again(bot, label):
    warn(bot)
    bot.slack.click(*bot.saying(IDLE, "It will be stopped on"), label)
    bot.work()
    assert ask(bot, DUE).keys() == {"seen", "stopped"}
    bot.slack.click(*bot.saying(IDLE, "Undo"), "Undo")
    bot.work()
    assert warnings(bot)["idle"].stop_at == bot.now + timedelta(hours=4)


@pytest.mark.slow
def test_a_click_that_still_waits_holds_back_the_list(bot):
    warn(bot)
    ask(bot, DUE + 0.01)
    bot.go_to(DUE)
    bot.slack.click(*bot.saying(IDLE, "It will be stopped on"), "Still need it")
    assert bot.app.stop_list.for_hub("hub") == []


@pytest.mark.slow
def test_a_message_in_shadow_mode_is_no_warning(bot):
    ask(bot, WARNED)
    bot.restart(**CULLER, shadow=True)
    bot.scan(WARNED)
    assert bot.saying(PLATFORM, "Are you done")
    bot.restart(**CULLER)
    assert ask(bot, DUE) == {}


@pytest.mark.slow
def test_a_warning_that_slack_refused_is_none(bot):
    ask(bot, WARNED)
    bot.slack.fail("conversations.open", "user_disabled", times=20)
    bot.scan(WARNED)
    assert warnings(bot) == {}


@pytest.mark.slow
@pytest.mark.parametrize("back_at", [DUE + 0.1, 2])
def test_after_an_outage_in_which_nobody_could_answer_the_time_starts_again(bot, back_at):
    warn(bot)
    bot.go_to(back_at)
    assert bot.app.stop_list.for_hub("hub") == []
    bot.work()
    assert warnings(bot)["idle"].stop_at == bot.now + timedelta(hours=4)
    assert ask(bot, back_at - 0.2) == {}


@pytest.mark.slow
def test_after_an_outage_what_was_listed_before_it_is_not_listed_again_and_a_stop_is_still_told(bot):
    warn(bot)
    assert "idle" in ask(bot, DUE)
    bot.go_to(2)
    assert bot.app.stop_list.for_hub("hub") == []
    endings = {user: warning.ending for user, warning in warnings(bot).items()}
    assert (endings["idle"], endings["stopped"]) == (WarningEnding.SPARED, WarningEnding.STOPPED)


@pytest.mark.slow
def test_a_notebook_that_its_hub_has_spared_for_a_day_needs_a_new_warning(bot):
    ask(bot, 29.5)
    bot.scan()
    assert "idle" in ask(bot, 25.5)
    assert "idle" in ask(bot, 1.6)
    assert "idle" not in ask(bot, 1.4)
    bot.scan()
    assert warnings(bot)["idle"].stop_at == bot.now + timedelta(hours=4)


@pytest.mark.slow
def test_an_answer_after_the_listing_keeps_its_undo_and_whoever_was_too_late_hears_of_the_stop(bot):
    warn(bot)
    ask(bot, DUE)
    bot.go_to(DUE - 0.1)
    for email in (SEEN, "stopped@example.com"):
        bot.slack.click(bot.card(email), "Still need it")
    bot.work()
    assert ask(bot, DUE - 0.2).keys() == {"idle"}
    assert [labels_of(message) for message in bot.slack.messages(SEEN)] == [["Undo"]]
    assert len(bot.saying("stopped@example.com", "has been stopped")) == 1


@pytest.mark.slow
def test_an_undo_does_not_put_a_listed_notebook_back_on_the_list(bot):
    warn(bot)
    ask(bot, DUE)
    bot.press(SEEN, "Still need it")
    bot.press(SEEN, "Undo")
    assert bot.saying(SEEN, "It will be stopped on") == []
    assert ask(bot, DUE - 0.1).keys() == {"idle"}


@pytest.mark.slow
def test_a_notebook_in_its_users_own_namespace_is_on_its_hubs_list_and_links_to_that_hub(bot):
    bot.restart(**CULLER, user_namespaces={"oth*": "lab"}, notebook_urls={"lab": "https://lab.example.com"})
    ask(bot, WARNED, "lab")
    bot.scan()
    (warning,) = bot.saying(IDLE, "It will be stopped on")
    assert next(buttons(warning))["url"] == "https://lab.example.com/hub/home"
    assert [(one.namespace, one.pod) for one in ask(bot, DUE, "lab").values()] == [("other", "jupyter-idle")]
    assert ask(bot, DUE, "other") == {}


@pytest.mark.slow
def test_a_backup_brings_no_warning_back(bot):
    warn(bot)
    ledger = bot.worker.ledger
    saved = backup.export(ledger)
    ledger.transact(lambda tx: tx.warnings.delete("hub/Pod/jupyter-idle"))
    backup.restore(ledger, saved)
    assert warnings(bot).keys() == set(USERS) - {"idle"}


def test_only_a_fresh_token_of_this_cluster_for_gpuwaste_gets_a_list_and_a_failure_gives_none(
    bot, tmp_path, monkeypatch
):
    forger, issuer = TokenIssuer(tmp_path), TokenIssuer(tmp_path)
    bot.restart(**CULLER, culler_keys_file=issuer.keys_file)

    def answer(token):
        return list_for_caller(bot.app.callers, bot.app.stop_list, token)

    refused = [issuer.token("hub", **claim) for claim in ({"aud": ["api"]}, {"exp": 1}, {"sub": "someone"})]
    for token in ("", "a.b.c", "\udcff", forger.token("hub"), *refused):
        assert answer(token)[0] is HTTPStatus.UNAUTHORIZED
    warn(bot)
    ask(bot, DUE + 0.01)
    assert answer(issuer.token("hub")) == (HTTPStatus.OK, {"good_for_seconds": 120, "notebooks": []})

    def down(*_):
        raise UnavailableError("Prometheus is down.")

    monkeypatch.setattr(Scanner, "open", down)
    bot.go_to(DUE)
    assert answer(issuer.token("hub"))[0] is HTTPStatus.SERVICE_UNAVAILABLE
