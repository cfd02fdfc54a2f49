"""Cards, showback, reports and the digest use the same words and colours, and their rows add up."""

import random
import re
from datetime import timedelta

import pytest

from bot.blocks.answers.report import named_report
from bot.blocks.answers.showback import showback as showback_message
from bot.blocks.cards import evidence
from bot.blocks.cards.card import CardView, card
from bot.blocks.digest import digest
from core.fleet.showback import showback
from core.model.base import replace
from core.model.fleet.bill import Bill, BillLine, DayBill
from core.model.waste.named_part import NamedPart
from core.model.words import dollar_rows, dollars
from gpuwaste.output.fleet.showback import print_showback
from tests.support.bot import text_of
from tests.support.values import NOW, finding, offer, report


def bill(teams):
    figures = {"pool": "a", "model": "A100", "gpu_hours": 10.4, "usd": 10.4, "abandoned": 10.4}
    lines = tuple(BillLine(team=f"t{n}", namespace="ml", **figures) for n in range(teams))
    day = DayBill(day=NOW.date(), observed_hours=2, lines=lines, prices=())
    return showback(Bill(start=NOW - timedelta(hours=2), end=NOW, days=(day,)), "team")


def rows_of(message):
    return [int(usd) for usd in re.findall(r"\$(\d+) · (?!\d+ GPU-hour)", text_of(message._asdict()))]


def test_rounded_dollars_add_up_and_none_is_a_whole_unit_out():
    draw = random.Random(1)
    for most in (1, 20, 5000) * 50:
        amounts = [draw.uniform(0, most) for _ in range(draw.randint(1, 9))]
        *rows, total = (float(re.sub("[$,]", "", text)) for text in [*dollar_rows(amounts), dollars(sum(amounts))])
        assert sum(rows) == pytest.approx(total)
        assert rows == pytest.approx(amounts, abs=1 if total >= 10 else 0.01)


def test_the_rows_of_a_bill_add_up_in_slack_and_at_a_terminal(capsys):
    assert sum(rows_of(showback_message(bill(20)))) == 208
    print_showback(bill(5), "table")
    rows = re.findall(r"^ *(?:t\d|Total) +\$(\d+) +- +(\d+)", capsys.readouterr().out, re.MULTILINE)
    assert rows == [("11", "11")] * 2 + [("10", "10")] * 3 + [("52", "52")]


def test_the_rows_of_a_report_and_of_the_digest_add_up():
    findings = [finding(f"app{n}", 10.4, team=f"t{n}") for n in range(15)]
    latest = report(*findings)
    latest = replace(latest, totals=replace(latest.totals, weekly_cost_usd=156))
    assert sum(rows_of(named_report(latest, NamedPart(name="a100", findings=findings)))) == 156
    assert sum(rows_of(digest(latest, {}, [], [], {}))) == 2 * 156  # by team, and by pool


def test_showback_says_idle_as_the_cards_do():
    assert bill(5).causes == "GPU-hours allocated but not active: 52 idle."


def test_a_series_has_the_same_place_and_so_the_same_colour_in_every_chart():
    (of_bill,) = (block for block in showback_message(bill(1)).blocks if "chart" in block)
    charts = [of_bill, evidence.daily_chart([finding(kind="unallocated")]), evidence.daily_chart([finding()])]
    names = [[series["name"] for series in chart["chart"]["series"]] for chart in charts]
    assert names == [["Allocated", "Active", "Unallocated"]] * 2 + [["Allocated", "Active"]]


def test_the_offers_on_a_card_add_up_to_its_title():
    message = card(CardView("vision", "a100", [offer(finding(f"app{n}", 10.4)) for n in range(12)]))
    title, *rows = map(int, re.findall(r"\$(\d+) wasted", text_of(message._asdict())))
    assert (title, sum(rows), len(rows)) == (125, 125, 12)
