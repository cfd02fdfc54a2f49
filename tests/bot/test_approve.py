"""What was shown is what is opened, once, after the evidence is checked again."""

import re

import pytest

from core.ledger.jobs import Lane, Scan
from core.model.errors import UnavailableError
from core.service.scan.scanner import Scanner
from tests.support import ROOT
from tests.support.bot import FILES, ME, PLATFORM, labels_of, text_of

RANKER = "apps/ranker.yaml"


def test_approve_opens_the_shown_line_once_and_the_card_links_to_it(bot):
    bot.scan()
    card = bot.card("team-vision")
    for _ in range(3):
        bot.slack.click(card, "Approve")
    bot.work()

    (pull,) = bot.github.pulls
    assert bot.github.files(pull["head"]) == FILES | {RANKER: FILES[RANKER].replace("replicas: 2", "replicas: 0")}
    assert bot.github.files() == FILES
    assert pull["title"] == "Scale ranker to zero"
    assert pull["body"].startswith("This scales the Deployment vision/ranker from 2 GPU pods to none, because")
    assert "`spec.replicas` goes from `2` to `0`" in pull["body"]
    assert "**$1,344** in the last 7 days" in pull["body"]
    assert f"<@{bot.slack.user_id(ME)}>. *<{pull['html_url']}|Pull request #1>*" in text_of(bot.card("team-vision"))
    assert labels_of(bot.card("team-vision")) == []

    bot.scan()
    assert (len(bot.github.pulls), len(bot.slack.messages("team-vision"))) == (1, 1)


def test_approving_the_hubs_card_tightens_its_culler(bot):
    bot.scan()
    (card,) = (card for card in bot.slack.messages(PLATFORM) if "Approve" in labels_of(card))
    bot.slack.click(card, "Approve")
    bot.work()
    changed = [line for line in bot.github.diff(1).splitlines() if line[:2] in ("+ ", "- ")]
    assert changed == [
        "-  timeout: 1209600  # seconds without activity",
        "+  timeout: 14400  # seconds without activity",
    ]
    assert "`cull.timeout` from 14 days to 4 hours" in bot.github.pulls[0]["body"].partition("\n")[0]


@pytest.mark.slow
def test_a_hub_that_gained_an_idle_notebook_gets_its_pull_request_and_that_names_both(bot):
    def idle_notebooks():
        offers = bot.worker.ledger.transact(lambda tx: tx.offers.all()).values()
        (hub,) = (offer.proposal for offer in offers if offer.proposal.action == "cull_idle_notebook")
        return {finding.user for finding in hub.findings}

    bot.scan(hours_ago=5)
    assert idle_notebooks() == {"one@example.com"}
    (card,) = (card for card in bot.slack.messages(PLATFORM) if "Approve" in labels_of(card))
    bot.go_to(0)
    bot.slack.click(card, "Approve")
    bot.work()
    assert idle_notebooks() == {"one@example.com", "two"}
    assert "jupyter-two" in bot.github.pulls[0]["body"]


def test_approve_makes_no_scan_of_the_whole_cluster(bot, monkeypatch):
    bot.scan()
    monkeypatch.delattr(Scanner, "scan")
    bot.press("team-vision", "Approve")
    assert len(bot.github.pulls) == 1


@pytest.mark.slow
def test_the_message_and_the_pull_request_link_to_their_pages_of_the_manual(bot):
    bot.restart(manual_url="https://git.example.com/a(b)|c/docs/")
    bot.scan()
    bot.press("team-vision", "Approve")
    folder = "https://git.example.com/a%28b%29%7Cc/docs"
    (for_reviewers,) = re.findall(rf"\]\({folder}/(.*?)\)", bot.github.pulls[0]["body"])
    (for_researchers,) = re.findall(rf"<{folder}/(.*?)\|", text_of(bot.card("one@example.com")))
    assert (for_reviewers, for_researchers) == ("for-reviewers.md", "for-researchers.md")
    assert all((ROOT / "docs" / page).is_file() for page in (for_reviewers, for_researchers))


def test_a_click_is_stored_before_it_is_acknowledged(bot):
    bot.scan()
    bot.slack.click(bot.card("team-vision"), "Approve")
    bot.restart()
    bot.work()
    assert len(bot.github.pulls) == 1


def test_a_workload_that_woke_since_the_card_gets_no_pull_request(bot):
    bot.scan(hours_ago=20.5)
    bot.go_to(19.9)
    bot.press("team-speech", "Approve")
    assert bot.github.branches == ["main"]
    assert "No pull request was opened. speech/wakes is working again." in text_of(bot.card("team-speech"))


def test_lines_that_changed_since_the_card_are_shown_again_and_not_opened(bot):
    bot.scan()
    stale = bot.card("team-vision")
    bot.github.push({RANKER: FILES[RANKER].replace("replicas: 2", "replicas: 5")})
    bot.press("team-vision", "Approve")
    assert bot.github.pulls == []
    assert "-  replicas: 5" in text_of(bot.card("team-vision"))

    bot.slack.click(stale, "Approve")
    bot.work()
    assert bot.github.pulls == []
    assert "has changed since that card was drawn" in bot.slack.ephemerals[-1]["text"]

    bot.press("team-vision", "Approve")
    assert "-  replicas: 5" in bot.github.diff(1)


def test_other_changes_to_the_file_are_kept(bot):
    bot.scan()
    newer = "# A new first line.\n" + FILES[RANKER].replace("1.4.2", "1.5.0")
    bot.github.push({RANKER: newer}, modes={RANKER: "100755"})
    bot.press("team-vision", "Approve")
    branch = bot.github.pulls[0]["head"]
    assert bot.github.files(branch)[RANKER] == newer.replace("replicas: 2", "replicas: 0")
    assert bot.github.modes(branch)[RANKER] == "100755"


@pytest.mark.parametrize("step", ["/git/trees", "/git/refs", "/pulls"])
def test_a_passing_failure_at_any_step_still_opens_one_pull_request(bot, step):
    bot.scan()
    bot.github.fail("POST", step, 502, times=2)
    assert len(bot.press("team-vision", "Approve")) == 2
    (pull,) = bot.github.pulls
    assert len(bot.github.commits(pull["head"])) == 2


def test_a_refusal_by_github_is_on_the_card_with_approve_offered_again(bot):
    bot.scan()
    bot.github.fail("POST", "/git/trees", 403)
    bot.press("team-vision", "Approve")
    bot.scan()
    assert "GITHUB_TOKEN needs write access" in text_of(bot.card("team-vision"))
    bot.press("team-vision", "Approve")
    assert len(bot.github.pulls) == 1


def test_a_branch_that_a_person_has_committed_to_is_left_alone(bot):
    bot.scan()
    bot.github.fail("POST", "/pulls", 403)
    bot.press("team-vision", "Approve")
    branch = bot.github.branches[-1]
    bot.github.push({"notes.txt": "mine"}, branch)
    bot.press("team-vision", "Approve")
    assert (bot.github.pulls, bot.github.files(branch)["notes.txt"]) == ([], "mine")
    assert "Someone has committed to the branch" in text_of(bot.card("team-vision"))


def test_approve_during_a_gap_in_the_metrics_opens_nothing_and_closes_nothing(bot):
    bot.github.push({"flaky.yaml": FILES[RANKER].replace("vision", "safety").replace("ranker", "flaky")})
    bot.scan(hours_ago=4)
    bot.go_to(0)
    bot.press("team-safety", "Approve")
    assert bot.github.pulls == []
    assert "safety/flaky cannot be checked just now: dcgm-exporter has given no samples" in text_of(
        bot.card("team-safety")
    )
    assert "Approve" in labels_of(bot.card("team-safety"))


def test_a_click_is_handled_while_scans_and_pull_requests_wait(bot):
    bot.scan()
    bot.slack.click(bot.card("team-vision"), "Approve")
    bot.worker.ledger.enqueue(Scan())
    bot.slack.click(bot.card("team-search"), "Keep")
    (quick,) = (stream for stream in bot.worker.streams if stream.lane is Lane.QUICK)
    while bot.worker.work_once(quick):
        pass
    assert (labels_of(bot.card("team-search")), bot.github.pulls) == (["Undo"], [])


def test_a_pull_request_whose_answer_was_lost_is_found_and_not_opened_again(bot):
    bot.scan()
    bot.github.fail("POST", "/pulls", 502, is_performed=True)
    bot.press("team-vision", "Approve")
    (pull,) = bot.github.pulls
    assert pull["html_url"] in text_of(bot.card("team-vision"))


def test_a_job_that_comes_for_what_nobody_approved_opens_nothing(bot):
    bot.scan()
    for id_ in [*bot.worker.ledger.transact(lambda tx: tx.offers.all()), "forgotten"]:
        bot.worker.jobs.approver.open_pull(id_, bot.now)
    assert bot.github.branches == ["main"]


def test_a_repository_that_has_left_the_settings_gets_no_pull_request(bot):
    bot.scan()
    bot.github.add("acme/other", {"a.yaml": "a: b\n"})
    bot.restart(repo="acme/other")
    bot.press("team-vision", "Approve")
    assert bot.github.branches == ["main"]
    assert "acme/gitops is no longer in the settings" in text_of(bot.card("team-vision"))


def test_while_github_is_down_the_card_says_what_it_waits_for(bot):
    bot.scan()
    bot.slack.click(bot.card("team-vision"), "Approve")
    streams = {stream.lane: stream for stream in bot.worker.streams}
    bot.worker.work_once(streams[Lane.QUICK])
    bot.github.fail("GET", "/gitops", 502)
    with pytest.raises(UnavailableError):
        bot.worker.work_once(streams[Lane.PULLS])
    while bot.worker.work_once(streams[Lane.QUICK]):
        pass
    assert "Waiting for GitHub" in text_of(bot.card("team-vision"))
    bot.work()
    assert "is ready for review" in text_of(bot.card("team-vision"))


def test_scale_to_one_leaves_one_replica_and_claims_only_the_others(bot):
    bot.scan()
    bot.press("team-vision", "Scale to one")
    bot.github.push({"other.txt": "the base moves"})
    bot.scan()
    (pull,) = bot.github.pulls
    assert (pull["title"], pull["state"]) == ("Scale ranker to one replica", "open")
    assert bot.github.files(pull["head"])[RANKER] == FILES[RANKER].replace("replicas: 2", "replicas: 1")
    assert "This would free 1 GPU, worth **$672 a week**" in pull["body"]


@pytest.mark.slow
def test_a_service_with_one_replica_has_no_scale_to_one(bot):
    bot.scan(hours_ago=21)
    assert labels_of(bot.card("team-speech")) == ["Approve", "Snooze 7 days", "Keep 90 days"]
