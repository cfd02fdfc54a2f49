"""`serve --dry-run` says what the bot would, once."""

import subprocess
import time
from datetime import UTC, datetime

import pytest

from bot.blocks.kit import Message
from gpuwaste.output.bot.dry_run import Transcript
from gpuwaste.output.bot.messages import lines_of
from gpuwaste.settings import Secrets
from gpuwaste.wiring import App
from sandbox.demo import GPUWASTE
from tests.support import Loaded, gpuwaste, one_idle_one_busy
from tests.support.edits import deployment

pytestmark = pytest.mark.slow


def test_a_local_checkout_needs_no_token_and_a_mended_manifest_gains_the_button(prometheus, api, tmp_path, capsys):
    store = Loaded.into(one_idle_one_busy(), prometheus, api)
    app = App(store.settings(checkout=tmp_path, channel="gpu-platform"), Secrets())

    def printed(namespace):
        (tmp_path / "idle.yaml").write_text(deployment(namespace=namespace))
        Transcript(app.settings).add(app.previewer.preview(datetime.fromtimestamp(store.end, UTC), {}))
        return capsys.readouterr().out

    assert "[Approve]" not in printed(None)
    assert "[Approve]" in printed("ml")


def test_it_judges_an_earlier_time_in_a_store_whose_samples_have_stopped(prometheus, tmp_path):
    cluster = one_idle_one_busy()
    end = int(time.time()) - 7200
    cluster.load(prometheus, end=end)
    (tmp_path / "idle.yaml").write_text(deployment())
    flags = [f"--prometheus={prometheus}", "--kubeconfig=none", f"--checkout={tmp_path}", "--channel=gpu-platform"]
    assert "The last sample is from" in gpuwaste("serve", "--dry-run", *flags).stderr
    assert "it needs --dry-run" in gpuwaste("serve", *flags, f"--at={end}").stderr
    with subprocess.Popen([GPUWASTE, "serve", "--dry-run", *flags, f"--at={end}"], stdout=subprocess.PIPE) as process:
        first_line = process.stdout.readline()
        process.terminate()
        printed = first_line + process.stdout.read()
    assert (process.returncode, b"ml/idle" in printed) == (0, True)


def test_it_prints_the_real_cards_with_their_diffs_and_then_only_what_changes(bot, capsys):
    previewer, transcript = App(bot.settings, bot.secrets).previewer, Transcript(bot.settings)

    def printed(hours_ago, held=None):
        bot.go_to(hours_ago)
        capsys.readouterr()
        transcript.add(previewer.preview(bot.now, held or {}))
        return capsys.readouterr().out

    first = printed(22)
    assert (bot.slack.messages("team-vision"), bot.github.branches) == ([], ["main"])
    for part in ("Would post to #team-vision:", "+++ b/apps/ranker.yaml", "Would tell one@", "Could not tell two"):
        assert part in first
    bot.scan()
    assert "\n".join(f"│ {line}".rstrip() for line in lines_of(Message("", bot.card("team-vision")["blocks"]))) in first
    assert "│ Last 7 days: $1,344 · 336 GPU-hours\n" in first
    assert "│ [Approve] [Scale to one] [Snooze 7 days] [Keep 90 days]\n" in first

    assert len(printed(21).strip().splitlines()) == 1
    bot.press("team-vision", "Keep")
    later = printed(10, bot.worker.ledger.standing_holds())
    assert "No longer proposed in #team-speech: Scale wakes to zero" in later
    assert "No longer proposed in #team-vision" in later
    assert "No proposal for vision/ranker: kept by me until" in later
    assert "#team-safety" not in printed(0)  # whose GPU has gone unseen
