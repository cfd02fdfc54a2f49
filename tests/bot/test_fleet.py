"""The bill, what would fit, and incidents, in Slack."""

import json
from datetime import timedelta

import pytest

from core.model.fleet.bill import Bill, BillLine, DayBill
from core.service.scan.scanner import Scanner
from core.service.showback.billing import store_bill
from sandbox.cluster import Cluster, Exporter, Namespace, Node, Pod, StateMetrics, between, busy, faulty, quiet
from sandbox.research_files import deployment_manifest
from tests.support import gpuwaste, loaded, replica
from tests.support.bot import PLATFORM, labels_of, running_bot, text_of
from tests.support.values import HOSTILE

pytestmark = pytest.mark.slow

SECURITY, TEAM = "security", "team-vision"
FILES = {f"apps/{name}.yaml": deployment_manifest("vision", name, "Serves.", 1, "a", {}) for name in ("small", "large")}


@pytest.fixture(scope="module")
def store():
    hot = faulty(faulty(busy(0.7), "temp", 90, (9, 8.5)), "temp", 90, (8.2, 8))
    pods = [
        replica("vision", "small", [quiet()], "a", cpu=40),
        replica("vision", "large", [quiet()] * 2, "a"),
        replica("vision", "other", [quiet()], "b"),
        Pod("vision", "waits", [busy()], None, age=5, cpu=40, pool="a"),
        Pod("web", "miner-x7k2p", [between(10, 0, busy(0.99))], "b", [("Job", "miner")], image=HOSTILE.strip()),
        Pod("web", "hot", [faulty(hot, "temp", 90, (2, 0))], "b"),
    ]
    nodes, teams = [Node("a", "a", 3), Node("b", "b", 4)], [Namespace("vision", "vision", TEAM)]
    exporter = Exporter((*Exporter.signals, "temp"))
    with loaded(Cluster(nodes, pods, teams, exporter, StateMetrics(allowlist=True), hours=190, interval=120)) as store:
        yield store


@pytest.fixture
def bot(store, redis_url):
    with running_bot(store, redis_url, FILES, [TEAM, SECURITY], security_channel=SECURITY) as bot:
        yield bot


def test_a_teams_first_card_shows_its_bill_and_what_starts_a_job_comes_first(bot):
    bot.scan()
    first, second = map(text_of, bot.slack.messages(TEAM))
    assert "Your GPU bill for the 7 days" in first
    assert "$2,688 for 672 GPU-hours allocated, 0% of them active" in first
    assert "Your GPU bill" not in second
    # The larger service wastes more, but leaves too little CPU for the job.
    assert (
        first.index("Scale small")
        < first.index("Freeing this starts a job that has waited 5 h.")
        < first.index("Scale large")
    )
    assert first.count("Freeing") == 1


def test_showback_gives_the_commands_figures_and_counts_a_keep(bot, store, redis_url):
    assert "No scan has finished" in bot.ask("showback")
    bot.scan()
    bot.press(TEAM, "Keep")
    bot.scan()
    bill = json.loads(gpuwaste("showback", "--format=json", "--gpu-price=4", *store.flags, REDIS_URL=redis_url).stdout)
    assert bill["inactive_gpu_hours"]["kept"] == 168
    answer = bot.ask("showback")
    assert bill["headline"] in answer
    assert "168 kept" in answer
    assert "vision: requests.nvidia.com/gpu: 4" in answer
    assert "b · 504 of 672 GPU-hours allocated" in bot.ask("showback --by Pool")
    assert "Did you mean vision?" in bot.ask("showback visoin")
    for name, whose in {"vision": "vision", "large": "vision, which large is billed under"}.items():
        assert bot.ask(f"showback {name}").startswith(f"{whose}: $2,688 for 672 GPU-hours in the 7 days")
    unallocated = bot.ask("showback platform")
    assert unallocated.startswith("platform: $")
    assert "%" not in unallocated
    assert bot.ask("report waits").startswith("waits: 1 job waiting")
    assert bot.ask("showback this month").count("$") > 3


def day_of(day, hours=24):
    line = BillLine(team="vision", namespace="vision", pool="a", model="A100", gpu_hours=hours, usd=4 * hours, active=6)
    return DayBill(day=day, observed_hours=hours, lines=(line,), prices=())


def keep(bot, *days):
    bot.worker.ledger.transact(lambda tx: store_bill(tx, Bill(start=bot.now, end=bot.now, days=days)))


def test_a_month_that_prometheus_has_forgotten_comes_from_redis_and_names_its_missing_days(bot, store, redis_url):
    first = (bot.now.date() - timedelta(days=330)).replace(day=1)
    keep(bot, *(day_of(first.replace(day=n), 5 if n == 9 else 24) for n in range(1, 29) if n not in (3, 4)))
    keep(bot, day_of(first, hours=2))
    for flags in (store.flags, []):
        done = gpuwaste("showback", f"--month={first:%Y-%m}", "--format=json", *flags, REDIS_URL=redis_url)
        bill = json.loads(done.stdout)
        assert (bill["allocated_gpu_hours"], bill["cost_usd"]) == (605, 2420)
        assert bill["missing_days"][:2] == [f"{first:%Y-%m}-03", f"{first:%Y-%m}-04"]
        assert bill["partial_days"] == [f"{first:%Y-%m}-09"]
    assert f"Missing, and not counted: {first:%Y-%m}-03 to {first:%Y-%m}-04" in bot.ask(f"showback {first:%Y-%m}")
    assert "$2,420 for 605 GPU-hours in only 26 of the " in bot.ask(f"showback {first:%B %Y}")
    assert bot.ask("showback 2020-01").startswith("No data for January 2020")


def test_days_stay_whole_as_they_leave_the_window_and_go_after_13_months(bot):
    old, older = (bot.now.date() - timedelta(days=ago) for ago in (13 * 30, 15 * 30))
    keep(bot, day_of(old), day_of(older))
    bot.scan(hours_ago=20)
    before = bot.worker.ledger.transact(lambda tx: tx.day_bills.all())
    bot.scan(hours_ago=0)
    after = bot.worker.ledger.transact(lambda tx: tx.day_bills.all())
    assert f"{old}" in after
    assert f"{older}" not in after
    assert all(after[day].observed_hours >= bill.observed_hours for day, bill in before.items())
    assert sum(bill.observed_hours for bill in after.values()) == pytest.approx(24 + 188, abs=0.01)


def test_this_month_joins_redis_and_prometheus(bot, store, redis_url):
    def month(**environment):
        done = gpuwaste(
            "showback", f"--month={bot.now:%Y-%m}", "--format=json", "--gpu-price=4", *store.flags, **environment
        )
        return json.loads(done.stdout)["available_gpu_hours"]

    bot.scan(hours_ago=20)
    assert month(REDIS_URL=redis_url) == month() > 0


def test_fit_answers_in_brief_or_with_flags(bot):
    answer = bot.ask("fit")
    assert "1 GPU free, and room for a pod of 1 GPU" in answer
    assert "vision/waits · 1 GPU, 5 h · blocked by too few GPUs free (1 node). Release the idle vision/small." in answer
    assert "1 slot for 1 GPU" in bot.ask("fit 1xA100")
    assert "0 slots for 1 GPU" in bot.ask("fit --gpus 1 --model a100 cpu=60")
    assert "memory is not valid: give a quantity with its unit" in bot.ask("fit 1 memory=64")
    assert bot.ask("fit 1 <!channel>").startswith("No GPU model or pool is named <!channel>.")
    assert bot.ask("fit one A100s in pool=b?").startswith(
        "1 GPU free: 1 slot for 1 GPU on 1 nodeRead as: 1 pod of 1 GPU, A100, in b."
    )


def test_fit_for_one_size_reads_no_history(bot, monkeypatch):
    monkeypatch.delattr(Scanner, "scan_with")
    assert "1 slot for 1 GPU" in bot.ask("fit 1")


def test_a_snoozed_workload_is_not_offered_for_release(bot):
    bot.scan()
    bot.slack.click(bot.slack.messages(TEAM)[0], "Snooze")
    bot.work()
    assert "Release the idle" not in bot.ask("fit")


def test_abuse_is_posted_once_to_security_and_acknowledged(bot):
    bot.check(9.6)
    assert bot.slack.messages(SECURITY) == []
    for hours_ago in (9.45, 9.4, 9):
        bot.check(hours_ago)
    bot.restart(security_channel=SECURITY)
    bot.check(8.9)
    (message,) = bot.slack.messages(SECURITY)
    assert all(words in text_of(message) for words in ("web/miner-x7k2p", "<!channel>", "Service account default", "$"))
    assert labels_of(message) == ["Acknowledge"]

    bot.press(SECURITY, "Acknowledge")
    bot.slack.click(message, "Acknowledge")
    bot.check(8.8)
    assert "Acknowledged by" in text_of(bot.card(SECURITY))
    assert labels_of(bot.card(SECURITY)) == []
    assert "acknowledged already" in text_of(bot.slack.ephemerals[-1])
    assert [deed.what for deed in bot.worker.ledger.transact(lambda tx: tx.audit.all()).values()] == ["acknowledged"]
    assert bot.github.pulls == []
    assert "acknowledged · Unexplained heavy GPU load" in bot.ask("decisions", SECURITY)
    for channel in (TEAM, PLATFORM):
        assert "acknowledged" not in bot.ask("decisions", channel)
        assert "miner-x7k2p" not in bot.ask("decisions web/miner", channel) + bot.ask("alerts miner", channel)


def test_a_reading_that_wavers_is_one_incident_and_a_later_one_is_another(bot):
    for hours_ago in (8.9, 8.4, 8.1, 7.5):
        bot.check(hours_ago)
    assert len(bot.saying(PLATFORM, "too hot")) == 1
    for hours_ago in (7, 6, 1.9):
        bot.check(hours_ago)
    assert ["(over)" in text_of(message) for message in bot.saying(PLATFORM, "too hot")] == [True, False]
    assert len(bot.worker.ledger.transact(lambda tx: tx.messages.all())) == 2


def test_abuse_is_listed_only_where_it_is_posted(bot):
    bot.check(0)
    assert "web/miner" in bot.ask("alerts", SECURITY)
    assert "web/hot" in bot.ask("alerts", TEAM)
    assert "web/miner" not in bot.ask("alerts", TEAM)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"security_channel": "nowhere"}, "cannot post in #nowhere"),
        ({"security_channel": SECURITY, "shadow": True}, "this would go to #security"),
        ({}, None),
    ],
)
def test_abuse_with_no_channel_to_go_to(bot, settings, says):
    bot.restart(**settings)
    bot.check(0)
    assert bot.slack.messages(SECURITY) == []
    assert [says in text_of(message) for message in bot.saying(PLATFORM, "security team")] == [True] * bool(says)
    assert bot.saying(PLATFORM, "miner") == bot.saying(PLATFORM, "heavy GPU load") == []
    assert "miner" not in bot.ask("alerts")


def test_abuse_follows_once_the_bot_is_invited(bot):
    bot.slack.shut(SECURITY, "not_in_channel")
    bot.check(9)
    bot.check(8.9)
    bot.slack.reopen(SECURITY)
    bot.restart(security_channel=SECURITY)
    bot.check(8.8)
    bot.check(8.7)
    assert len(bot.saying(SECURITY, "web/miner-x7k2p")) == 1
    assert ["is now in #security" in text_of(one) for one in bot.saying(PLATFORM, "security team")] == [True]


def test_a_hot_gpu_is_named_and_given_no_cost(bot):
    bot.check(0)
    (message,) = map(text_of, bot.saying(PLATFORM, "too hot"))
    assert "At 90 °C, over the 85 allowed, on GPU-" in message
    assert "$" not in message
