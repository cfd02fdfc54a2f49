"""No secret reaches a log, whoever writes the line."""

import subprocess
import sys

LOGS_EVERYTHING = """
import logging, os, structlog
from gpuwaste import logs, settings

logs.configure(settings.secret_texts(settings.load(None, {}), settings.Secrets()))
try:
    raise ValueError(f"{dict(os.environ)} password-1 ghs_issued1 wss://slack.test/link?ticket=issued-2")
except ValueError as error:
    structlog.get_logger().exception("ours", cause=str(error))
    logging.getLogger("slack_bolt").exception("theirs: %s", error)
"""


def test_every_secret_is_hidden_in_our_lines_an_sdks_and_their_tracebacks():
    secrets = {
        "SLACK_BOT_TOKEN": "xoxb-private",
        "GITHUB_APP_PRIVATE_KEY": "private-key",
        "ANTHROPIC_API_KEY": "private-too",
        "REDIS_URL": "rediss://:password-1@127.0.0.1/0",
        "GPUWASTE_PROMETHEUS_TOKEN": "private-bearer",
        "GPUWASTE_PROMETHEUS_HEADERS": '{"X-Key": "private-header"}',
    }
    log = subprocess.run([sys.executable, "-c", LOGS_EVERYTHING], env=secrets, capture_output=True, text=True).stderr
    assert [line.count("Traceback") for line in log.splitlines()] == [1, 1]
    assert not any(word in log for word in ("private", "password-1", "issued"))


def test_no_control_character_reaches_the_terminal():
    script = """
import logging, structlog
from gpuwaste import logs

logs.configure()
text = "#a\\x1b[2J\\x9b\\r\\u202e\\x07é"
structlog.get_logger().warning(text, channel=text, error=ValueError(text))
logging.getLogger("slack_bolt").error(text)
"""
    log = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert [line.isprintable() for line in log.splitlines()] == [True, True]
    assert log.count(r"#a\x1b[2J\x9b\r\u202e\x07é") == 4
