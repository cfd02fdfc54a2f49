"""Logs go to standard error, one line an event and with no secret, so that standard output holds only data."""

import logging
import re
import sys
from collections.abc import Iterable
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

# Secrets that are handed out while gpuwaste runs: an App's tokens, and the ones in Slack's and GitHub's links.
ISSUED = (r"\bgh[a-z]_\w+", r"(?<=ticket=)[\w-]+", r"(?<=token=)[\w-]+")


def _spell_out_controls(_: object, __: str, line: Any) -> str:
    """Writes each control character as an escape. One from an annotation could otherwise drive the terminal."""
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in line)


def configure(secrets: Iterable[str] = ()) -> None:
    """Sets up our logs and the SDKs' alike, with each of these secrets hidden wherever it appears."""
    longest_first = sorted(secrets, key=len, reverse=True)
    hidden = re.compile("|".join([*map(re.escape, longest_first), *ISSUED]))

    def redact(_: object, __: str, event: EventDict) -> EventDict:
        redacted = {}
        for key, value in event.items():
            is_plain = value is None or isinstance(value, int | float)
            redacted[key] = value if is_plain else hidden.sub("[secret]", str(value))
        return redacted

    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        redact,
        structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
        _spell_out_controls,
    ]
    structlog.configure(processors=processors, logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    # The SDKs log their own retries, which our errors already explain.
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *processors]))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("slack_sdk.web").setLevel(logging.CRITICAL)
