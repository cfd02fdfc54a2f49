"""A finding is never lost to its looks, nor kept waiting for the bill."""

import json

import pytest
from structlog.testing import capture_logs

from bot import metrics
from bot.blocks import kit
from bot.connections import note_connections
from bot.delivery.plainer import versions
from core.service.showback.billing import BillReader
from sandbox.slack.limits import problems
from tests.support.bot import labels_of, text_of

pytestmark = pytest.mark.slow

CHART = kit.bar_chart("Use", ["Mon"], {"GPUs": [1]})


@pytest.mark.parametrize("error", ["invalid_blocks", "msg_blocks_too_long"])
def test_a_refused_card_is_posted_plainer_and_can_be_approved(bot, error):
    bot.slack.fail("chat.postMessage", error, times=2)
    bot.slack.fail("chat.update", error, times=2)
    bot.scan()
    (card,) = bot.saying("team-vision", "ranker")
    assert bot.slack.calls.count("chat.postMessage") > 2
    bot.slack.fail("chat.update", error, times=2)
    bot.slack.click(card, "Approve")
    bot.work()
    assert bot.saying("team-vision", "/pull/1")


def test_every_plainer_version_of_real_messages_is_valid_and_keeps_the_buttons(bot):
    bot.scan()
    messages = [
        one for channel in ("team-vision", "team-speech", "gpu-platform") for one in bot.slack.messages(channel)
    ]
    assert any("Approve" in labels_of(message) for message in messages)
    for message in messages:
        *with_buttons, last = ({"blocks": blocks} for blocks in versions(message["blocks"], message["text"]))
        assert [labels_of(one) for one in with_buttons] == [labels_of(message)] * len(with_buttons)
        assert [problems(one["blocks"]) for one in (*with_buttons, last)] == [[]] * (len(with_buttons) + 1)
        assert text_of({"blocks": message["blocks"][:1]}) in text_of(with_buttons[-1]).replace("\n", "")


def test_the_chart_goes_first_then_the_longest_texts_and_last_all_but_the_summary():
    long = kit.rich(kit.listing(["x" * 200] * 100))
    blocks = kit.signed(kit.message("", [kit.header("Idle"), CHART, long]), "default").blocks
    same, no_chart, cut, shorter, last = versions(blocks, "a &amp; b")
    assert (same, no_chart) == (blocks, [blocks[0], blocks[2]])
    assert [block.get("block_id") for block in cut] == [blocks[0]["block_id"], blocks[2]["block_id"], None]
    assert (cut[0]["text"]["text"], last[0]["text"]["text"]) == ("Idle", "a & b")
    assert len(json.dumps(shorter)) < len(json.dumps(cut)) < 11_000


@pytest.mark.parametrize("piece", [kit.code("*not bold*"), kit.pull_link("https://example.com/pull/1")])
def test_a_cut_leaves_no_link_or_code_open(piece):
    for padding in range(40):
        *_, (cut, _), _ = versions([kit.section(kit.mrkdwn(" " + "x" * padding + piece * 200))])
        text = cut["text"]["text"]
        assert ("…" in text, text.count("`") % 2, text.count("<") - text.count(">")) == (True, 0, 0)


def test_the_first_cards_are_posted_before_the_bill_is_read_and_then_get_it(bot, monkeypatch):
    read, before = BillReader.for_cards, []

    def slowly(reader):
        bot.work()
        before.extend(map(text_of, bot.slack.messages("team-vision")))
        return read(reader)

    monkeypatch.setattr(BillReader, "for_cards", slowly)
    bot.scan()
    assert before
    assert not any("showback" in text for text in before)
    assert (len(bot.saying("team-vision", "showback")), len(bot.slack.messages("team-vision"))) == (1, len(before))


@pytest.mark.parametrize(
    ("frame", "connections", "warnings"),
    [
        ({"type": "hello", "num_connections": 8}, 8, 0),
        ({"type": "hello", "num_connections": 9}, 9, 1),
        ({"type": "disconnect", "reason": "too_many_websockets"}, 10, 1),
        ({"type": "slash_commands", "payload": {"text": "num_connections"}}, 0, 0),
    ],
)
def test_socket_modes_connections_are_reported(frame, connections, warnings):
    metrics.SLACK_CONNECTIONS.set(0)
    with capture_logs() as logged:
        note_connections(json.dumps(frame))
    (family,) = metrics.SLACK_CONNECTIONS.collect()
    assert (family.samples[0].value, len(logged)) == (connections, warnings)
