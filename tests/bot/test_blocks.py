"""However much there is to show, and whatever things are named, a message is valid and notifies nobody."""

import pytest

from bot.blocks.answers.report import named_report, report
from bot.blocks.answers.trail import trail
from bot.blocks.cards.card import CardView, card
from bot.blocks.cards.pages import findings_page, holds_page
from bot.blocks.digest import digest
from bot.blocks.home import HomeView, Owned, home
from bot.blocks.keeper import keeper_notice
from bot.blocks.kit import Message, signed
from bot.blocks.notice import notice
from core.model.base import replace
from core.model.remedies.decisions import AuditEvent
from core.model.remedies.kept import KeptWorkload
from core.model.remedies.offers import OfferState
from core.model.remedies.proposals import Edit
from core.model.waste.findings import Evidence
from core.model.waste.named_part import NamedPart
from core.model.waste.prices import Price
from sandbox.slack import problems
from tests.support import values
from tests.support.bot import labels_of, text_of
from tests.support.values import HOSTILE, NOW, finding, findings_with_notes, hold, hostile_finding, offer

HELD = replace(hold(hostile_finding()), reason=HOSTILE)
KEPT = KeptWorkload(subject=HELD.subject, name=HOSTILE, keeping=HOSTILE, keeper="U1", finding=hostile_finding())
OVERRIDING = offer(hostile_finding(), pull_url="/pull/1")
OVERRIDING = replace(OVERRIDING, proposal=replace(OVERRIDING.proposal, kept=(KEPT,)))
DEED = AuditEvent(at=NOW, what="measured", who_name=HOSTILE, title=HOSTILE, why=HOSTILE)
HOME = HomeView("U1", [Owned(HOSTILE, 1, hostile_finding(), False)], [offer(hostile_finding())], {}, [HELD])


def interpreted(value):
    """The text that Slack reads as markup."""
    if isinstance(value, dict):
        assert value.get("type") != "mrkdwn" or value["verbatim"]
        return [value["text"]] if value.get("type") == "mrkdwn" else interpreted(list(value.values()))
    return [text for item in value for text in interpreted(item)] if isinstance(value, list) else []


@pytest.mark.parametrize(
    "message",
    [
        card(CardView(HOSTILE, HOSTILE, [offer(hostile_finding(), setback=HOSTILE)], misrouted=HOSTILE)),
        card(CardView(None, HOSTILE, [offer(hostile_finding(), state=OfferState.GONE)], [hold(hostile_finding())])),
        notice(hostile_finding()),
        report(values.report(hostile_finding())),
        digest(values.report(hostile_finding()), {}, [DEED], [], {}),
        trail([HELD], [DEED]),
        findings_page(OVERRIDING, 0),
        holds_page("card", [HELD], 0),
        keeper_notice(OVERRIDING, [KEPT]),
        card(CardView(None, HOSTILE, [OVERRIDING])),
        Message("", home({"default": HOME})["blocks"]),
    ],
    ids=["offered", "settled", "notice", "report", "digest", "trail", "page", "holds", "keeper", "overriding", "home"],
)
def test_names_stay_text(message):
    assert problems(message.blocks) == []
    assert "@here" in text_of(message._asdict())
    for markup in [message.text, *interpreted(message.blocks)]:
        assert "<!channel>" not in markup
        assert "<http" not in markup
        assert "`c`" not in markup or markup == message.text


def test_a_card_for_hundreds_of_findings_is_valid_and_puts_the_largest_first():
    name = "n" * 250
    groups = [[finding(f"{n}-{i}-{name}", 100 + n) for i in range(20)] for n in range(30)]
    offers = [offer(*group, setback="x" * 5000) for group in groups]
    offers += [offer(finding(f"gone{n}"), state=OfferState.GONE, pull_url="https://x.test/pull/1") for n in range(30)]
    holds = [hold(group[0], f"decision-{n}") for n, group in enumerate(groups)]
    message = card(CardView(name, name, offers, holds))
    assert problems(message.blocks) == []
    text = text_of(message._asdict())
    assert text.index("Scale 29-0") < text.index("Scale 28-0")
    assert "46 more, worth $34,400: 16 to decide and 30 no longer on offer." in text


def test_the_digest_sets_idle_gpus_beside_waiting_jobs_and_gives_what_was_measured():
    findings = finding(idle_gpus_by_node={"n": 3}), finding("job", 0, kind="pending", weekly_rate_usd=0)
    measured = AuditEvent(
        at=NOW, what="measured", title="Scale a", observed_hours=24, freed_gpu_hours=46, freed_usd=184
    )
    text = text_of(digest(values.report(*findings), {}, [measured], [], {})._asdict())
    assert "a100: 3 GPUs idle, 1 job waiting" in text
    assert "Scale a: 46 GPU-hours ($184) freed in the 24 h after its merge" in text


def test_a_weekly_rhythm_is_mentioned_though_the_card_has_no_room_for_that_workload():
    findings, weekly = findings_with_notes(8)
    assert weekly in text_of(card(CardView("vision", "a100", [offer(*findings)]))._asdict())


def test_a_waiting_jobs_price_is_not_given_for_the_waste():
    job = finding("job", 0, kind="pending", weekly_rate_usd=0, price=Price(usd_per_gpu_hour=9, source="elsewhere"))
    for message in (
        card(CardView("vision", "a100", [offer(finding()), offer(job)])),
        named_report(values.report(finding(), job), NamedPart(name="vision", findings=(finding(), job))),
    ):
        assert "Priced at $4.00 a GPU-hour, from the gpu_price setting." in text_of(message._asdict())


def test_unallocated_gpus_are_not_charted_as_held():
    offers = [offer(finding()), offer(finding("node", kind="unallocated"))]
    (chart,) = (block["chart"] for block in card(CardView(None, "a100", offers)).blocks if "chart" in block)
    assert {one["name"]: one["data"][0]["value"] for one in chart["series"]} == {
        "Allocated": 1,
        "Active": 0,
        "Unallocated": 1,
    }


def test_each_risk_has_a_line_of_its_own():
    risky = offer(finding(evidence=Evidence(summary="Idle", notes=("A note\nof two lines.",))))
    assert "• It stops.\n• A note of two lines." in text_of(
        {"blocks": card(CardView("vision", "a100", [risky])).blocks}
    )


def test_a_card_of_waiting_jobs_names_each_pool_that_they_wait_for():
    jobs = [finding(pool, 0, kind="pending", node_pool=pool, weekly_rate_usd=0) for pool in ("a100", "h100")]
    drawn = card(CardView("vision", "a100", [offer(*jobs)], jobs_waiting=3))
    assert drawn.text == "Jobs are waiting in a100 and h100"
    assert "for this pool" not in text_of({"blocks": drawn.blocks})


def test_the_fullest_card_is_within_slacks_limit():
    offers = [offer(finding(f"a{n}"), state="held" if n < 3 else "offered") for n in range(40)]
    holds = [
        replace(hold(finding(f"a{n}-{part}"), f"decision-{n}"), proposal=f"id-a{n}" if n < 3 else "")
        for n in range(10)
        for part in range(2)
    ]
    order = [one.proposal.id for one in offers]
    view = CardView("vision", "a100", offers, holds, misrouted="theirs", bill="A bill.", order=order)
    message = signed(card(view), "second")
    assert problems(message.blocks) == []
    assert "8 more snoozed or kept." in text_of(message._asdict())


def test_every_merged_or_closed_pull_request_stays_on_the_card():
    ends = {"closed_at": NOW}
    offers = [
        offer(finding(f"a{n}"), state="merged" if n % 2 else "declined", pull_url=f"https://x.test/pull/{n}", **ends)
        for n in range(10)
    ]
    message = card(CardView("vision", "a100", offers))._asdict()
    assert all(f"Pull request #{n}>" in text_of(message) for n in range(10))
    assert labels_of(message) == ["Restore"] * 5


def test_what_is_wasted_what_changes_and_approve_come_before_the_small_print_and_the_chart():
    blocks = card(CardView("vision", "a100", [offer(finding())])).blocks
    kinds = [block["type"] for block in blocks[2:] if block["type"] != "divider"]
    assert kinds[:5] == ["section", "rich_text", "actions", "context", "data_visualization"]


def test_a_new_file_is_summarised_and_parent_keys_are_shown_once():
    new = ("---", "kind: ScaledObject", "metadata:", "  name: chat", "spec: {}")
    edits = (
        Edit(path="new.yaml", line=1, removed=(), added=new, is_new_file=True),
        Edit(path="a.yaml", line=3, removed=("    x: 1",), added=("    x: 2",), parents=("a:", "  b:")),
        Edit(path="a.yaml", line=9, removed=(), added=("    y: 2",), parents=("a:", "  c:")),
    )
    shown = offer(finding())
    shown = replace(shown, proposal=replace(shown.proposal, edits=edits))
    text = text_of(card(CardView("vision", "a100", [shown]))._asdict())
    assert "that adds new.yaml: ScaledObject chat, in 5 lines" in text
    assert "spec: {}" not in text
    assert " a:\n   b:\n-    x: 1\n+    x: 2\n   c:\n+    y: 2" in text


def test_a_long_insertion_is_summed_up_and_hides_no_change_after_it():
    script = ("  files:", "    script: |", *["      print()"] * 80, "  debug: true")
    edits = (
        Edit(path="a.yaml", line=2, removed=(), added=script, parents=("hub:",)),
        Edit(path="a.yaml", line=9, removed=("timeout: 9",), added=("timeout: 1",)),
    )
    shown = offer(finding())
    shown = replace(shown, proposal=replace(shown.proposal, edits=edits))
    text = text_of(card(CardView("vision", "a100", [shown]))._asdict())
    assert " hub:\n+  files: … 81 lines\n+  debug: true\n-timeout: 9\n+timeout: 1" in text
